"""Grows one tree, best leaf first.

A step splits one leaf in three launches: partition its rows, build histograms, and search for
splits. The device itself chooses the next leaf. So the host queues steps without waiting, and those
that come after the tree is complete do nothing.
"""

from __future__ import annotations

from itertools import chain

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel, KernelArgument
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn, layout
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster, FitSetup

_INIT_ROOT = Kernel.for_module(__file__, "init_root")
_PARTITION_ROWS = Kernel.for_module(__file__, "partition_rows")
_BUILD_HISTOGRAMS = Kernel.for_module(__file__, "build_histograms")
_ALLOW_FEATURES = Kernel.for_module(__file__, "allow_features", variants=2).variant(
    int(_sklearn.DRAWS_BY_CHOICE)
)
_SEARCH_SPLITS = Kernel.for_module(__file__, "search_splits", variants=2).variant(
    int(_sklearn.SCANS_UPWARDS)
)
_APPLY_TREE = Kernel.for_module(__file__, "apply_tree")

# Past this, a leaf keeps no histogram, and both its children's are made from their rows.
KEPT_HISTOGRAM_BYTES = 1 << 30
# As many blocks as a large GPU runs at once, and the rows that each should have at least.
_HISTOGRAM_BLOCKS, _HISTOGRAM_ROWS = 264, 1024
# The most blocks that partition a node, and `TILE` in partition_rows.cu.
_PARTITION_BLOCKS, _PARTITION_TILE = 1024, 2048
# `BLOCK_FEATURES` in search_splits.cu.
_SEARCH_FEATURES = 4
_MAX_QUEUED_STEPS = 256
_WORD = 1 << 64


class TreeGrower:
    """Grows a fit's trees one after another, in the same device buffers."""

    def __init__(
        self,
        device: Device,
        model: Booster,
        setup: FitSetup,
        binned: DeviceArray,
        n_rows: int,
        feature_info: HostArray,
    ) -> None:
        """Prepare to train on the first `n_rows` of `binned`."""
        xp, n_features = device.xp, len(feature_info)
        self._device, self._binned, self._n_rows = device, binned, n_rows
        tree = _initial_state(model, n_rows, n_features)
        tree["has_unit_hessians"] = setup.has_unit_hessians
        depth, n_slots, n_groups = (
            int(tree[name][0]) for name in ("max_depth", "n_slots", "n_groups")
        )
        max_leaves = min(model.max_leaf_nodes or n_rows, n_rows // int(tree["min_samples_leaf"][0]))
        max_leaves = int(max(min(max_leaves, 1 << min(depth, 30)), 1))
        n_slots = tree["n_slots"] = min(n_slots, layout.FIRST_KEPT_SLOT + max_leaves)
        # The last split takes no step, since its children are never searched.
        self._max_steps = self._expected_steps = max(max_leaves - 2, 0)

        self._tree = device.upload(tree.view(np.uint8))
        self._nodes = xp.empty((2 * max_leaves, layout.NODE.itemsize), np.uint8)
        order = xp.empty((2, n_rows), np.int32)
        self._histograms = xp.empty((n_slots, n_features, layout.N_SUMS, layout.BINS), np.int64)
        self._histograms[:2].fill(0)
        self._feature_mask = _FeatureMask(device, model, setup, n_features)

        # Each split takes several launches, so their arguments are put together once.
        state = self._tree, self._nodes
        self._partition_threads = (
            min(-(-n_rows // _PARTITION_TILE), _PARTITION_BLOCKS) * BLOCK_THREADS
        )
        binned_by_feature = xp.ascontiguousarray(binned[:n_rows, :n_features].T)
        self._partition_arguments = *state, binned_by_feature, order
        self._histogram_arguments = *state, binned, order
        blocks_per_group = max(min(n_rows // _HISTOGRAM_ROWS, _HISTOGRAM_BLOCKS // n_groups), 1)
        self._histogram_threads = n_groups * blocks_per_group * BLOCK_THREADS
        self._search_threads = -(-n_features // _SEARCH_FEATURES) * BLOCK_THREADS
        feature_splits = xp.empty((2, n_features, layout.SPLIT_INFO.itemsize), np.uint8)
        heap = xp.empty((max_leaves, 2), np.float64)
        device_feature_info = device.upload(feature_info.view(np.uint8))
        inputs = device_feature_info, self._feature_mask.allowed
        self._search_arguments = *state, *inputs, self._histograms, feature_splits, heap

    def grow(self, gradient_pairs: DeviceArray, max_magnitudes: DeviceArray) -> HostArray:
        """Grow a tree, and return its nodes in the order in which they were made."""
        device = self._device
        device.launch(_INIT_ROOT, None, 1, self._tree, self._nodes, max_magnitudes)
        self._search_newest(gradient_pairs)
        n_queued, n_wanted = 0, self._expected_steps
        while True:
            n_steps = min(n_wanted, self._max_steps - n_queued, _MAX_QUEUED_STEPS)
            for _ in range(n_steps):
                device.launch(
                    _PARTITION_ROWS, None, self._partition_threads, *self._partition_arguments
                )
                self._search_newest(gradient_pairs)
            n_queued += n_steps
            tree = device.download(self._tree).view(layout.TREE_STATE)[0]
            if not tree["is_growing"]:
                break
            if n_queued == self._max_steps:
                raise RuntimeError("a tree grew past its limits")
            n_wanted = n_queued // 2 + 2
        self._expected_steps = int(tree["n_steps"]) + 1
        return device.download(self._nodes[: int(tree["size"])]).view(layout.NODE)[:, 0]

    def _search_newest(self, gradient_pairs: DeviceArray) -> None:
        launch, histograms = self._device.launch, self._histograms
        arguments = *self._histogram_arguments, gradient_pairs, histograms
        launch(_BUILD_HISTOGRAMS, None, self._histogram_threads, *arguments)
        if self._feature_mask.allowed is not None:
            self._feature_mask.update(self._tree, self._nodes, histograms)
        launch(_SEARCH_SPLITS, None, self._search_threads, *self._search_arguments)

    def leaves(self) -> DeviceArray:
        """Return the leaf of each training row in the last tree."""
        leaves = self._device.xp.empty(self._n_rows, np.int32)
        self._apply(self._nodes, self._binned[: self._n_rows], leaves, None, 0.0, None)
        return leaves

    def add_to(
        self,
        raw_predictions: DeviceArray,
        learning_rate: float,
        values: HostArray | None,
        validation_nodes: HostArray | None,
    ) -> None:
        """Add the last tree's predictions to `raw_predictions`.

        If given, `values` replace its nodes' values, and the validation rows follow
        `validation_nodes` in place of its nodes.
        """
        upload, n_rows = self._device.upload, self._n_rows
        device_values = None if values is None else upload(values)
        if validation_nodes is None or n_rows == len(raw_predictions):
            self._apply(
                self._nodes, self._binned, None, device_values, learning_rate, raw_predictions
            )
        else:
            self._apply(
                self._nodes,
                self._binned[:n_rows],
                None,
                device_values,
                learning_rate,
                raw_predictions,
            )
            nodes = upload(validation_nodes.view(np.uint8))
            self._apply(
                nodes,
                self._binned[n_rows:],
                None,
                device_values,
                learning_rate,
                raw_predictions[n_rows:],
            )

    def _apply(self, nodes: DeviceArray, binned: DeviceArray, *arguments: KernelArgument) -> None:
        n_rows = len(binned)
        self._device.launch(
            _APPLY_TREE, None, n_rows, self._tree, nodes, binned, n_rows, *arguments
        )

    def finish(self) -> None:
        """Leave the model's generator where scikit-learn's draws of features would."""
        self._feature_mask.update_generator()


def _initial_state(model: Booster, n_rows: int, n_features: int) -> HostArray:
    histogram_bytes = n_features * layout.N_SUMS * layout.BINS * 8
    settings = {
        "l2_regularization": model.l2_regularization,
        "n_rows": n_rows,
        "n_features": n_features,
        "n_groups": -(-n_features // layout.FEATURES_PER_GROUP),
        "missing_bin": model.max_bins,
        "min_samples_leaf": min(model.min_samples_leaf, n_rows),
        "max_depth": min(model.max_depth or n_rows, n_rows),
        "max_leaf_nodes": min(model.max_leaf_nodes or n_rows + 1, n_rows + 1),
        "n_slots": layout.FIRST_KEPT_SLOT + max(KEPT_HISTOGRAM_BYTES // histogram_bytes, 1),
        # A value is two limbs, and the sum of all rows' must fit in 64 bits.
        "limb_bits": min((64 - n_rows.bit_length()) // 2, 24),
    }
    tree = np.zeros(1, layout.TREE_STATE)
    for name, value in settings.items():
        tree[name] = value
    return tree


class _FeatureMask:
    """Applies `max_features` and `interaction_cst`. Without either, `allowed` is None."""

    def __init__(self, device: Device, model: Booster, setup: FitSetup, n_features: int) -> None:
        self._device, self._max_features = device, float(model.max_features)
        self._bit_generator = setup.generator.bit_generator
        self._interaction_sets: tuple[DeviceArray | None, DeviceArray | None, int] = None, None, 0
        self.allowed = self._generator = None
        if sets := setup.interactions:
            set_features = np.fromiter(chain.from_iterable(sets), np.int32)
            starts = np.cumsum([0, *map(len, sets)], dtype=np.int64)
            self._interaction_sets = device.upload(set_features), device.upload(starts), len(sets)
        if self._max_features < 1:
            state = self._bit_generator.state
            wide = (divmod(state["state"][name], _WORD)[::-1] for name in ("state", "inc"))
            words = [*chain.from_iterable(wide), state["has_uint32"], state["uinteger"]]
            self._generator = device.upload(np.array(words, np.uint64))
        if sets or self._max_features < 1:
            self.allowed = device.xp.empty((2, n_features), np.uint8)
            self._scratch = device.xp.empty(2 * n_features, np.int32)

    def update(self, tree: DeviceArray, nodes: DeviceArray, histograms: DeviceArray) -> None:
        self._device.launch(
            _ALLOW_FEATURES,
            None,
            BLOCK_THREADS,
            *(tree, nodes, histograms, *self._interaction_sets),
            *(self._max_features, self._generator, self.allowed, self._scratch),
        )

    def update_generator(self) -> None:
        if self._generator is not None:
            low, high, _, _, has_uint32, uinteger = self._device.download(self._generator).tolist()
            state = self._bit_generator.state
            state["state"]["state"] = high * _WORD + low
            self._bit_generator.state = {**state, "has_uint32": has_uint32, "uinteger": uinteger}
