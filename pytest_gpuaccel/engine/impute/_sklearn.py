"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray

if TYPE_CHECKING:
    from sklearn.impute import KNNImputer, SimpleImputer

# The attributes that hold the rows of a KNNImputer's fit, and which of their values are missing.
DONORS = "_fit_X", "_mask_fit_X"


def impute_row(imputer: SimpleImputer, row: HostArray) -> HostArray:
    """Run scikit-learn's `transform`, whose warning names the features though the row does not."""
    plain = plain_copy(imputer)
    if hasattr(imputer, "feature_names_in_"):
        vars(plain)["feature_names_in_"] = imputer.feature_names_in_
    if getattr(imputer, "indicator_", None) is not None:
        plain.indicator_ = plain_copy(imputer.indicator_)
    with swapped(plain, {"_validate_input": plain_copy(imputer)._validate_input}):
        return plain.transform(row)


def was_fitted_on_objects(imputer: SimpleImputer) -> bool:
    """Tell whether its fit read Python objects, to which `transform` then converts all input."""
    return getattr(imputer, "_fit_dtype", np.dtype(float)).kind == "O"


def converts_to_objects(imputer: SimpleImputer, X: object, *, reset: bool) -> bool:
    """Tell whether scikit-learn asks for objects, where NumPy could choose another dtype."""
    if not reset and was_fitted_on_objects(imputer):
        return True
    return isinstance(X, list) and np.asarray(X).dtype.kind == "U"


def missing_mask(values: HostArray, marker: object) -> HostArray:
    """Tell which of some objects count as the missing value."""
    from sklearn.utils._mask import _get_mask

    return _get_mask(values, marker)


def break_tie(values: HostArray) -> object:
    """Return the one of some equally frequent objects that is taken for the mode."""
    from sklearn.impute._base import _most_frequent

    return _most_frequent(values, np.nan, 0)


def with_indicator(imputer: SimpleImputer, imputed: object, missing_mask: object) -> Any:
    """Append the indicator's columns to a sparse result."""
    indicators = plain_copy(imputer.indicator_).transform(missing_mask)
    return imputer._concatenate_indicator(imputed, indicators)


def donors(imputer: KNNImputer) -> tuple[HostArray, HostArray]:
    """Return the rows of its fit, and which of their values are missing."""
    return imputer._fit_X, imputer._mask_fit_X


def set_donors(imputer: KNNImputer, X: HostArray, is_missing: HostArray) -> None:
    """Give it other rows, which lack values in the same columns as those that it has."""
    imputer._fit_X, imputer._mask_fit_X = X, is_missing


def valid_columns(imputer: KNNImputer) -> HostArray:
    """Tell which columns had any value in the fit."""
    return imputer._valid_mask
