"""Finding each feature's bins, and putting rows into them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn, percentiles
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.layout import BINS, GROUP
from pytest_gpuaccel.engine.primitives import subnormals
from pytest_gpuaccel.engine.primitives.blocks import row_blocks

_DISTINCT_VALUES = Kernel.for_module(__file__, "distinct_values")
_BIN_ROWS = Kernel.for_module(__file__, "bin_rows")


class Rows(NamedTuple):
    """Those of `X` that are `chosen`, in that order; or all."""

    X: DeviceArray
    chosen: HostArray | None = None

    @property
    def size(self) -> int:
        return len(self.X if self.chosen is None else self.chosen)


def fit_mapper(device: Device, mapper: Any, rows: Rows, weights: HostArray | None) -> None:
    """Give one of scikit-learn's bin mappers what its own `fit` would."""
    features = rows.X.shape[1]
    categories = [each for each in mapper.known_categories or () if each is not None]
    sample, weights = _sample(mapper, rows.size, weights)
    sample = device.upload(sample if rows.chosen is None else rows.chosen[sample])
    weights = None if weights is None else device.upload(weights)
    edges = list(categories)
    numbers = rows.X[:, len(categories) :]
    for block in row_blocks(numbers.shape[1], 8 * len(sample), beside=rows.X.nbytes):
        columns = numbers[:, block][sample].T.astype(np.float64, order="C")
        edges += _edges_of(device, columns, weights, int(mapper.n_bins) - 1)
    if rows.X.dtype == np.float32:
        is_tiny = [abs(each).max(initial=0) < subnormals.TINY for each in edges]
        subnormals.check_columns(device, rows.X, np.array(is_tiny))

    is_categorical = np.arange(features) < len(categories)
    mapper.is_categorical_ = is_categorical.astype(np.uint8)
    mapper.missing_values_bin_idx_ = mapper.n_bins - 1
    mapper.bin_thresholds_ = edges
    mapper.n_bins_non_missing_ = (~is_categorical + np.array([*map(len, edges)])).astype(np.uint32)


def _sample(mapper: Any, rows: int, weights: HostArray | None) -> tuple[HostArray, Any]:
    """The rows that set the edges, and their weights."""
    by_weight = _sklearn.BOOSTER_BINS_BY_WEIGHT
    weights = weights if by_weight else None
    if rows > mapper.subsample:
        odds = None if weights is None else weights / weights.sum()
        generator = np.random.RandomState(mapper.random_state)
        return generator.choice(rows, mapper.subsample, replace=by_weight, p=odds), None
    if weights is None:
        return np.arange(rows), None
    return np.flatnonzero(weights), weights[weights != 0]


def _edges_of(
    device: Device, columns: DeviceArray, weights: DeviceArray, max_bins: int
) -> Iterator[HostArray]:
    xp, (runs, length) = device.xp, columns.shape
    if weights is not None:
        weights = weights[xp.argsort(columns, axis=1)]
    columns.sort(axis=1)
    sizes, distinct = xp.empty(runs, np.int64), xp.empty((runs, BINS), np.float64)
    device.launch(_DISTINCT_VALUES, None, runs, columns, runs, length, sizes, distinct)

    method = percentiles.Method.MIDPOINT
    if _sklearn.BOOSTER_BINS_BY_WEIGHT:
        method = percentiles.Method.AVERAGED
    percents = np.linspace(0, 100, max_bins + 1)[1:-1]
    bounds = np.arange(runs) * length, device.download(sizes)
    cuts = percentiles.of_runs(device, columns, weights, *bounds, percents, method)
    for values, own_cuts in zip(device.download(distinct), cuts, strict=True):
        if np.isnan(values[max_bins]):
            yield _sklearn.edges_between(values, max_bins)
        else:
            yield _sklearn.edges_at(own_cuts)


def bin_rows(
    device: Device, mapper: Any, parts: Sequence[Rows], training_rows: int
) -> tuple[DeviceArray, HostArray]:
    """All the parts' bins, in padded rows; and which features are missing in a training row."""
    features = len(mapper.bin_thresholds_)
    table = np.zeros((features, BINS))
    for padded, own in zip(table, mapper.bin_thresholds_, strict=True):
        padded[: len(own)] = own
    counts = np.array([*map(len, mapper.bin_thresholds_)], np.int32)
    edges = device.upload(table), device.upload(counts), int(mapper.missing_values_bin_idx_)
    width = -(-features // GROUP) * GROUP
    binned = device.xp.empty((sum(part.size for part in parts), width), np.uint8)
    has_missing = device.xp.zeros(features, np.int32)
    done = 0
    for part in parts:
        chosen = None if part.chosen is None else device.upload(part.chosen)
        device.launch(
            _BIN_ROWS,
            part.X.dtype,
            part.size * width,
            *(part.X, features, chosen, part.size, training_rows - done),
            *(*edges, width, binned[done:], has_missing),
        )
        done += part.size
    return binned, device.download(has_missing)
