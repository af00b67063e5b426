"""Converts the nodes that the device grew to scikit-learn's `TreePredictor`."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import BinMapper, TreePredictor
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.layout import BINS

# A record's fields that hold only for a node that is split, and a node's names for them.
_SPLIT_FIELDS = {
    "feature_idx": "feature",
    "bin_threshold": "bin",
    "missing_go_to_left": "missing_go_to_left",
    "is_categorical": "is_categorical",
}


class PredictorBuilder:
    """Converts the trees of one fit."""

    def __init__(self, mapper: BinMapper, learning_rate: float) -> None:
        self._learning_rate, self._record = learning_rate, _sklearn.predictor_record()
        self._has_one_category = (mapper.is_categorical_ > 0) & (mapper.n_bins_non_missing_ == 1)
        is_category = np.arange(BINS) != mapper.missing_values_bin_idx_
        self._category_bits = np.packbits(is_category, bitorder="little").view(np.uint32)
        # A split after a feature's last bin separates its missing values from all others.
        self._thresholds = np.full((len(mapper.bin_thresholds_), BINS), np.inf)
        for padded, own, bins, is_categorical in zip(
            self._thresholds,
            mapper.bin_thresholds_,
            mapper.n_bins_non_missing_.tolist(),
            mapper.is_categorical_,
            strict=True,
        ):
            padded[: max(bins - 1, 0)] = 0 if is_categorical else own

    def build(self, nodes: HostArray, leaf_values: HostArray | None) -> TreePredictor:
        """Return the predictor of a tree. `leaf_values`, if given, replace its leaves' own."""
        order = _depth_first(nodes)
        new_indices = np.empty_like(order)
        new_indices[order] = np.arange(len(order))
        values = (nodes["value"] if leaf_values is None else leaf_values)[order]
        nodes = nodes.take(order)
        is_split = nodes["left"] > 0

        records = np.zeros(len(nodes), self._record)
        values = np.where(is_split, nodes["value"], values * self._learning_rate)
        records["value"] = values
        records["count"], records["depth"] = nodes["n_rows"], nodes["depth"]
        records["gain"], records["is_leaf"] = nodes["gain"], ~is_split
        left = nodes["left"]
        children = new_indices[left], new_indices[left + is_split]
        records["left"], records["right"] = children
        for name, own in _SPLIT_FIELDS.items():
            records[name] = nodes[own] * is_split
        thresholds = self._thresholds[records["feature_idx"], records["bin_threshold"]]
        records["num_threshold"] = np.where(is_split, thresholds, 0)

        bitsets = np.zeros((np.count_nonzero(records["is_categorical"]), BINS // 32), np.uint32)
        if len(bitsets):
            kept = np.flatnonzero(self._keeps_bitset(nodes))
            bitsets[: len(kept)] = nodes["categories"][kept]
            records["bitset_idx"][kept] = np.arange(len(kept))
        # A category's code is its bin, so only the missing values' bit tells the two apart.
        return _sklearn.new_predictor(records, bitsets, bitsets & self._category_bits)

    def as_predicted(self, nodes: HostArray) -> HostArray | None:
        """Return the nodes as their predictor follows them, or None if that is as they were grown.

        scikit-learn keeps no bitset for a feature of one category, and reads the tree's first
        instead.
        """
        if not self._has_one_category.any():
            return None
        changed, kept = nodes.copy(), self._keeps_bitset(nodes)
        order = _depth_first(nodes)
        first = order[kept[order]][:1]
        changed["categories"][~kept] = nodes["categories"][first] if len(first) else 0
        return changed

    def _keeps_bitset(self, nodes: HostArray) -> HostArray:
        is_by_category = (nodes["left"] > 0) & (nodes["is_categorical"] > 0)
        return is_by_category & ~self._has_one_category[nodes["feature"]]


def _depth_first(nodes: HostArray) -> HostArray:
    """Return the depth-first order, given that a node's rows start where its left child's do."""
    return np.lexsort((nodes["depth"], nodes["start"]))
