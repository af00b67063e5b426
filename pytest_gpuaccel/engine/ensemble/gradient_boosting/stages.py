"""Grows one stage of gradient boosting: a regression tree for each output, side by side."""

from __future__ import annotations

from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.gradient_boosting._sklearn import Booster, FitSetup
from pytest_gpuaccel.engine.ensemble.gradient_boosting.objective import Loss, Objective, StageTrees
from pytest_gpuaccel.engine.ownership import shallow_copy
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays

_ADD_STAGE = Kernel.for_module(__file__, "add_stage")


class StageGrower:
    """Holds what all stages share. A row that is held out is one with no weight in the trees."""

    def __init__(
        self, device: Device, model: Booster, X: Matrix, setup: FitSetup, objective: Objective
    ) -> None:
        self._device, self._X, self._objective = device, X, objective
        self._generator, self._learning_rate = setup.generator, float(model.learning_rate)
        self._root = _sklearn.root_tree(model, setup.generator)
        # Only the absolute error's gradients are whole numbers.
        has_exact_sums = (
            objective.loss is Loss.AbsoluteError
            and (setup.weights == np.rint(setup.weights)).all()
            and setup.weights.sum() < 2.0**53
        )
        settings = tree.FitSettings(
            shape=tree.DataShape(len(X), X.shape[1], n_outputs=1, n_classes=1),
            parameters=tree.parameters_of(self._root, len(setup.training_rows)),
            has_missing=None,
            has_exact_sums=int(has_exact_sums),
        )
        splitter = tree.Splitter("squared_error", is_random=False)
        n_trees = model.n_trees_per_iteration_
        self._grower = tree.BatchGrower(device, X, settings, splitter, tree.Sampling(), n_trees)

    def add_stage(self, raw: DeviceArray, parts: DeviceArray) -> list[DecisionTreeRegressor]:
        """Return the next stage's trees, and add their predictions to raw[output][row]."""
        rows = self._objective.start_stage(raw, parts)
        # Each tree makes one draw from the model's generator, so all can be made at once.
        draws = self._generator.randint(tree.MAX_SEED, size=len(raw)).tolist()
        seeds = [tree.Seeds(bootstrap=0, splitter=seed) for seed in draws]
        grown, X = [], self._X
        for trees, packed in self._grower.in_batches(partial(self._grow, rows, seeds, raw)):
            arguments = *csr_arrays(X), *X.shape, trees, self._learning_rate, raw
            self._device.launch(_ADD_STAGE, None, trees.n_trees * len(X), *arguments)
            grown += packed.download(self._device)
            del trees, packed, arguments  # before the next batch takes its memory
        return [self._estimator_with(flat) for flat in grown]

    def _grow(
        self, rows: tree.RowValues, seeds: list[tree.Seeds], raw: DeviceArray, batch: slice
    ) -> tuple[StageTrees, tree.PackedTrees]:
        """It leaves `raw` alone, so that it can be tried again."""
        seeds = seeds[batch]
        buffers = self._grower.grow_on_device(rows._replace(targets=rows.targets[batch]), seeds)
        packed = self._grower.pack(buffers)
        trees = StageTrees(
            n_trees=len(seeds),
            first_output=batch.start,
            node_capacity=buffers.node_capacity,
            sample_capacity=buffers.sample_capacity,
            nodes=buffers.nodes,
            sizes=buffers.sizes,
            samples=buffers.samples,
            starts=packed.starts,
            values=packed.values,
        )
        self._objective.update_leaves(trees, raw)
        return trees, packed

    def _estimator_with(self, flat: tree.FlatTree) -> DecisionTreeRegressor:
        if _sklearn.SUMS_ALL_NODES and self._objective.loss.has_newton_steps:
            flat.values[flat.nodes["left_child"] >= 0] = 0
        estimator = shallow_copy(self._root)
        tree.set_nodes(estimator, *flat)
        return estimator
