"""Whether a call on the GPU gave what stock scikit-learn gives, and if not, by how much."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_array

from pytest_gpuaccel.results.records import is_fit_method

# Attributes that are rightly near zero on centred data, by the power of the data's unit in them.
_DIMENSIONS = {"mean_": 1, "var_": 2}


@dataclass(frozen=True)
class Case:
    """One call, made on both sides."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The estimators after the call, and what it returned for each.
    ours: Any
    theirs: Any
    output: Any
    expected: Any
    # Makes the call again on stock scikit-learn, from the same state but for this seed.
    with_seed: Callable[[int], Any]
    tolerances: Mapping[str, float]

    def argument(self, name: str) -> Any:
        signature = inspect.signature(getattr(self.theirs, self.method))
        bound = signature.bind(*self.args, **self.kwargs).arguments
        return bound.get(name, self.kwargs.get(name))

    @cached_property
    def X(self) -> Any:
        """The first argument as floats, or None where there is none or it holds no numbers."""
        given = self.args[0] if self.args else self.kwargs.get("X")
        try:
            floats = [np.float64, np.float32]
            return check_array(given, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
        except (ValueError, TypeError):
            return None

    @cached_property
    def magnitude(self) -> float:
        return (
            0.0 if self.X is None else _largest(self.X.data if sparse.issparse(self.X) else self.X)
        )

    @cached_property
    def tolerance(self) -> float:
        """By the least precision among the input and the fitted attributes."""
        arrays = self.X, *vars(self.theirs).values()
        is_narrow = any(getattr(each, "dtype", None) == np.dtype(np.float32) for each in arrays)
        return self.tolerances["float32" if is_narrow else "float64"]

    def gaps(self, name: str, ours: Any, theirs: Any, floor: float = 0.0) -> list[str]:
        """`floor` is the least that the result's largest value is taken to be."""
        return list(_gaps(name, ours, theirs, self.tolerance, floor))

    def attribute_gaps(self, names: Iterable[str]) -> list[str]:
        found = []
        for name in names:
            power = _DIMENSIONS.get(name, 0)
            floor = (self.magnitude * math.sqrt(self.tolerance)) ** power if power else 0.0
            ours, theirs = (getattr(model, name, None) for model in (self.ours, self.theirs))
            found += self.gaps(name, ours, theirs, floor)
        return found

    def output_gaps(self, unsettled: Any = None, floor: float = 0.0) -> list[str]:
        """`unsettled` marks the rows whose results could rightly go either way."""
        ours, theirs = self.output, self.expected
        if unsettled is not None and unsettled.any():
            if np.isscalar(theirs):  # a row moves an accuracy by its weight, and R2 by any amount
                share = np.average(unsettled, weights=self.argument("sample_weight"))
                if not is_classifier(self.theirs) or abs(ours - theirs) <= share + self.tolerance:
                    return []
                return self.output_gaps()
            if _form(ours) == _form(theirs):  # or the message would give the shape of a part
                ours, theirs = (_rows_of(each, ~unsettled) for each in (ours, theirs))
        return self.gaps("the output", ours, theirs, 1.0 if self.method == "score" else floor)


@dataclass(frozen=True)
class Agreement:
    """What it takes for one estimator to agree with scikit-learn."""

    # Shares of a result's largest value.
    tolerances: Mapping[str, float] = field(
        default_factory=lambda: {"float64": 1e-6, "float32": 1e-3}
    )
    # Fitted attributes that can rightly differ, for which `judge_fit` answers.
    judged: tuple[str, ...] = ()
    # Those of them whose shape can differ too.
    resized: tuple[str, ...] = ()
    judge_fit: Callable[[Case], list[str]] = lambda case: []
    judge_output: Callable[[Case], list[str]] = Case.output_gaps

    def differences(self, case: Case) -> list[str]:
        if not is_fit_method(case.method):
            return self.judge_output(case)
        ours, theirs = vars(case.ours).keys(), vars(case.theirs).keys()
        found = [f"{name} is missing" for name in sorted(theirs - ours)]
        found += [f"{name} is not set by scikit-learn" for name in sorted(ours - theirs)]
        state = [name for name in theirs if name.startswith("_") or name.endswith("_")]
        for name in () if found else state:
            values = vars(case.ours)[name], vars(case.theirs)[name]
            if name not in self.resized or len(set(map(_kind, values))) > 1:
                found += _form_gaps(name, *values)
        found = found or case.attribute_gaps(name for name in state if name not in self.judged)
        found = found or self.judge_fit(case)
        if found or case.expected is case.theirs or not case.output_gaps():
            return found
        # Another fit can be as good. Its output must then be what scikit-learn makes of that fit.
        use = case.method.removeprefix("fit_")
        if not hasattr(case.ours, use):
            return self.judge_output(case)
        X = case.args[0] if case.args else case.kwargs["X"]
        expected = getattr(case.ours, use)(X)
        return self.judge_output(
            replace(case, method=use, args=(X,), kwargs={}, theirs=case.ours, expected=expected)
        )


def tidied(matrix: Any) -> Any:
    """A copy with sorted, distinct entries: scikit-learn miscounts repeated ones."""
    matrix = matrix.copy()
    if hasattr(matrix, "sum_duplicates"):
        matrix.sum_duplicates()
    return matrix


def _form_gaps(name: str, ours: Any, theirs: Any) -> list[str]:
    if _form(ours) == _form(theirs):
        return []
    return [f"{name} is {_form(ours)}, where scikit-learn gives {_form(theirs)}"]


def _gaps(name: str, ours: Any, theirs: Any, tolerance: float, floor: float) -> Iterator[str]:
    """Of any other object, such as a tree, only the type is compared: a judge must do the rest."""
    if hasattr(ours, "to_numpy") or hasattr(theirs, "to_numpy"):  # `set_output` may wrap either
        ours, theirs = np.asarray(ours), np.asarray(theirs)
    if wrong_form := _form_gaps(name, ours, theirs):
        yield from wrong_form
    elif isinstance(theirs, list | tuple) or _is_ragged(theirs):
        parts = (
            _gaps(f"{name}[{i}]", a, b, tolerance, floor)
            for i, (a, b) in enumerate(zip(ours, theirs, strict=True))
        )
        yield from islice(chain.from_iterable(parts), 2)
    elif sparse.issparse(theirs):
        ours, theirs = (tidied(each.tocsr()) for each in (ours, theirs))
        if not all(
            map(np.array_equal, (ours.indptr, ours.indices), (theirs.indptr, theirs.indices))
        ):
            places = abs(ours.astype(bool).astype(int) - theirs.astype(bool).astype(int)).sum()
            yield f"{name} differs in where it has entries, in at least {max(places, 1):,} places"
        else:
            yield from _gaps(name, ours.data, theirs.data, tolerance, floor)
    elif isinstance(theirs, np.ndarray | np.generic | int | float | str):
        yield from _value_gaps(name, np.asarray(ours), np.asarray(theirs), tolerance, floor)


def _value_gaps(name: str, ours: Any, theirs: Any, tolerance: float, floor: float) -> Iterator[str]:
    if theirs.dtype.kind != "f":
        if wrong := np.count_nonzero((ours != theirs) & ((ours == ours) | (theirs == theirs))):
            yield (
                f"{name} differs in {wrong:,} of {theirs.size:,} values"
                if theirs.ndim
                else f"{name} is {ours}, where scikit-learn gives {theirs}"
            )
        return
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf)[~same].max(initial=0)
    scale = max(_largest(theirs), floor)
    if gap > tolerance * scale:
        yield f"{name} differs by {gap:.3g}, where {tolerance * scale:.3g} is allowed"


def _form(value: Any) -> str:
    if isinstance(value, float):  # NumPy's float64 is one, and releases differ on which they give
        return "a float"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    if hasattr(value, "dtype") and np.shape(value):
        kind = "array" if isinstance(value, np.ndarray) else type(value).__name__
        return f"a {value.dtype} {kind} of shape {value.shape}"
    return f"a {type(value).__name__}"


def _kind(value: Any) -> tuple[Any, ...]:
    """Its form, but for its size."""
    return type(value), getattr(value, "dtype", None), getattr(value, "ndim", None)


def _is_ragged(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray) and value.size > 0 and isinstance(value.flat[0], np.ndarray)
    )


def _largest(values: Any) -> float:
    return float(abs(values[np.isfinite(values)]).max(initial=0))


def _rows_of(result: Any, kept: Any) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(_rows_of(each, kept) for each in result)
    result = result if sparse.issparse(result) else np.asarray(result)
    return result[kept] if result.shape[:1] == kept.shape else result
