"""The randomised SVD of Halko, Martinsson and Tropp (2011), from scikit-learn's random draws.

With A the taller of X and its transpose, and Omega a Gaussian matrix:

    Q = an orthonormal basis of (A A^T)^n_iter A Omega
    B = Q^T A = U_B S V^T,  so that A is about (Q U_B) S V^T
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.streamed import Rows

# As in scikit-learn, for the estimators that have no parameter for it.
OVERSAMPLES = 10


def randomized_svd(
    device: Device,
    X: Rows,
    n_components: int,
    n_oversamples: int,
    n_iter: int | str,
    generator: np.random.RandomState,
    transpose: bool | None = None,
) -> tuple[DeviceArray, HostArray, DeviceArray]:
    """Return the left singular vectors as columns, the values, and the right vectors as rows.

    QR stands in for every `power_iteration_normalizer`, since all keep the same subspace.
    `transpose` says which of the two is A, whatever their shapes. `n_iter` can be "auto".
    """
    if isinstance(n_iter, str):
        n_iter = 7 if n_components < 0.1 * min(X.shape) else 4
    is_wide = X.shape[0] < X.shape[1] if transpose is None else transpose
    A, A_transposed = (X.T, X) if is_wide else (X, X.T)
    omega = generator.normal(size=(A.shape[1], n_components + n_oversamples)).astype(X.dtype)
    Q = device.linalg.qr(A @ device.upload(omega))[0]
    for _ in range(n_iter):
        Q = device.linalg.qr(A @ device.linalg.qr(A_transposed @ Q)[0])[0]
    B = Q.T @ A if is_cupy_array(A) else (A_transposed @ Q).T
    U_of_B, values, Vt = device.linalg.svd(B, full_matrices=False)
    U, Vt = Q @ U_of_B[:, :n_components], Vt[:n_components]
    left, right = (Vt.T, U.T) if is_wide else (U, Vt)
    return left, device.download(values[:n_components]).astype(np.float64), right
