"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE, plain_copy
from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import UserInput

if TYPE_CHECKING:
    from sklearn.preprocessing import (
        MaxAbsScaler,
        MinMaxScaler,
        OneHotEncoder,
        OrdinalEncoder,
        PolynomialFeatures,
        StandardScaler,
    )


SCALER_COUNTS_IN_FLOATS = RELEASE >= (1, 8)
SCALER_ROUNDS_TO_INPUT_DTYPE = RELEASE >= (1, 8)
RANGE_ROUNDS_TO_INPUT_DTYPE = RELEASE >= (1, 7)
# The highest degree to which a sparse expansion stores the products of stored zeros.
POLYNOMIAL_KEEPS_ZEROS_TO = 3

Encoder: TypeAlias = "OneHotEncoder | OrdinalEncoder"


def reset_scaler(model: StandardScaler | MinMaxScaler | MaxAbsScaler) -> None:
    """Forget an earlier fit, which `partial_fit` would add to."""
    model._reset()


def min_scale(dtype: np.dtype[Any]) -> float:
    """Return the size under which scikit-learn takes a scale or a norm for zero."""
    return 10 * float(np.finfo(dtype).eps)


def without_zeros(scale: HostArray) -> HostArray:
    """Return a copy with 1 for each scale that is zero up to rounding."""
    from sklearn.preprocessing._data import _handle_zeros_in_scale

    return _handle_zeros_in_scale(scale, copy=True)


def frame_columns(encoder: Encoder, frame: UserInput) -> list[HostArray]:
    """Return a frame's columns, each in its own dtype, and not checked for infinity."""
    return encoder._check_X(frame, ensure_all_finite=False)[0]


def fit_encoder(
    encoder: Encoder, X: UserInput, n_rows: int, uniques: list[HostArray], counts: list[HostArray]
) -> None:
    """Run scikit-learn's fit on each column's distinct values and their counts, in place of `X`."""

    def group_infrequent(n_rows: int, _: object, missing: object) -> None:
        by_category = []
        for known, seen, times in zip(encoder.categories_, uniques, counts, strict=True):
            totals = np.bincount(category_indices(seen, known), times, len(known) + 1)
            by_category.append(totals[:-1].astype(np.int64))
        type(encoder)._fit_infrequent_category_mapping(encoder, n_rows, by_category, missing)

    reading = {"_check_X": lambda *_, **__: (uniques, n_rows, len(uniques))}
    grouping = {"_fit_infrequent_category_mapping": group_infrequent}
    is_grouped = encoder.max_categories is not None or encoder.min_frequency is not None
    with swapped(encoder, reading | (grouping if is_grouped else {}), grouping):
        encoder.fit(X)


def category_indices(values: HostArray, categories: HostArray) -> HostArray:
    """Return each value's index among the categories, or their number for an unknown one."""
    from sklearn.preprocessing import OrdinalEncoder

    bare = OrdinalEncoder()
    bare.categories_, bare._infrequent_enabled = [categories], False
    with swapped(bare, {"_check_X": lambda *_, **__: ([values], len(values), 1)}):
        indices, is_known = bare._transform(np.zeros((1, 1)), handle_unknown="ignore")
    return np.where(is_known, indices, len(categories))[:, 0]


def encode_row(encoder: Encoder, row: list[HostArray]) -> Any:
    """Run scikit-learn's `transform` on one row, given as columns with their own dtypes."""
    plain = plain_copy(encoder)
    with swapped(plain, {"_check_X": lambda *_, **__: (row, 1, len(row))}):
        return plain.transform(np.zeros((1, len(row))))


def category_codes(encoder: Encoder, feature: int) -> HostArray:
    """Return the code of each of a feature's categories. The infrequent ones share a code."""
    codes = np.arange(len(encoder.categories_[feature]))
    if encoder._infrequent_enabled:
        grouped = encoder._default_to_infrequent_mappings[feature]
        if grouped is not None:
            codes[: len(grouped)] = grouped
    return codes


def missing_category(encoder: OrdinalEncoder, feature: int) -> int | None:
    """Return the index of NaN among a feature's categories, if it is one."""
    return encoder._missing_indices.get(feature)


def one_hot_layout(encoder: OneHotEncoder) -> tuple[HostArray, Sequence[int | None]]:
    """Return the offsets of the features' output columns, and the code that each one drops."""
    dropped = encoder._drop_idx_after_grouping
    offsets = np.cumsum([0, *encoder._n_features_outs])
    return offsets, [None] * len(encoder.categories_) if dropped is None else dropped


def one_hot_categories(encoder: OneHotEncoder, feature: int) -> HostArray:
    """Return the category that each of a feature's output columns stands for."""
    return encoder._compute_transformed_categories(feature)


def polynomial_degrees(model: PolynomialFeatures) -> range:
    """Return the degrees of the terms, without the bias."""
    return range(max(model._min_degree, 1), model._max_degree + 1)
