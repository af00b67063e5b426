"""Predicts with boosted trees, wherever those were grown."""

from __future__ import annotations

from itertools import chain

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.layout import BINS
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import subnormals
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput

_SUM_TREES = Kernel.for_module(__file__, "sum_trees", variants=2)
# `PredictorNode` in sum_trees.cu.
_PREDICTOR_NODE = np.dtype(
    [("threshold", "f8")]
    + [(name, "i4") for name in ("feature", "left", "right", "missing_go_to_left")]
    + [("left_bitset", "i4"), ("known_bitset", "i4")]
)


class DeviceBooster:
    """A booster's trees on the device."""

    def __init__(self, device: Device, model: Booster, *, on_bins: bool = False) -> None:
        """With `on_bins`, its methods take binned rows in place of values."""
        fitted = _sklearn.fitted_state(model)
        self._device, self._on_bins, self._n_features = device, on_bins, fitted.n_features
        self.n_iterations, self._n_outputs = len(fitted.predictors), fitted.n_outputs
        if {len(each) for each in fitted.predictors} - {self._n_outputs}:
            raise RefusedInput(EDITED_MODEL)
        self._missing_bin = int(fitted.bin_mapper.missing_values_bin_idx_)
        baseline = np.broadcast_to(fitted.baseline, (1, self._n_outputs))
        self._baseline = device.upload(baseline.astype(np.float64))
        self._nodes = self._bitsets = self._roots = None
        self._splits_subnormals = False
        if self.n_iterations:
            packed, bitsets, roots = _pack_trees(fitted, on_bins=on_bins)
            self._nodes, self._roots = device.upload(packed.view(np.uint8)), device.upload(roots)
            self._bitsets = device.upload(bitsets) if len(bitsets) else None
            thresholds = abs(packed["threshold"][packed["left"] > 0])
            self._splits_subnormals = bool(
                thresholds[thresholds < subnormals.SMALLEST_NORMAL].any()
            )

    @classmethod
    def resident(cls, job: Job[Booster]) -> DeviceBooster:
        """Return the job's model, which stays on the device between calls."""
        _sklearn.register_trees()
        names, given = (_sklearn.PREDICTORS_ATTRIBUTE,), _sklearn.small_state(job.model)
        return job.resident("trees", lambda: cls(job.device, job.model), names, given=given)

    @property
    def nbytes(self) -> int:
        arrays = self._baseline, self._nodes, self._bitsets, self._roots
        return sum(each.nbytes for each in arrays if each is not None)

    def baseline_predictions(self, n_rows: int) -> DeviceArray:
        """Return the raw predictions before any tree."""
        raw_predictions = self._device.xp.empty((n_rows, self._n_outputs), np.float64)
        raw_predictions[...] = self._baseline
        return raw_predictions

    def raw_predictions(self, X: DeviceArray) -> DeviceArray:
        """Return raw_predictions[row][output], after all the trees."""
        if self._roots is None:
            raw_predictions, start = self.baseline_predictions(len(X)), None
        else:
            raw_predictions = self._device.xp.empty((len(X), self._n_outputs), np.float64)
            start = self._baseline
        self.add(X, raw_predictions, 0, self.n_iterations, start)
        return raw_predictions

    def add(
        self,
        X: DeviceArray,
        raw_predictions: DeviceArray,
        first: int,
        n_iterations: int,
        start: DeviceArray | None = None,
    ) -> None:
        """Add the trees of `n_iterations` iterations, from `first`, to `raw_predictions`.

        With `start`, which has one row, those begin anew from that.
        """
        if X.shape[1] != self._n_features and not self._on_bins:
            raise RefusedInput(EDITED_MODEL)
        if self._splits_subnormals and X.dtype == np.float32:
            raise RefusedInput(subnormals.SUBNORMAL_COLUMN)
        if self._roots is not None:
            self._device.launch(
                _SUM_TREES.variant(int(self._on_bins)),
                None if self._on_bins else X.dtype,
                len(X),
                *(X, *X.shape, self._nodes, self._bitsets, self._roots[first * self._n_outputs :]),
                *(n_iterations, self._n_outputs, self._missing_bin, start, raw_predictions),
            )


def _pack_trees(
    fitted: _sklearn.FittedState, *, on_bins: bool
) -> tuple[HostArray, HostArray, HostArray]:
    """Return all trees' nodes, their bitsets of categories, and the index of each root."""
    trees = list(chain.from_iterable(fitted.predictors))
    record = _sklearn.predictor_record()
    # NumPy takes far longer to join arrays of records than their bytes.
    joined = b"".join([tree.nodes.astype(record, copy=False).tobytes() for tree in trees])
    nodes = np.frombuffer(joined, record)
    sizes = np.array([len(tree.nodes) for tree in trees])
    roots = sizes.cumsum() - sizes
    packed = np.zeros(len(nodes), _PREDICTOR_NODE)
    packed["threshold"], packed["left_bitset"] = nodes["value"], -1

    at = np.flatnonzero(nodes["is_leaf"] == 0)
    splits, tree_indices = nodes.take(at), np.repeat(np.arange(len(trees)), sizes)[at]
    _check_range(sizes, 1, len(nodes) + 1)
    for side in ("left", "right"):  # children follow their parent, so no path has a cycle
        _check_range(splits[side], at - roots[tree_indices] + 1, sizes[tree_indices])
        packed[side][at] = roots[tree_indices] + splits[side]
    _check_range(splits["feature_idx"], 0, fitted.n_features)
    packed["feature"][at] = splits["feature_idx"]
    packed["threshold"][at] = splits["bin_threshold" if on_bins else "num_threshold"]
    packed["missing_go_to_left"][at] = splits["missing_go_to_left"]

    bitsets = np.empty((0, BINS // 32), np.uint32)
    if (by_category := splits["is_categorical"] > 0).any():
        at, splits, tree_indices = at[by_category], splits[by_category], tree_indices[by_category]
        own = [t.binned_left_cat_bitsets if on_bins else t.raw_left_cat_bitsets for t in trees]
        known, known_indices = fitted.bin_mapper.make_known_categories_bitsets()
        bitsets = np.concatenate([known, *own], dtype=np.uint32).reshape(-1, BINS // 32)
        counts = np.array([*map(len, own)])
        _check_range(splits["bitset_idx"], 0, counts[tree_indices])
        packed["left_bitset"][at] = (
            len(known) + (counts.cumsum() - counts)[tree_indices] + splits["bitset_idx"]
        )
        packed["known_bitset"][at] = known_indices[splits["feature_idx"]]
        _check_range(packed["known_bitset"][at], 0, len(bitsets))
    return packed, bitsets, roots.astype(np.int32)


def _check_range(values: HostArray, least: HostArray | int, end: HostArray | int) -> None:
    if not ((least <= values) & (values < end)).all():
        raise RefusedInput(EDITED_MODEL)
