"""Finds each feature's bin thresholds, and maps rows to bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn, percentiles
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import BinMapper
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.layout import BINS, FEATURES_PER_GROUP
from pytest_gpuaccel.engine.primitives import subnormals
from pytest_gpuaccel.engine.primitives.blocks import row_blocks

_DISTINCT_VALUES = Kernel.for_module(__file__, "distinct_values")
_BIN_ROWS = Kernel.for_module(__file__, "bin_rows")


class _BinningShape(NamedTuple):
    n_rows: int
    n_features: int
    width: int
    n_training_rows: int


class RowSelection(NamedTuple):
    """The rows of `X` at `indices`, in that order, or else all of them."""

    X: DeviceArray
    indices: HostArray | None = None

    @property
    def size(self) -> int:
        return len(self.X if self.indices is None else self.indices)


def fit_mapper(
    device: Device, mapper: BinMapper, rows: RowSelection, weights: HostArray | None
) -> None:
    """Give one of scikit-learn's bin mappers the attributes that its own `fit` would."""
    n_features = rows.X.shape[1]
    categories = [each for each in mapper.known_categories or () if each is not None]
    sample, sample_weights = _sample(mapper, rows.size, weights)
    sample_rows = device.upload(sample if rows.indices is None else rows.indices[sample])
    device_weights = None if sample_weights is None else device.upload(sample_weights)
    thresholds = list(categories)
    numerical = rows.X[:, len(categories) :]
    for block in row_blocks(numerical.shape[1], 8 * len(sample), beside=rows.X.nbytes):
        columns = numerical[:, block][sample_rows].T.astype(np.float64, order="C")
        thresholds += _thresholds_of(device, columns, device_weights, int(mapper.n_bins) - 1)
    if rows.X.dtype == np.float32:
        is_tiny = [abs(each).max(initial=0) < subnormals.TINY for each in thresholds]
        subnormals.check_columns(device, rows.X, np.array(is_tiny))

    is_categorical = np.arange(n_features) < len(categories)
    mapper.is_categorical_ = is_categorical.astype(np.uint8)
    mapper.missing_values_bin_idx_ = mapper.n_bins - 1
    mapper.bin_thresholds_ = thresholds
    mapper.n_bins_non_missing_ = (~is_categorical + np.array([*map(len, thresholds)])).astype(
        np.uint32
    )


def _sample(
    mapper: BinMapper, n_rows: int, weights: HostArray | None
) -> tuple[HostArray, HostArray | None]:
    """Return the rows that set the thresholds, and their weights."""
    by_weight = _sklearn.BINS_BY_WEIGHT
    weights = weights if by_weight else None
    if n_rows > mapper.subsample:
        probabilities = None if weights is None else weights / weights.sum()
        generator = np.random.RandomState(mapper.random_state)
        return generator.choice(n_rows, mapper.subsample, replace=by_weight, p=probabilities), None
    if weights is None:
        return np.arange(n_rows), None
    return np.flatnonzero(weights), weights[weights != 0]


def _thresholds_of(
    device: Device, columns: DeviceArray, weights: DeviceArray | None, max_bins: int
) -> Iterator[HostArray]:
    xp, (n_segments, length) = device.xp, columns.shape
    if weights is not None:
        weights = weights[xp.argsort(columns, axis=1)]
    columns.sort(axis=1)
    sizes, distinct = xp.empty(n_segments, np.int64), xp.empty((n_segments, BINS), np.float64)
    device.launch(_DISTINCT_VALUES, None, n_segments, columns, n_segments, length, sizes, distinct)

    method = percentiles.Method.MIDPOINT
    if _sklearn.BINS_BY_WEIGHT:
        method = percentiles.Method.AVERAGED
    percents = np.linspace(0, 100, max_bins + 1)[1:-1]
    bounds = np.arange(n_segments) * length, device.download(sizes)
    cuts = percentiles.of_segments(device, columns, weights, *bounds, percents, method)
    for values, own_cuts in zip(device.download(distinct), cuts, strict=True):
        if np.isnan(values[max_bins]):
            yield _sklearn.midpoint_thresholds(values, max_bins)
        else:
            yield _sklearn.percentile_thresholds(own_cuts)


def bin_rows(
    device: Device, mapper: BinMapper, parts: Sequence[RowSelection], n_training_rows: int
) -> tuple[DeviceArray, HostArray]:
    """Return all the parts' bins, in padded rows, and which features a training row lacks."""
    n_features = len(mapper.bin_thresholds_)
    table = np.zeros((n_features, BINS))
    for padded, own in zip(table, mapper.bin_thresholds_, strict=True):
        padded[: len(own)] = own
    counts = np.array([*map(len, mapper.bin_thresholds_)], np.int32)
    thresholds, n_thresholds = device.upload(table), device.upload(counts)
    missing_bin = int(mapper.missing_values_bin_idx_)
    width = -(-n_features // FEATURES_PER_GROUP) * FEATURES_PER_GROUP
    binned = device.xp.empty((sum(part.size for part in parts), width), np.uint8)
    has_missing = device.xp.zeros(n_features, np.int32)
    done = 0
    for part in parts:
        indices = None if part.indices is None else device.upload(part.indices)
        shape = _BinningShape(
            n_rows=part.size,
            n_features=n_features,
            width=width,
            n_training_rows=n_training_rows - done,
        )
        device.launch(
            _BIN_ROWS,
            part.X.dtype,
            part.size * width,
            *(shape, part.X, indices, thresholds, n_thresholds, missing_bin),
            *(binned[done:], has_missing),
        )
        done += part.size
    return binned, device.download(has_missing)
