"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy
from sklearn.base import BaseEstimator

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.compat.sklearn_private import RELEASE, call_from, plain_copy
from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import UserInput

if TYPE_CHECKING:
    from sklearn.preprocessing import (
        KBinsDiscretizer,
        MaxAbsScaler,
        MinMaxScaler,
        OneHotEncoder,
        OrdinalEncoder,
        PolynomialFeatures,
        PowerTransformer,
        StandardScaler,
        TargetEncoder,
    )


SCALER_COUNTS_IN_FLOATS = RELEASE >= (1, 8)
SCALER_ROUNDS_TO_INPUT_DTYPE = RELEASE >= (1, 8)
RANGE_ROUNDS_TO_INPUT_DTYPE = RELEASE >= (1, 7)
# The highest degree to which a sparse expansion stores the products of stored zeros.
POLYNOMIAL_KEEPS_ZEROS_TO = 3

# In the fit of a TargetEncoder that was given its categories.
UNKNOWNS_COUNT_AS_FIRST_CATEGORY = RELEASE < (1, 10)
# KBinsDiscretizer subsamples with replacement and by weight, and ignores rows of no weight.
BINS_RESAMPLE = RELEASE >= (1, 7)
BINS_KEEP_LAST_EDGE = RELEASE >= (1, 10)
WEIGHTS_ADD_IN_INPUT_DTYPE = RELEASE >= (1, 7)
# The averaged inverted CDF is the mean of the plain ones from below and from above.
WEIGHTED_AVERAGE_IS_OF_BOTH_ENDS = RELEASE == (1, 7)
WEIGHTED_EDGES_KEEP_DTYPE = RELEASE >= (1, 8)
# QuantileTransformer subsamples with replacement, and takes the averaged inverted CDF.
QUANTILES_RESAMPLE = RELEASE >= (1, 10)
QUANTILES_FORCED_TO_ASCEND = RELEASE < (1, 8)
# Whether a column's subsample is of the full size where implicit zeros are ignored.
QUANTILES_FILL_SUBSAMPLE = RELEASE >= (1, 9)
# The inverses of QuantileTransformer and PowerTransformer check a frame's names.
INVERSES_CHECK_NAMES = RELEASE < (1, 9)
# SciPy's search for Yeo-Johnson's exponent stays where the dtype cannot overflow.
YEO_JOHNSON_IS_BOUNDED = RELEASE >= (1, 7) and np.lib.NumpyVersion(scipy.__version__) >= "1.11.2"

# The attribute that holds the scaler of a PowerTransformer.
POWER_SCALER = "_scaler"

Encoder: TypeAlias = "OneHotEncoder | OrdinalEncoder"
AnyEncoder: TypeAlias = "Encoder | TargetEncoder"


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


def frame_columns(encoder: AnyEncoder, frame: UserInput) -> list[HostArray]:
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


def fit_categories(
    encoder: TargetEncoder, X: UserInput, n_rows: int, uniques: list[HostArray]
) -> None:
    """Set `categories_` and the features' names, from each column's distinct values."""
    with swapped(encoder, {"_check_X": lambda *_, **__: (uniques, n_rows, len(uniques))}):
        encoder._fit(X, handle_unknown="ignore", ensure_all_finite="allow-nan")


def numeric_target(encoder: TargetEncoder, y: UserInput) -> HostArray:
    """Validate a continuous target."""
    from sklearn.utils.validation import _check_y

    return _check_y(y, y_numeric=True, estimator=encoder)


def take_rows(y: UserInput, rows: HostArray) -> Any:
    """Select rows of an array, a series, a frame or a list, and keep its type."""
    from sklearn.utils import _safe_indexing

    return _safe_indexing(y, rows)


def shuffling(encoder: TargetEncoder) -> tuple[bool, object]:
    """Return whether folds are shuffled, and the seed. From 1.9, giving either is deprecated."""
    shuffle, seed = encoder.shuffle, encoder.random_state
    if RELEASE >= (1, 9) and (shuffle, seed) != ("deprecated", "deprecated"):
        warn(
            encoder,
            "`TargetEncoder.shuffle` and `TargetEncoder.random_state` are deprecated in version "
            "1.9 and will be removed in version 1.11. Pass a cross-validation generator as `cv` "
            "argument to specify the shuffling behaviour instead.",
            FutureWarning,
        )
    return bool(shuffle), None if isinstance(seed, str) else seed


def warn(model: BaseEstimator, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn as if from the module of the model's class."""
    call_from(sklearn_class_of(model), warnings.warn, message, category)


def bin_encoder(model: KBinsDiscretizer) -> OneHotEncoder:
    """Return the encoder of a discretiser whose output is one-hot."""
    return model._encoder


def power_scaler(model: PowerTransformer) -> StandardScaler:
    """Return the scaler of a transformer that standardises its output."""
    return model._scaler


def new_power_scaler(model: PowerTransformer) -> StandardScaler:
    """Give the transformer a scaler that has seen nothing but the number of features."""
    from sklearn.preprocessing import StandardScaler

    model._scaler = StandardScaler(copy=False).set_output(transform="default")
    model._scaler.n_features_in_ = len(model.lambdas_)
    return model._scaler


def is_constant(variance: HostArray, mean: HostArray, n_rows: int) -> HostArray:
    """Tell which columns vary by no more than rounding."""
    from sklearn.preprocessing._data import _is_constant_feature

    return _is_constant_feature(variance, mean, n_rows)
