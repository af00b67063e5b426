"""NMF's first factors, from scikit-learn's draws."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.decomposition.nmf.problem import Factors
from pytest_gpuaccel.engine.decomposition.randomized import OVERSAMPLES, randomized_svd
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.mersenne_twister import standard_normal
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.decomposition import NMF

# As in scikit-learn, where NNDSVD's entries under this count as zero.
_LEAST_ENTRY = 1e-6


def drawn_factors(job: Job[NMF], X: Matrix, mean: float) -> Factors:
    """Return the factors for any `init` but "custom", given the mean of all of `X`."""
    model, device = job.model, job.device
    count = X.shape[1] if model.n_components in (None, "auto") else int(model.n_components)
    init = model.init or ("nndsvda" if count <= min(X.shape) else "random")
    if init == "random":
        generator, scale = job.generator(), math.sqrt(mean / count)
        H, W = (
            abs(standard_normal(device, generator, count * side).astype(X.dtype)) * scale
            for side in X.shape[::-1]
        )
        return Factors(W.reshape(-1, count), device.xp.ascontiguousarray(H.reshape(count, -1).T))
    if count > min(X.shape):
        raise RefusedInput
    W, Ht = _nndsvd(device, X, count, job.generator())
    if init == "nndsvda":
        W, Ht = (device.xp.where(each == 0, X.dtype.type(mean), each) for each in (W, Ht))
    elif init == "nndsvdar":
        generator = job.generator()  # a seed starts again here
        W = _zeros_drawn(device, W, mean, generator)
        Ht = _zeros_drawn(device, Ht.T, mean, generator).T
    return Factors(*(device.xp.ascontiguousarray(each, X.dtype) for each in (W, Ht)))


def given_factors(job: Job[NMF], X: Matrix, W: UserInput, H: UserInput) -> Factors:
    """Return the user's own."""
    Ht = given_components(job, H, X.shape[1], X.dtype)
    first = job.put(_checked(W, (len(X), Ht.shape[1]), X.dtype), None)
    _check_values(first)
    return Factors(first, Ht)


def given_components(
    job: Job[NMF], H: UserInput, n_columns: int, dtype: np.dtype[np.generic]
) -> DeviceArray:
    """Check and upload `H`, and return its transpose."""
    wanted = job.model.n_components
    count = len(np.atleast_1d(np.asarray(H))) if wanted == "auto" else wanted or n_columns
    Ht = job.device.xp.ascontiguousarray(job.put(_checked(H, (count, n_columns), dtype), None).T)
    _check_values(Ht)
    return Ht


def _checked(factor: UserInput, shape: tuple[int, int], dtype: np.dtype[np.generic]) -> HostArray:
    if not isinstance(factor, np.ndarray) or (factor.shape, factor.dtype) != (shape, dtype):
        raise RefusedInput
    return check_array(factor, ensure_all_finite=False)


def _check_values(factor: DeviceArray) -> None:
    if not (float(factor.min()) >= 0 and 0 < float(factor.max()) < math.inf):
        raise RefusedInput


def _nndsvd(device: Device, X: Matrix, count: int, generator: np.random.RandomState) -> Factors:
    """Keep the larger of each singular pair's two signs (Boutsidis and Gallopoulos, 2008)."""
    xp = device.xp
    left, values, right = randomized_svd(device, X, count, OVERSAMPLES, "auto", generator)
    pair = left, right.T
    for vectors in pair:  # the first has one sign, but for rounding
        vectors[:, 0] = abs(vectors[:, 0])
    # By sign, then side, then component.
    norms = np.sqrt(
        [[_squares(device, xp.maximum(each * sign, 0)) for each in pair] for sign in (1, -1)]
    )
    is_positive = norms[0].prod(axis=0) > norms[1].prod(axis=0)
    chosen = np.where(is_positive, norms[0], norms[1])
    lengths = np.sqrt(values * chosen.prod(axis=0)) * np.where(is_positive, 1, -1)
    scales = lengths / np.where(chosen, chosen, 1)
    W, Ht = (
        each * device.upload(scale.astype(each.dtype))
        for each, scale in zip(pair, scales, strict=True)
    )
    return Factors(*(xp.where(each < _LEAST_ENTRY, each.dtype.type(0), each) for each in (W, Ht)))


def _squares(device: Device, vectors: DeviceArray) -> HostArray:
    return columns.moments(device, device.xp.ascontiguousarray(vectors)).squares


def _zeros_drawn(
    device: Device, factor: DeviceArray, mean: float, generator: np.random.RandomState
) -> DeviceArray:
    """Return it with small random values for its zeros, row by row."""
    entries = device.xp.ascontiguousarray(factor).ravel()
    if len(places := device.xp.flatnonzero(entries == 0)):
        draws = abs(standard_normal(device, generator, len(places))) * (mean / 100)
        entries[places] = draws.astype(entries.dtype)
    return entries.reshape(factor.shape)
