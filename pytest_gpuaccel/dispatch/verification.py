"""Runs a GPU call again with scikit-learn, on copies taken before it."""

from __future__ import annotations

import copy
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from types import GeneratorType
from typing import Any

import numpy as np

from pytest_gpuaccel.device.interchange import is_on_a_gpu, to_host
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs, unverifiable
from pytest_gpuaccel.engine.verification.functions import FunctionComparison, Judge
from pytest_gpuaccel.engine.verification.gaps import in_canonical_format
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import is_fit_method

# So that the repeat neither prints nor overwrites its input.
_QUIET = {"verbose": 0, "copy": True, "copy_X": True, "copy_x": True}
# Warning filters are the whole process's, and must be restored in order.
_filters = threading.RLock()


class CpuRerun:
    """Copies a call's estimator and arguments. Make it before the call, and `judge` after."""

    def __init__(self, call: MethodCall, verifier: Verifier) -> None:
        self._call, self._verifier = call, verifier
        self._args, self._kwargs = copy.deepcopy(_on_host((call.args, call.kwargs)))
        self._as_given = self._args
        if self._args and hasattr(self._args[0], "nnz"):
            self._args = in_canonical_format(self._args[0]), *self._args[1:]
        self._changes = is_fit_method(call.method) or call.method == "sample"
        if self._changes:
            state = self._present_state()
            if verifier.draws_globally(state):  # the draws that the GPU is about to get
                state["random_state"] = _global_generator_copy()
            self._state = _with_own_fitted_state(state, verifier)
        if call.method == "sample" and _is_unseeded(call):
            self._args = self._as_given = self._args[:1]
            self._kwargs["random_state"] = _global_generator_copy()

    @cached_property
    def _state(self) -> dict[str, Any]:
        """Read only after a prediction, since a model that is referred to cannot stay resident."""
        state, args = self._present_state(), self._call.args
        # A search zeroes a point's distance to itself if both are one object.
        kept = [name for name, value in state.items() if args and value is args[0]]
        return state | dict.fromkeys(kept, self._args[0]) if kept else state

    def _present_state(self) -> dict[str, Any]:
        state = vars(self._call.estimator)
        return state | {name: value for name, value in _QUIET.items() if name in state}

    def prepare(self) -> Callable[[], object] | None:
        """Return scikit-learn's call on copies of its own, or None if it cannot be repeated."""
        if self._read_once():
            return None
        own = vars(self._call.estimator)  # whose `copy=False` saves the CPU time too
        duplicate = self._duplicate(**{k: own[k] for k in _QUIET if k in own and k != "verbose"})
        args, kwargs = copy.deepcopy((self._as_given, self._kwargs))
        return lambda: _listed(self._call.stock(duplicate, *args, **kwargs))

    def judge(self, result: object) -> Finding:
        """Run scikit-learn, and compare its result with the GPU's.

        Call this inside the call, while the calls that it makes are hidden from dispatch.
        """
        if once := self._read_once():
            return unverifiable(f"{once[0]} is an iterator, which can be read only once")
        with quietly():
            try:
                theirs, expected = self._on_cpu(self._args, self._kwargs)
            except Exception as error:
                return differs(f"scikit-learn raises {type(error).__name__}, and the GPU did not")
            case = Comparison(
                self._call.method,
                self._args,
                self._kwargs,
                ours=self._call.estimator,
                theirs=theirs,
                output=_on_host(result),
                expected=expected,
                repeat=lambda args, kwargs, changes: self._on_cpu(args, kwargs, **changes)[0],
                tolerances=self._verifier.tolerances,
            )
            try:
                found = self._verifier.judge(case)
            except Exception as error:
                return differs(f"verification itself failed on the GPU's result: {error!r}")
            return self._with_other_input_forms(case, found)

    def _with_other_input_forms(self, case: Comparison[Any], found: Finding) -> Finding:
        """Try other forms of the same input, on which scikit-learn's result can depend."""
        forms = (
            (self._in_float64, "it agrees with scikit-learn's result in float64"),
            (self._with_duplicate_entries, "the sparse input has repeated entries"),
        )
        for form, cause in forms:
            if found.agrees:
                break
            with suppress(Exception):  # where there is no other answer to be had
                other = self._verifier.judge(form(case))
                if other.outcome == "same":
                    found = as_good(cause)
                elif other.severity < found.severity:
                    found = other
        return found

    def _with_duplicate_entries(self, case: Comparison[Any]) -> Comparison[Any]:
        """Rerun on the sparse input as given, where each repeated entry is taken for a value."""
        if self._as_given is self._args:
            raise TypeError
        theirs, expected = self._on_cpu(self._as_given, self._kwargs)
        return replace(case, theirs=theirs, expected=expected)

    def _in_float64(self, case: Comparison[Any]) -> Comparison[Any]:
        """Rerun in float64. scikit-learn loses digits in float32 far from zero, and on integers."""
        X, *rest = self._args
        if case.X.dtype != np.float32 and np.asarray(X).dtype.kind not in "biu":
            raise TypeError
        state = {
            name: np.array(self._state[name], np.float64)
            for name in self._verifier.in_input_precision
            if name in self._state
        }
        theirs, expected = self._on_cpu((X.astype(np.float64), *rest), self._kwargs, **state)
        for name, value in vars(case.theirs).items():
            vars(theirs)[name] = _rounded_like(value, vars(theirs)[name])
        return replace(case, theirs=theirs, expected=_rounded_like(case.expected, expected))

    def _on_cpu(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], /, **changes: object
    ) -> tuple[Any, Any]:
        duplicate = self._duplicate(**changes)
        if self._changes:  # some fits overwrite their input, whatever their parameters say
            args, kwargs = copy.deepcopy((args, kwargs))
        return duplicate, _listed(self._call.stock(duplicate, *args, **kwargs))

    def _duplicate(self, /, **changes: object) -> Any:
        duplicate = object.__new__(type(self._call.estimator))
        state = self._state
        state = _with_own_fitted_state(state, self._verifier) if self._changes else state
        vars(duplicate).update(state, **changes)
        return duplicate

    def _read_once(self) -> list[str]:
        """Return the parameters that the GPU's fit has used up."""
        state = self._state if self._changes else {}
        return [name for name, value in state.items() if isinstance(value, Iterator)]


class FunctionRerun:
    """As `CpuRerun`, for a function."""

    def __init__(self, call: MethodCall) -> None:
        self._function = call.stock
        self._arguments = _own_copies(call.arguments())
        if self._arguments.get("random_state", 0) is None:  # the draws that the GPU is about to get
            self._arguments["random_state"] = _global_generator_copy()

    def judge(self, result: object, judge: Judge) -> Finding:
        """Run scikit-learn, and compare its result with the GPU's."""
        with quietly():
            try:
                expected = self._on_cpu()
            except Exception as error:
                return differs(f"scikit-learn raises {type(error).__name__}, and the GPU did not")
            narrow = [name for name, value in self._arguments.items() if _has_float32(value)]
            precision = "float32" if narrow else "float64"
            case = FunctionComparison(
                self._arguments, _on_host(result), expected, self._on_cpu, precision
            )
            try:
                found = judge(case)
            except Exception as error:
                return differs(f"verification itself failed on the GPU's result: {error!r}")
            if narrow and not found.agrees:
                with suppress(Exception):  # where there is no other answer to be had
                    if judge(self._in_float64(case, narrow)).agrees:
                        return as_good("it agrees with scikit-learn's result in float64")
            return found

    def _in_float64(self, case: FunctionComparison, names: list[str]) -> FunctionComparison:
        """Rerun in float64, since scikit-learn loses digits in float32 far from zero."""
        given = self._arguments
        copies = {id(given[name]): given[name].astype(np.float64) for name in names}
        return case.with_arguments(**{name: copies[id(given[name])] for name in names})

    def prepare(self, /, **changes: object) -> Callable[[], Any]:
        """Return scikit-learn's call on copies of its own."""
        arguments: Any = _own_copies(self._arguments | changes)
        bound = inspect.BoundArguments(inspect.signature(self._function), arguments)
        return lambda: _listed(self._function(*bound.args, **bound.kwargs))

    def _on_cpu(self, /, **changes: object) -> Any:
        return self.prepare(**changes)()


@contextmanager
def quietly() -> Iterator[None]:
    """Keep a repeat from warning of what the call itself has warned of."""
    with _filters, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def _listed(result: object) -> Any:
    return list(result) if type(result) is GeneratorType else result


def _own_copies(arguments: dict[str, Any]) -> dict[str, Any]:
    """An array that is given twice stays one object, whose distances to itself are zero."""
    copies = {id(value): _own_copy(value) for value in arguments.values()}
    return {name: copies[id(value)] for name, value in arguments.items()}


def _own_copy(value: object) -> Any:
    """Copy what a function can write into or draw from. Other values may not bear copying."""
    if hasattr(value, "nnz"):
        return in_canonical_format(value)
    if isinstance(value, np.random.RandomState) or hasattr(value, "shape"):
        return copy.deepcopy(_on_host(value))
    return _on_host(value)


def _has_float32(value: object) -> bool:
    dtypes = getattr(value, "dtypes", None) if hasattr(value, "columns") else None
    dtypes = [getattr(value, "dtype", None)] if dtypes is None else dtypes
    return any(isinstance(each, np.dtype) and each == np.float32 for each in dtypes)


def _is_unseeded(call: MethodCall) -> bool:
    """Tell whether a method takes a `random_state` of its own, and that is None."""
    bound = inspect.signature(call.stock).bind(call.estimator, *call.args, **call.kwargs)
    bound.apply_defaults()
    return bound.arguments.get("random_state", 0) is None


def _global_generator_copy() -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(np.random.get_state(legacy=False))
    return generator


def _rounded_like(narrow: Any, wide: Any) -> Any:
    return (
        wide.astype(np.float32) if getattr(narrow, "dtype", None) == np.dtype(np.float32) else wide
    )


def _with_own_fitted_state(state: dict[str, Any], verifier: Verifier) -> dict[str, Any]:
    """Copy what a fit can write into. Other parameters may hold what cannot be copied."""
    changing = [
        name
        for name, value in state.items()
        if name.endswith("_")
        or name in ("random_state", *verifier.written)
        or isinstance(value, np.random.RandomState)
    ]
    return state | copy.deepcopy({name: state[name] for name in changing})


def _on_host(value: object) -> Any:
    if type(value) is dict:
        return {name: _on_host(each) for name, each in value.items()}
    if type(value) is tuple or (type(value) is list and value and is_on_a_gpu(value[0])):
        return type(value)(map(_on_host, value))
    return to_host(value) if is_on_a_gpu(value) else value
