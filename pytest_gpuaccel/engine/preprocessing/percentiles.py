"""Percentiles of columns, rounded as NumPy rounds them, and the subsamples that they come from.

A value that equals a bin's edge must fall on the same side as in scikit-learn. So the GPU sorts and
picks the two values around each percentile, and the host interpolates between them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import resample

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.primitives import sorting
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.streamed import Streamed, blocks_of
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.preprocessing import KBinsDiscretizer, QuantileTransformer


_WEIGHTED_PERCENTILES = Kernel.for_module(__file__, "weighted_percentiles")
# What sorting takes for each value, with its row and its weight.
_SORT_BYTES = 56


def subsample(
    job: Job[KBinsDiscretizer | QuantileTransformer],
    X: DeviceArray | Streamed,
    weights: HostArray | None,
    *,
    replace: bool,
) -> tuple[DeviceArray, HostArray | None]:
    """Return the rows that the model's `subsample` asks for, and the weights that are left."""
    size = job.model.subsample
    if isinstance(X, Streamed):
        for _ in blocks_of(X):  # which checks the values
            pass
    if size is None or size >= len(X):
        return X[:], weights
    if weights is not None and not replace:
        raise RefusedInput
    by_weight = {} if weights is None else {"sample_weight": weights}
    rows = resample(
        np.arange(len(X)),
        replace=replace,
        n_samples=size,
        random_state=job.generator(),
        **by_weight,
    )
    return X[rows] if isinstance(X, Streamed) else X[job.put(rows, np.int64)], None


def of_columns(
    job: Job[BaseEstimator], X: DeviceArray, counts: HostArray, levels: HostArray, method: str
) -> HostArray:
    """As `np.nanpercentile` down the rows. `counts` has each column's number of other values."""
    found = []
    for own, block in sorting.sorted_blocks(job.device, X, X.dtype):
        starts, no_zeros = np.arange(len(block)) * len(X), np.zeros(len(block), int)
        found.append(
            of_sorted(job, block.reshape(-1), starts, no_zeros, counts[own], levels, method)
        )
    return np.hstack(found)


def of_sorted(
    job: Job[BaseEstimator],
    values: DeviceArray,
    starts: HostArray,
    zeros: HostArray,
    counts: HostArray,
    levels: HostArray,
    method: str,
) -> HostArray:
    """As `of_columns`, for columns of some `zeros` and then the ascending values from `starts`."""
    last = np.maximum(counts, 1) - 1
    positions = _positions(last + 1, levels[:, None], method).clip(0, last)
    lower = positions.astype(np.int64)
    stored = np.stack([lower, np.minimum(lower + 1, last)]) - zeros
    places = job.put((starts + stored).clip(0, max(len(values) - 1, 0)), np.int64)
    picked = job.device.download(values[places]) if len(values) else np.zeros(places.shape)
    low, high = np.where(stored < 0, 0, picked).astype(values.dtype)
    fraction, step = positions - lower, high - low
    found = np.where(fraction < 0.5, low + step * fraction, high - step * (1 - fraction))
    return np.where(counts > 0, found, np.nan)


def weighted(
    job: Job[BaseEstimator], X: DeviceArray, weights: HostArray, levels: HostArray, *, average: bool
) -> HostArray:
    """As `of_columns`, by the weighted inverted CDF."""
    if weights.min() < 0 or not weights.any():
        raise RefusedInput
    if average and _sklearn.WEIGHTED_AVERAGE_IS_OF_BOTH_ENDS:
        upwards = weighted(job, X, weights, levels, average=False)
        return (upwards - weighted(job, -X, weights, 100 - levels, average=False)) / 2
    xp, dtype = job.device.xp, X.dtype if _sklearn.WEIGHTS_ADD_IN_INPUT_DTYPE else np.dtype(float)
    on_device, shares = job.put(weights, dtype), job.put(levels.astype(dtype) / 100, dtype)
    found, epsilon = xp.empty((X.shape[1], len(levels)), dtype), float(np.finfo(dtype).eps)
    for own in row_blocks(X.shape[1], _SORT_BYTES * len(X)):
        block = X[:, own].T.astype(dtype, order="C")
        order = xp.argsort(block, axis=1)
        values = block.reshape(-1)[order + xp.arange(len(block))[:, None] * len(X)]
        in_order = on_device[order] * (values == values)
        arguments = values, in_order, len(X), shares, len(levels), int(average), epsilon, found[own]
        job.device.launch(_WEIGHTED_PERCENTILES, dtype, len(block) * BLOCK_THREADS, *arguments)
    return job.device.download(found).T


def _positions(counts: HostArray, levels: HostArray, method: Any) -> HostArray:
    """Return each percentile's rank among so many values. It has a fraction between two."""
    if method == "linear":
        return (counts - 1) * (levels / 100)
    if method in ("averaged_inverted_cdf", "inverted_cdf"):
        ranks = counts * (levels / 100) - 1
        return np.ceil(ranks) + (method != "inverted_cdf") * (ranks == np.floor(ranks)) / 2
    # The percentiles of the ranks themselves, for the rarer methods.
    ranks = {n: np.percentile(np.arange(float(n)), levels, method=method) for n in set(counts)}
    return np.hstack([ranks[n] for n in counts])
