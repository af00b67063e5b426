"""What differs between scikit-learn's releases for this family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.compat.sklearn_private import RELEASE

if TYPE_CHECKING:
    from sklearn.covariance import EmpiricalCovariance

_FEW_ROWS = np.array([[0, 1], [1, 9], [7, 2], [3, 5]])


def miniature_fit(model: EmpiricalCovariance, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Fit a few rows in place of the data, for this release's dtypes and its warning of one row."""
    twin = sklearn_class_of(model)(store_precision=False, assume_centered=model.assume_centered)
    return twin.fit(_FEW_ROWS[: shape[0], : shape[1]].astype(dtype))


def warn_of_one_row() -> None:
    """Give scikit-learn's warning about the covariance of a single row."""
    from sklearn.covariance import empirical_covariance

    empirical_covariance(np.zeros((1, 1)), assume_centered=True)


def as_score(value: float) -> float:
    """Give a log-likelihood this release's type."""
    return value if RELEASE >= (1, 10) else np.float64(value)
