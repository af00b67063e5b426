"""Where two values differ in type, shape or content, in words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import HostArray

# Outputs that are this share of their spread apart serve a user equally well.
NEAR = 0.01


def in_canonical_format(matrix: Any) -> Any:
    """Return a copy with sorted, distinct entries, since scikit-learn miscounts repeated ones."""
    matrix = matrix.copy()
    if hasattr(matrix, "sum_duplicates"):
        matrix.sum_duplicates()
    return matrix


def form_gaps(name: str, ours: object, theirs: object) -> list[str]:
    """Describe a difference in type, dtype or shape, if there is one."""
    if _form(ours) == _form(theirs):
        return []
    return [f"{name} is {_form(ours)}, where scikit-learn gives {_form(theirs)}"]


def gaps(name: str, ours: Any, theirs: Any, tolerance: float, floor: float) -> Iterator[str]:
    """Describe each difference beyond `tolerance`, as a share of the largest value or `floor`.

    Of an object such as a tree, only the type is compared, and a judge must do the rest.
    """
    if hasattr(ours, "to_numpy") or hasattr(theirs, "to_numpy"):  # `set_output` may wrap either
        ours, theirs = np.asarray(ours), np.asarray(theirs)
    if wrong_form := form_gaps(name, ours, theirs):
        yield from wrong_form
    elif isinstance(theirs, list | tuple) or _is_ragged(theirs):
        parts = (
            gaps(f"{name}[{i}]", a, b, tolerance, floor)
            for i, (a, b) in enumerate(zip(ours, theirs, strict=True))
        )
        yield from islice(chain.from_iterable(parts), 2)
    elif isinstance(theirs, BaseEstimator):
        for part in (each for each in vars(theirs) if each.endswith("_")):
            values = getattr(ours, part, None), getattr(theirs, part)
            yield from gaps(f"{name}.{part}", *values, tolerance, floor)
    elif sparse.issparse(theirs):
        ours, theirs = (in_canonical_format(each.tocsr()) for each in (ours, theirs))
        if not all(
            map(np.array_equal, (ours.indptr, ours.indices), (theirs.indptr, theirs.indices))
        ):
            places = abs(ours.astype(bool).astype(int) - theirs.astype(bool).astype(int)).sum()
            yield f"{name} differs in where it has entries, in at least {max(places, 1):,} places"
        else:
            yield from gaps(name, ours.data, theirs.data, tolerance, floor)
    elif isinstance(theirs, np.ndarray | np.generic | int | float | str):
        yield from _value_gaps(name, np.asarray(ours), np.asarray(theirs), tolerance, floor)


def _value_gaps(
    name: str, ours: HostArray, theirs: HostArray, tolerance: float, floor: float
) -> Iterator[str]:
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
    scale = max(largest(theirs), floor)
    if gap > tolerance * scale:
        yield f"{name} differs by {gap:.3g}, where {tolerance * scale:.3g} is allowed"


def spread_gaps(name: str, ours: Any, theirs: Any, rounding: float, floor: float) -> Iterator[str]:
    """Describe a value that is off by more than `NEAR` of its column's spread.

    It is for results with a row for each sample, where an offset or one outlier makes the largest
    value a poor measure. Both must have one form.
    """
    if isinstance(theirs, list | tuple):
        for part, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from spread_gaps(f"{name}[{part}]", *pair, rounding, floor)
        return
    if sparse.issparse(theirs):
        ours, theirs = (in_canonical_format(each.tocsr()).data for each in (ours, theirs))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if theirs.dtype.kind != "f" or not (theirs.ndim and theirs.size):
        return
    least = floor + float(np.finfo(theirs.dtype).tiny)
    ours, theirs = (
        np.where(np.isfinite(theirs), each, 0).reshape(len(theirs), -1) for each in (ours, theirs)
    )
    deviations, row_sizes = abs(theirs - np.median(theirs, axis=0)), abs(theirs).max(axis=1)
    spreads = np.where(deviations.any(axis=0), np.median(deviations, axis=0), np.inf)
    allowed = NEAR * np.maximum(deviations, spreads) + least
    allowed += rounding * np.maximum(row_sizes, np.median(row_sizes))[:, None]
    gap = abs(ours - theirs)
    if (gap > allowed).any():
        worst = np.argmax(gap / allowed)
        yield f"{name} differs by {gap.flat[worst]:.3g}, where {allowed.flat[worst]:.3g} is allowed"


def _form(value: Any) -> str:
    if isinstance(value, float):  # NumPy's float64 is one, and releases differ on which they give
        return "a float"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    if hasattr(value, "dtype") and np.shape(value):
        kind = "array" if isinstance(value, np.ndarray) else type(value).__name__
        return f"a {value.dtype} {kind} of shape {value.shape}"
    return f"a {type(value).__name__}"


def kind_of(value: object) -> tuple[Any, ...]:
    """Describe a value's type and dtype, without its size."""
    return type(value), getattr(value, "dtype", None), getattr(value, "ndim", None)


def _is_ragged(value: object) -> bool:
    return (
        isinstance(value, np.ndarray) and value.size > 0 and isinstance(value.flat[0], np.ndarray)
    )


def largest(values: Any) -> float:
    return float(abs(values[np.isfinite(values)]).max(initial=0))
