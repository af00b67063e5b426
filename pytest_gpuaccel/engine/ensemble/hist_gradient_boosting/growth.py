"""Growing one tree, best leaf first.

A step splits one leaf in three launches, and the device itself chooses the next. So the host queues
steps without waiting, and those that come after the tree is complete do nothing.
"""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn, layout
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import BoostingStart

_PLANT_ROOT = Kernel.for_module(__file__, "plant_root")
_PART_ROWS = Kernel.for_module(__file__, "part_rows")
_FILL_HISTOGRAMS = Kernel.for_module(__file__, "fill_histograms")
_ALLOW_FEATURES = Kernel.for_module(__file__, "allow_features", variants=2).variant(
    int(_sklearn.BOOSTER_DRAWS_BY_CHOICE)
)
_SEARCH_SPLITS = Kernel.for_module(__file__, "search_splits", variants=2).variant(
    int(_sklearn.BOOSTER_SCANS_UPWARDS)
)
_APPLY_TREE = Kernel.for_module(__file__, "apply_tree")

# Past this, a leaf keeps no histogram, and both its children's are made from their rows.
KEPT_HISTOGRAM_BYTES = 1 << 30
# As many blocks as a large GPU runs at once, and the rows that each should have at least.
_FILL_BLOCKS, _FILL_ROWS = 264, 1024
_PART_BLOCKS, _PART_TILE = 1024, 2048
_SEARCH_FEATURES = 4
_MAX_QUEUED_STEPS = 256
_WORD = 1 << 64


class Grower:
    def __init__(
        self,
        device: Device,
        model: Any,
        start: BoostingStart,
        binned: DeviceArray,
        rows: int,
        columns: HostArray,
    ) -> None:
        """It trains on the first `rows` of `binned`."""
        xp, features = device.xp, len(columns)
        self._device, self._binned, self._rows = device, binned, rows
        tree = _settings(model, rows, features)
        tree["has_unit_hessians"] = start.has_unit_hessians
        depth, slots, groups = (int(tree[name][0]) for name in ("max_depth", "slots", "groups"))
        most_leaves = min(model.max_leaf_nodes or rows, rows // int(tree["min_leaf"][0]))
        most_leaves = int(max(min(most_leaves, 1 << min(depth, 30)), 1))
        slots = tree["slots"] = min(slots, layout.FIRST_KEPT + most_leaves)
        # The last split of all leaves nothing to search.
        self._most_steps = self._likely_steps = max(most_leaves - 2, 0)

        self._tree = device.upload(tree.view(np.uint8))
        self._nodes = xp.empty((2 * most_leaves, layout.NODE.itemsize), np.uint8)
        order = xp.empty((2, rows), np.int32)
        self._histograms = xp.empty((slots, features, layout.SUMS, layout.BINS), np.int64)
        self._histograms[:2].fill(0)
        self._choice = _FeatureChoice(device, model, start, features)

        state = self._tree, self._nodes
        self._part_threads = min(-(-rows // _PART_TILE), _PART_BLOCKS) * BLOCK_THREADS
        self._part = *state, xp.ascontiguousarray(binned[:rows, :features].T), order
        self._fill = *state, binned, order
        shares = max(min(rows // _FILL_ROWS, _FILL_BLOCKS // groups), 1)
        self._fill_threads = groups * shares * BLOCK_THREADS
        self._search_threads = -(-features // _SEARCH_FEATURES) * BLOCK_THREADS
        found = xp.empty((2, features, layout.SPLIT.itemsize), np.uint8)
        heap = xp.empty((most_leaves, 2), np.float64)
        described = device.upload(columns.view(np.uint8))
        self._search = *state, described, self._choice.allowed, self._histograms, found, heap

    def grow(self, slopes: DeviceArray, peaks: DeviceArray) -> HostArray:
        """The nodes, in the order in which they were made."""
        device = self._device
        device.launch(_PLANT_ROOT, None, 1, self._tree, self._nodes, peaks)
        self._search_newest(slopes)
        taken, wanted = 0, self._likely_steps
        while True:
            steps = min(wanted, self._most_steps - taken, _MAX_QUEUED_STEPS)
            for _ in range(steps):
                device.launch(_PART_ROWS, None, self._part_threads, *self._part)
                self._search_newest(slopes)
            taken += steps
            tree = device.download(self._tree).view(layout.TREE)[0]
            if not tree["is_growing"]:
                break
            if taken == self._most_steps:
                raise RuntimeError("a tree grew past its limits")
            wanted = taken // 2 + 2
        self._likely_steps = int(tree["steps"]) + 1
        return device.download(self._nodes[: int(tree["size"])]).view(layout.NODE)[:, 0]

    def _search_newest(self, slopes: DeviceArray) -> None:
        launch, histograms = self._device.launch, self._histograms
        launch(_FILL_HISTOGRAMS, None, self._fill_threads, *self._fill, slopes, histograms)
        if self._choice.allowed is not None:
            self._choice.mark(self._tree, self._nodes, histograms)
        launch(_SEARCH_SPLITS, None, self._search_threads, *self._search)

    def leaves(self) -> DeviceArray:
        """Where in the last tree each training row ends."""
        leaves = self._device.xp.empty(self._rows, np.int32)
        self._apply(self._nodes, self._binned[: self._rows], leaves, None, 0.0, None)
        return leaves

    def add_to(
        self, scores: DeviceArray, rate: float, values: HostArray | None, others: HostArray | None
    ) -> None:
        """The last tree's predictions.

        `values` replace those of its nodes; and `others` the nodes, for the validation rows.
        """
        upload, rows = self._device.upload, self._rows
        own = None if values is None else upload(values)
        if others is None or rows == len(scores):
            self._apply(self._nodes, self._binned, None, own, rate, scores)
        else:
            self._apply(self._nodes, self._binned[:rows], None, own, rate, scores)
            nodes = upload(others.view(np.uint8))
            self._apply(nodes, self._binned[rows:], None, own, rate, scores[rows:])

    def _apply(self, nodes: DeviceArray, binned: DeviceArray, *arguments: Any) -> None:
        rows = len(binned)
        self._device.launch(_APPLY_TREE, None, rows, self._tree, nodes, binned, rows, *arguments)

    def finish(self) -> None:
        self._choice.update_generator()


def _settings(model: Any, rows: int, features: int) -> HostArray:
    histogram_bytes = features * layout.SUMS * layout.BINS * 8
    settings = {
        "l2": model.l2_regularization,
        "rows": rows,
        "features": features,
        "groups": -(-features // layout.GROUP),
        "missing_bin": model.max_bins,
        "min_leaf": min(model.min_samples_leaf, rows),
        "max_depth": min(model.max_depth or rows, rows),
        "max_leaves": min(model.max_leaf_nodes or rows + 1, rows + 1),
        "slots": layout.FIRST_KEPT + max(KEPT_HISTOGRAM_BYTES // histogram_bytes, 1),
        # A value is two limbs, and the sum of all rows' must fit in 64 bits.
        "limb_bits": min((64 - rows.bit_length()) // 2, 24),
    }
    tree = np.zeros(1, layout.TREE)
    for name, value in settings.items():
        tree[name] = value
    return tree


class _FeatureChoice:
    """`max_features` and `interaction_cst`. Without either, `allowed` is None."""

    def __init__(self, device: Device, model: Any, start: BoostingStart, features: int) -> None:
        self._device, self._share = device, float(model.max_features)
        self._source = start.generator.bit_generator
        self._sets: tuple[Any, ...] = None, None, 0
        self.allowed = self._generator = None
        if sets := start.interactions:
            members = np.fromiter(chain.from_iterable(sets), np.int32)
            starts = np.cumsum([0, *map(len, sets)], dtype=np.int64)
            self._sets = device.upload(members), device.upload(starts), len(sets)
        if self._share < 1:
            state = self._source.state
            wide = (divmod(state["state"][name], _WORD)[::-1] for name in ("state", "inc"))
            words = [*chain.from_iterable(wide), state["has_uint32"], state["uinteger"]]
            self._generator = device.upload(np.array(words, np.uint64))
        if sets or self._share < 1:
            self.allowed = device.xp.empty((2, features), np.uint8)
            self._scratch = device.xp.empty(2 * features, np.int32)

    def mark(self, *state: DeviceArray) -> None:
        arguments = *state, *self._sets, self._share, self._generator, self.allowed, self._scratch
        self._device.launch(_ALLOW_FEATURES, None, BLOCK_THREADS, *arguments)

    def update_generator(self) -> None:
        if self._generator is not None:
            low, high, _, _, has_half, half = self._device.download(self._generator).tolist()
            state = self._source.state
            state["state"]["state"] = high * _WORD + low
            self._source.state = {**state, "has_uint32": has_half, "uinteger": half}
