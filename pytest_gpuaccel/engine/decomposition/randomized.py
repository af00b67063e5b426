"""Halko's randomised SVD, from the draws that scikit-learn makes."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix


def randomized_svd(
    device: Device,
    X: Matrix,
    wanted: int,
    spare: int,
    rounds: int,
    generator: np.random.RandomState,
) -> tuple[DeviceArray, HostArray, DeviceArray]:
    """Left vectors as columns, values, and right vectors as rows.

    QR stands in for every normaliser, since all keep the same subspace.
    """
    wide = X.shape[0] < X.shape[1]
    tall, flat = (X.T, X) if wide else (X, X.T)
    probes = generator.normal(size=(tall.shape[1], wanted + spare)).astype(X.dtype)
    basis = device.linalg.qr(tall @ device.upload(probes))[0]
    for _ in range(rounds):
        basis = device.linalg.qr(tall @ device.linalg.qr(flat @ basis)[0])[0]
    reduced = (flat @ basis).T if isinstance(X, CsrMatrix) else basis.T @ tall
    rotation, values, short_side = device.linalg.svd(reduced, full_matrices=False)
    long_side, short_side = basis @ rotation[:, :wanted], short_side[:wanted]
    left, right = (short_side.T, long_side.T) if wide else (long_side, short_side)
    return left, device.download(values[:wanted]).astype(np.float64), right
