"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.compat.swapping import swapped


def impute_row(imputer: Any, row: Any) -> Any:
    """The stock `transform`, whose warning names the features though the row does not."""
    twin = plain_copy(imputer)
    if hasattr(imputer, "feature_names_in_"):
        twin.feature_names_in_ = imputer.feature_names_in_
    if getattr(imputer, "indicator_", None) is not None:
        twin.indicator_ = plain_copy(imputer.indicator_)
    with swapped(twin, {"_validate_input": plain_copy(imputer)._validate_input}):
        return twin.transform(row)


def was_fitted_on_objects(imputer: Any) -> bool:
    return getattr(imputer, "_fit_dtype", np.dtype(float)).kind == "O"


def with_indicator(imputer: Any, imputed: Any, missing: Any) -> Any:
    """For sparse matrices."""
    return imputer._concatenate_indicator(
        imputed, plain_copy(imputer.indicator_).transform(missing)
    )
