"""Whether a call on the GPU gave what scikit-learn gives, and if not, by how much."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.job import Model
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    differs,
    differs_if_any,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import form_gaps, gaps, kind_of, largest, spread_gaps
from pytest_gpuaccel.results.records import is_fit_method

# Attributes that are rightly near zero on centred data, by the power of the data's unit in them.
_DIMENSIONS = {"mean_": 1, "means_": 1, "theta_": 1, "xbar_": 1, "var_": 2}
# What rounding can do to a sum, as a share of its terms. Values that are this near are tied.
_ROUNDING = {"float64": 1e-12, "float32": 1e-5}


@dataclass(frozen=True)
class Comparison(Generic[Model]):
    """One call, made on the GPU (`ours`) and by scikit-learn (`theirs`)."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The estimators after the call, and what it returned for each.
    ours: Model
    theirs: Model
    output: Any
    expected: Any
    # Makes the call again on scikit-learn, from the same state but for the given attributes.
    repeat: Callable[[tuple[Any, ...], dict[str, Any], dict[str, Any]], Any]
    tolerances: Mapping[str, float]

    def argument(self, name: str) -> Any:
        """Return an argument by name. Targets and weights come as arrays."""
        given = self._bound().arguments.get(name, self.kwargs.get(name))
        is_array = name in ("y", "sample_weight") and hasattr(given, "__array__")
        return np.asarray(given) if is_array else given

    def refit(self, arguments: Mapping[str, Any], **parameters: object) -> Any:
        """Return scikit-learn's model after this call, with other arguments or parameters."""
        bound = self._bound()
        bound.arguments.update(arguments)
        return self.repeat(bound.args, bound.kwargs, parameters)

    def _bound(self) -> inspect.BoundArguments:
        return inspect.signature(getattr(self.theirs, self.method)).bind(*self.args, **self.kwargs)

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
    def weights(self) -> Any:
        """`sample_weight` in float64, or ones."""
        given = self.argument("sample_weight")
        given = given if np.size(given) else None  # libsvm takes an empty list for none
        return sklearn_private.check_sample_weight(given, self.X.shape[0], np.float64)

    @cached_property
    def magnitude(self) -> float:
        """The largest finite magnitude in `X`."""
        if self.X is None:
            return 0.0
        return largest(self.X.data if sparse.issparse(self.X) else self.X)

    @cached_property
    def precision(self) -> str:
        """The lowest precision among the input and the fitted attributes."""
        arrays = self.X, *vars(self.theirs).values()
        is_narrow = any(getattr(each, "dtype", None) == np.dtype(np.float32) for each in arrays)
        return "float32" if is_narrow else "float64"

    @property
    def tolerance(self) -> float:
        """By what share of a result's largest value the two may differ."""
        return self.tolerances[self.precision]

    @property
    def rounding(self) -> float:
        """What rounding can do to a sum, as a share of its terms."""
        return _ROUNDING[self.precision]

    def gaps(self, name: str, ours: object, theirs: object, floor: float = 0.0) -> list[str]:
        """Describe where two values differ. Their largest is taken to be at least `floor`."""
        return list(gaps(name, ours, theirs, self.tolerance, floor))

    def row_gaps(self, name: str, ours: object, theirs: object, floor: float = 0.0) -> list[str]:
        """As `gaps`, and by each column's spread, for results with a row for each sample."""
        return self.gaps(name, ours, theirs, floor) or list(
            spread_gaps(name, ours, theirs, self.rounding, self.tolerance * floor)
        )

    def attribute_gaps(self, names: Iterable[str]) -> list[str]:
        """Describe where these fitted attributes differ."""
        found = []
        for name in names:
            power = _DIMENSIONS.get(name, 0)
            floor = (self.magnitude * math.sqrt(self.tolerance)) ** power if power else 0.0
            ours, theirs = (getattr(model, name, None) for model in (self.ours, self.theirs))
            found += self.gaps(name, ours, theirs, floor)
        return found

    def output_gaps(self, floor: float = 0.0) -> list[str]:
        """Describe where the two outputs differ."""
        floor = 1.0 if self.method == "score" else floor
        return self.row_gaps("the output", self.output, self.expected, floor)

    @property
    def has_expected_form(self) -> bool:
        """Whether the output has the type, the dtype and the shape of scikit-learn's."""
        ours, theirs = self.output, self.expected
        if form_gaps("", ours, theirs):
            return False
        parts = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else ()
        return not any(form_gaps("", *pair) for pair in parts)


@dataclass(frozen=True)
class Verifier:
    """How `--gpu-verify` judges one estimator. By default it must equal scikit-learn's."""

    # Shares of a result's largest value.
    tolerances: Mapping[str, float] = field(
        default_factory=lambda: {"float64": 1e-6, "float32": 1e-3}
    )
    # Fitted attributes that can rightly differ, for which `judge_fit` answers.
    judged: tuple[str, ...] = ()
    # Those of them whose shape can differ too.
    resized: tuple[str, ...] = ()
    # Those that only `verbose` sets, which the repeat leaves off.
    ignored: tuple[str, ...] = ()
    # Private attributes that a further fit writes into, of which each repeat needs its own copy.
    written: tuple[str, ...] = ()
    # Fitted arrays that scikit-learn needs in the input's precision, in a repeat in float64 too.
    in_input_precision: tuple[str, ...] = ()
    # Whether a fit with these attributes draws from NumPy's global generator.
    draws_globally: Callable[[Mapping[str, Any]], bool] = lambda state: (
        state.get("random_state", 0) is None
    )
    judge_fit: Callable[[Comparison[Any]], Finding] = lambda case: SAME
    judge_output: Callable[[Comparison[Any]], Finding] = lambda case: differs_if_any(
        case.output_gaps()
    )
    # Whether the output of `fit_transform` can rightly differ from that of `transform`.
    has_own_fit_output: bool = False

    def judge(self, case: Comparison[Any]) -> Finding:
        """Conclude whether the GPU's call agrees with scikit-learn's."""
        if not is_fit_method(case.method):
            return self.judge_output(case)
        if found := self._state_gaps(case):
            return differs(*found)
        fit = self.judge_fit(case)
        if fit.outcome == "differs" or case.expected is case.theirs or not case.output_gaps():
            return fit
        # The output of another fit must be what scikit-learn makes of that fit.
        use = case.method.removeprefix("fit_")
        if hasattr(case.ours, use) and not self.has_own_fit_output:
            X = case.args[0] if case.args else case.kwargs.get("X", case.kwargs.get("y"))
            expected = getattr(case.ours, use)(X)
            case = replace(
                case, method=use, args=(X,), kwargs={}, theirs=case.ours, expected=expected
            )
        return worst(fit, self.judge_output(case))

    def _state_gaps(self, case: Comparison[Any]) -> list[str]:
        ours, theirs = (vars(each).keys() - self.ignored for each in (case.ours, case.theirs))
        found = [f"{name} is missing" for name in sorted(theirs - ours)]
        found += [f"{name} is not set by scikit-learn" for name in sorted(ours - theirs)]
        state = [
            name for name in vars(case.theirs) if name in theirs and "_" in (name[0], name[-1])
        ]
        for name in () if found else state:
            values = vars(case.ours)[name], vars(case.theirs)[name]
            if name not in self.resized or len(set(map(kind_of, values))) > 1:
                found += form_gaps(name, *values)
        return found or case.attribute_gaps(name for name in state if name not in self.judged)
