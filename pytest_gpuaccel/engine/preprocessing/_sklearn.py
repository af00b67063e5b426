"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array, plain_copy
from pytest_gpuaccel.compat.swapping import swapped

SCALER_COUNTS_IN_FLOATS = RELEASE >= (1, 8)
SCALER_ROUNDS_TO_INPUT_DTYPE = RELEASE >= (1, 8)
RANGE_ROUNDS_TO_INPUT_DTYPE = RELEASE >= (1, 7)
# The highest degree to which a sparse expansion stores the products of stored zeros.
POLYNOMIAL_KEEPS_ZEROS_TO = 3


def reset_scaler(model: Any) -> None:
    model._reset()


def without_zeros(scale: Array) -> Array:
    from sklearn.preprocessing._data import _handle_zeros_in_scale

    return _handle_zeros_in_scale(scale, copy=True)


def least_scale(dtype: np.dtype[Any]) -> float:
    """What `without_zeros` takes for zero."""
    return 10 * float(np.finfo(dtype).eps)


def frame_columns(encoder: Any, frame: Any) -> list[Array]:
    """Each in its own dtype, and not checked for infinity."""
    return encoder._check_X(frame, ensure_all_finite=False)[0]


def fit_encoder(encoder: Any, X: Any, rows: int, values: list[Array], counts: list[Array]) -> None:
    """The stock fit, given each column's distinct values and their counts in place of `X`'s."""

    def group_infrequent(rows: int, _: Any, missing: Any) -> None:
        by_category = [np.zeros(len(each), np.int64) for each in encoder.categories_]
        for known, own, seen, times in zip(
            encoder.categories_, by_category, values, counts, strict=True
        ):
            is_known = np.isin(seen, known) | ((seen != seen) & (known[-1] != known[-1]))
            own[np.searchsorted(known, seen[is_known])] = times[is_known]
        type(encoder)._fit_infrequent_category_mapping(encoder, rows, by_category, missing)

    reading = {"_check_X": lambda *_, **__: (values, rows, len(values))}
    grouping = {"_fit_infrequent_category_mapping": group_infrequent}
    is_grouped = encoder.max_categories is not None or encoder.min_frequency is not None
    with swapped(encoder, reading | (grouping if is_grouped else {}), grouping):
        encoder.fit(X)


def encode_row(encoder: Any, row: list[Array]) -> Any:
    """The stock `transform` of one row, given as columns that each have their own dtype."""
    twin = plain_copy(encoder)
    with swapped(twin, {"_check_X": lambda *_, **__: (row, 1, len(row))}):
        return twin.transform(np.zeros((1, len(row))))


def category_numbers(encoder: Any, feature: int) -> Array:
    """Each category's number, which the infrequent ones share."""
    numbers = np.arange(len(encoder.categories_[feature]))
    if encoder._infrequent_enabled:
        grouped = encoder._default_to_infrequent_mappings[feature]
        if grouped is not None:
            numbers[: len(grouped)] = grouped
    return numbers


def missing_category(ordinal_encoder: Any, feature: int) -> int | None:
    return ordinal_encoder._missing_indices.get(feature)


def one_hot_layout(encoder: Any) -> tuple[Array, Sequence[int | None]]:
    """Where each feature's columns begin, and the last ones end; and each one's dropped number."""
    dropped = encoder._drop_idx_after_grouping
    bounds = np.cumsum([0, *encoder._n_features_outs])
    return bounds, [None] * len(encoder.categories_) if dropped is None else dropped


def one_hot_categories(encoder: Any, feature: int) -> Array:
    """What each of a feature's columns stands for."""
    return encoder._compute_transformed_categories(feature)


def polynomial_degrees(model: Any) -> range:
    """Without the bias."""
    return range(max(model._min_degree, 1), model._max_degree + 1)
