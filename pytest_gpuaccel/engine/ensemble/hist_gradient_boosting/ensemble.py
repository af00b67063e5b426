"""Predicting with boosted trees, wherever those were grown."""

from __future__ import annotations

from enum import IntEnum
from itertools import chain
from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.layout import BINS
from pytest_gpuaccel.engine.primitives import subnormals
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput

_SUM_TREES = Kernel.for_module(__file__, "sum_trees", variants=2)
_LINK_SCORES = Kernel.for_module(__file__, "link_scores")
_FORK = np.dtype(
    [("threshold", "f8")]
    + [
        (name, "i4")
        for name in ("feature", "left", "right", "missing_left", "left_set", "known_set")
    ]
)


class Link(IntEnum):
    IDENTITY = 0
    EXPONENTIAL = 1
    CHANCES = 2
    # The number of the likeliest class.
    WINNER = 3


class Ensemble:
    """Trees on the device. Nothing keeps them there between calls, so an edit always shows."""

    def __init__(self, device: Device, model: Any, *, on_bins: bool = False) -> None:
        fitted = _sklearn.boosted(model)
        self._device, self._on_bins, self._features = device, on_bins, fitted.features
        self.iterations, self._outputs = len(fitted.predictors), int(model.n_trees_per_iteration_)
        if {len(each) for each in fitted.predictors} - {self._outputs}:
            raise RefusedInput(EDITED_MODEL)
        self._missing_bin = int(fitted.bin_mapper.missing_values_bin_idx_)
        baseline = np.broadcast_to(fitted.baseline, (1, self._outputs))
        self._baseline = device.upload(baseline.astype(np.float64))
        self._forks = self._sets = self._roots = None
        self._splits_subnormals = False
        if self.iterations:
            forks, sets, roots = _packed(fitted, on_bins=on_bins)
            self._forks, self._roots = device.upload(forks.view(np.uint8)), device.upload(roots)
            self._sets = device.upload(sets) if len(sets) else None
            cuts = abs(forks["threshold"][forks["left"] > 0])
            self._splits_subnormals = bool(cuts[cuts < subnormals.SMALLEST_NORMAL].any())

    def first_scores(self, rows: int) -> DeviceArray:
        scores = self._device.xp.empty((rows, self._outputs), np.float64)
        scores[...] = self._baseline
        return scores

    def scores(self, X: DeviceArray) -> DeviceArray:
        scores = self.first_scores(len(X))
        self.add(X, scores, 0, self.iterations)
        return scores

    def add(self, X: DeviceArray, scores: DeviceArray, first: int, iterations: int) -> None:
        if X.shape[1] != self._features and not self._on_bins:
            raise RefusedInput(EDITED_MODEL)
        if self._splits_subnormals and X.dtype == np.float32:
            raise RefusedInput(subnormals.SUBNORMAL_COLUMN)
        if self._roots is not None:
            self._device.launch(
                _SUM_TREES.variant(int(self._on_bins)),
                None if self._on_bins else X.dtype,
                len(X),
                *(X, *X.shape, self._forks, self._sets, self._roots[first * self._outputs :]),
                *(iterations, self._outputs, self._missing_bin, scores),
            )


def linked(device: Device, scores: DeviceArray, link: Link) -> DeviceArray:
    """A new array, flat where each row has one result."""
    rows, outputs = scores.shape
    width = {Link.WINNER: 1, Link.CHANCES: max(outputs, 2)}.get(link, outputs)
    dtype = np.int32 if link == Link.WINNER else np.float64
    results = device.xp.empty((rows, width) if width > 1 else rows, dtype)
    device.launch(_LINK_SCORES, None, rows, scores, rows, outputs, int(link), results)
    return results


def _packed(fitted: _sklearn.Boosted, *, on_bins: bool) -> tuple[HostArray, HostArray, HostArray]:
    """All trees' forks and their sets of categories, and each tree's root."""
    trees, record = (
        list(chain.from_iterable(fitted.predictors)),
        _sklearn.predictor_record(),
    )
    # NumPy takes far longer to join arrays of records than their bytes.
    joined = b"".join([tree.nodes.astype(record, copy=False).tobytes() for tree in trees])
    nodes = np.frombuffer(joined, record)
    sizes = np.array([len(tree.nodes) for tree in trees])
    roots = sizes.cumsum() - sizes
    forks = np.zeros(len(nodes), _FORK)
    forks["threshold"], forks["left_set"] = nodes["value"], -1

    at = np.flatnonzero(nodes["is_leaf"] == 0)
    splits, owners = nodes.take(at), np.repeat(np.arange(len(trees)), sizes)[at]
    _check_range(sizes, 1, len(nodes) + 1)
    for side in ("left", "right"):  # children follow their parent, so no walk goes round
        _check_range(splits[side], at - roots[owners] + 1, sizes[owners])
        forks[side][at] = roots[owners] + splits[side]
    _check_range(splits["feature_idx"], 0, fitted.features)
    forks["feature"][at] = splits["feature_idx"]
    forks["threshold"][at] = splits["bin_threshold" if on_bins else "num_threshold"]
    forks["missing_left"][at] = splits["missing_go_to_left"]

    sets = np.empty((0, BINS // 32), np.uint32)
    if (by_category := splits["is_categorical"] > 0).any():
        at, splits, owners = at[by_category], splits[by_category], owners[by_category]
        own = [t.binned_left_cat_bitsets if on_bins else t.raw_left_cat_bitsets for t in trees]
        known, places = fitted.bin_mapper.make_known_categories_bitsets()
        sets = np.concatenate([known, *own], dtype=np.uint32).reshape(-1, BINS // 32)
        counts = np.array([*map(len, own)])
        _check_range(splits["bitset_idx"], 0, counts[owners])
        forks["left_set"][at] = (
            len(known) + (counts.cumsum() - counts)[owners] + splits["bitset_idx"]
        )
        forks["known_set"][at] = places[splits["feature_idx"]]
        _check_range(forks["known_set"][at], 0, len(sets))
    return forks, sets, roots.astype(np.int32)


def _check_range(values: HostArray, least: Any, end: Any) -> None:
    if not ((least <= values) & (values < end)).all():
        raise RefusedInput(EDITED_MODEL)
