"""Grows an isolation forest's trees, each on its own subsample of rows and features."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import IsolationForest

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.isolation_forest import _sklearn
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput

# The device memory for the subsamples of the trees that grow together.
SUBSAMPLE_BYTES = 1 << 29
# Stacked subsamples need a count for each tree and each row of any tree, which is quadratic.
_MAX_BATCH_TREES = 256
_GATHER_SUBSAMPLES = Kernel.for_module(__file__, "gather_subsamples")


class _SubsampleShape(NamedTuple):
    n_features: int
    n_trees: int
    rows_per_tree: int
    features_per_tree: int


class _DrawnRows:
    """A `RowSampler` for draws that are made already. A tree's seed is its index among them."""

    def __init__(self, device: Device, drawn: HostArray, n_rows: int) -> None:
        self._device, self._drawn, self._n_rows = device, drawn, n_rows
        self.n_draws = drawn.shape[1]
        self.max_repeats = float(self.n_draws)

    def counts(self, seeds: Sequence[int]) -> DeviceArray:
        xp, starts = self._device.xp, self._n_rows * np.arange(len(seeds))[:, None]
        counts = xp.zeros(len(seeds) * self._n_rows, np.int32)
        add: Any = xp.add
        add.at(counts, self._device.upload((self._drawn[list(seeds)] + starts).ravel()), 1)
        return counts.reshape(len(seeds), self._n_rows)


def add_trees(
    device: Device,
    forest: IsolationForest,
    X: Matrix,
    has_missing: bool,
    targets: HostArray,
    weights: HostArray | None,
) -> None:
    """Grow the trees whose seeds scikit-learn's fit has drawn, and add them to the forest."""
    n_draws, width = _sklearn.subsample_shape(forest)
    if not n_draws:
        raise RefusedInput
    (trees, seeds), subsamples = (
        _sklearn.make_trees(forest),
        _sklearn.draw_subsamples(forest, X.shape),
    )
    weights = None if _sklearn.draws_by_weight(forest) else weights
    takes_all_features = width == X.shape[1]
    batch_size = min(len(trees), _MAX_BATCH_TREES)
    # A copy of the subsamples spares each tree a pass over all the rows.
    is_stacked = not takes_all_features or (
        not isinstance(X, CsrMatrix) and batch_size * n_draws < len(X)
    )
    bytes_per_tree = n_draws * (8 + 4 * width * is_stacked)
    batch_size = min(batch_size, max(SUBSAMPLE_BYTES // bytes_per_tree, 1))
    drawn_features: list[HostArray] = []
    for first in range(0, len(trees), batch_size):
        batch = slice(first, first + batch_size)
        features, drawn_rows = zip(*islice(subsamples, batch_size), strict=True)
        drawn_features += features
        rows, own_X, own_targets, own_weights = np.array(drawn_rows, np.int64), X, targets, weights
        if weights is not None and not weights[rows].any(axis=1).all():
            raise RefusedInput
        if is_stacked:
            columns = [np.arange(width)] * len(rows) if takes_all_features else features
            own_X = _stacked(device, X, rows, np.array(columns, np.int64))
            own_weights = None if weights is None else weights[rows.ravel()]
            own_targets, rows = targets[rows.ravel()], _places_in_stack(rows, len(X))
        sampling = tree.Sampling(own_weights, _DrawnRows(device, rows, len(own_X)))
        own_seeds = [tree.Seeds(index, seed) for index, seed in enumerate(seeds[batch])]
        tree.fit_trees(
            device, trees[batch], own_X, has_missing, own_targets[:, None], sampling, own_seeds
        )
    forest.estimators_ = [*forest.estimators_, *trees]
    forest.estimators_features_ = [*forest.estimators_features_, *drawn_features]


def _stacked(device: Device, X: Matrix, rows: HostArray, features: HostArray) -> DeviceArray:
    n_trees, width = features.shape
    shape = _SubsampleShape(X.shape[1], n_trees, rows.shape[1], width)
    stacked = device.xp.empty((rows.size, width), np.float32)
    arguments = shape, *csr_arrays(X), device.upload(rows), device.upload(features), stacked
    device.launch(_GATHER_SUBSAMPLES, None, stacked.size, *arguments)
    return stacked


def _places_in_stack(rows: HostArray, n_rows: int) -> HostArray:
    """Return where each draw is in the stack. A tree's repeated draws of a row share one place."""
    keys = rows + n_rows * np.arange(len(rows))[:, None]
    _, firsts, indices = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return firsts[indices].reshape(rows.shape)
