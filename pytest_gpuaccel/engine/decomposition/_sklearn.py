"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.device.arrays import HostArray

if TYPE_CHECKING:
    from sklearn.decomposition import PCA


def set_pca_solver(model: PCA, solver: str) -> None:
    """Record which solver the fit used."""
    model._fit_svd_solver = solver


def infer_pca_dimension(variances: HostArray, n_samples: int) -> int:
    """Return Minka's maximum-likelihood number of components."""
    from sklearn.decomposition._pca import _infer_dimension

    return _infer_dimension(variances, n_samples)


def as_row_count(count: int) -> np.float64 | np.int64:
    """Give IncrementalPCA's `n_samples_seen_` this release's type."""
    return np.float64(count) if RELEASE >= (1, 8) else np.int64(count)


def draw_arpack_start(size: int, random_state: np.random.RandomState) -> HostArray:
    """Return ARPACK's initial vector, from the same draws as scikit-learn's."""
    from sklearn.utils._arpack import _init_arpack_v0

    return _init_arpack_v0(size, random_state)
