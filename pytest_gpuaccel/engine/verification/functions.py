"""Whether a function on the GPU gave what scikit-learn's gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs_if_any
from pytest_gpuaccel.engine.verification.gaps import gaps

# Shares of a result's largest value.
_TOLERANCES = {"float64": 1e-6, "float32": 1e-3}
# A sparse matrix of up to so many cells can be made dense to be judged.
_DENSE_CELLS = 1 << 24


@dataclass(frozen=True)
class FunctionComparison:
    """One call of a function, made on the GPU (`output`) and by scikit-learn (`expected`)."""

    # By name, with the defaults.
    arguments: Mapping[str, Any]
    output: Any
    expected: Any
    # Makes the call again on scikit-learn, with other values for the given arguments.
    repeat: Callable[..., Any]
    # The lowest precision among the arguments.
    precision: str

    @property
    def tolerance(self) -> float:
        """By what share of a result's largest value the two may differ."""
        return _TOLERANCES[self.precision]

    def output_gaps(self, floor: float = 0.0) -> list[str]:
        """Describe where the outputs differ. Their largest is taken to be at least `floor`."""
        return list(gaps("the output", self.output, self.expected, self.tolerance, floor))

    def with_arguments(self, **changes: object) -> FunctionComparison:
        """Return the case with scikit-learn's result for other arguments, in the usual dtypes."""
        return replace(self, expected=_rounded_like(self.expected, self.repeat(**changes)))


Judge: TypeAlias = Callable[[FunctionComparison], Finding]


def judge_equal(case: FunctionComparison) -> Finding:
    """The output must equal scikit-learn's, up to rounding."""
    return differs_if_any(case.output_gaps())


def or_when_centered(case: FunctionComparison, judge: Judge) -> Finding:
    """Judge a function that a shift of `X` and `Y` leaves as it is, if need be on centred rows.

    scikit-learn's sums of squares lose digits far from zero. The median makes a constant column
    exactly zero.
    """
    found = judge(case)
    given = {name: each for name in "XY" if (each := case.arguments.get(name)) is not None}
    if found.agrees or any(map(_is_too_large_when_dense, given.values())):
        return found
    dense = {id(each): _as_dense_floats(each) for each in given.values()}
    origin = np.nan_to_num(np.nanmedian(dense[id(given["X"])], axis=0))
    centered = {key: each - origin for key, each in dense.items()}
    moved = case.with_arguments(**{name: centered[id(each)] for name, each in given.items()})
    return (
        as_good("it agrees with scikit-learn's result on centred rows")
        if judge(moved).agrees
        else found
    )


def _is_too_large_when_dense(X: Any) -> bool:
    return sparse.issparse(X) and X.shape[0] * X.shape[1] > max(_DENSE_CELLS, 4 * X.nnz)


def _as_dense_floats(X: Any) -> Any:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def _rounded_like(narrow: Any, wide: Any) -> Any:
    if type(narrow) in (tuple, list):
        return type(narrow)(map(_rounded_like, narrow, wide))
    is_narrow = getattr(narrow, "dtype", None) == np.dtype(np.float32)
    return wide.astype(np.float32) if is_narrow else wide
