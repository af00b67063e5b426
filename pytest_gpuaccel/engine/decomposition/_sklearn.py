"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.decomposition import NMF, PCA, KernelPCA

KERNEL_CENTERER = "_centerer"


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


def set_kernel_means(model: KernelPCA, means: HostArray) -> None:
    """Give the model the fitted centerer of a kernel whose columns have these means."""
    from sklearn.preprocessing import KernelCenterer

    centerer = KernelCenterer().set_output(transform="default")
    centerer.n_features_in_ = len(means)
    centerer.K_fit_rows_, centerer.K_fit_all_ = means, means.sum() / len(means)
    model._centerer = centerer


def kernel_means(model: KernelPCA) -> tuple[HostArray, float]:
    """Return the means of the fitted kernel's columns, and of all its values."""
    return model._centerer.K_fit_rows_, model._centerer.K_fit_all_


def as_psd_eigenvalues(eigenvalues: HostArray) -> HostArray:
    """Zero those that are only rounding. Hand the call back if one is clearly negative."""
    from sklearn.utils.validation import _check_psd_eigenvalues

    try:
        return _check_psd_eigenvalues(eigenvalues, enable_warnings=False)
    except ValueError as error:
        raise RefusedInput from error


def check_nmf_parameters(model: NMF, n_components: int, n_features: int) -> None:
    """Give scikit-learn's warning of a poor start, and set what it derives from the parameters."""
    model._check_params(np.empty((0, n_features)))
    model._n_components = n_components


def as_reconstruction_error(
    value: float, beta: float, dtype: np.dtype[np.generic], *, is_sparse: bool
) -> np.generic:
    """Give it scikit-learn's type, which depends on the loss, the input and NumPy's release."""
    one = np.ones((1, 1), dtype)
    X = sparse.csr_array(4 * one) if is_sparse else 4 * one
    return reconstruction_error(X, one, one, beta).dtype.type(value)


def reconstruction_error(X: object, W: HostArray, H: HostArray, beta: float) -> np.floating[Any]:
    """Return scikit-learn's root of twice the beta divergence."""
    from sklearn.decomposition._nmf import _beta_divergence

    return _beta_divergence(X, W, H, beta, square_root=True)
