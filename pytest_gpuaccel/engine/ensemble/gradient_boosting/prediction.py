"""Raw predictions of a gradient boosting model, wherever its trees were grown."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.gradient_boosting._sklearn import Booster, n_features_of
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.ownership import vars_of_each
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput


class DeviceStages:
    """A booster's trees on the device, with their values times the learning rate."""

    def __init__(
        self, device: Device, model: Booster, trees: Sequence[DecisionTreeRegressor]
    ) -> None:
        """`trees` are the first output's in the order of the stages, then the second's."""
        self.n_outputs = model.estimators_.shape[1]
        self.n_stages = len(trees) // self.n_outputs
        rate, states = float(model.learning_rate), map(tree.get_nodes, trees)
        scaled = [tree.FlatTree(nodes, rate * values, depth) for nodes, values, depth in states]
        self._forest = tree.DeviceForest(device, scaled, n_features_of(model))
        if self._forest.value_shape != (1, 1):
            raise RefusedInput(EDITED_MODEL)

    @classmethod
    def of(cls, device: Device, model: Booster, stages: slice) -> DeviceStages:
        """Upload some of a model's stages, for one call."""
        return cls(device, model, _checked_trees(model, stages))

    @classmethod
    def resident(cls, job: Job[Booster]) -> DeviceStages:
        """Return all of the job's model, which stays on the device between calls."""
        model, trees = job.model, _checked_trees(job.model, slice(None))
        given = float(model.learning_rate), n_features_of(model), model.estimators_.shape
        return job.resident(
            "stages", lambda: cls(job.device, model, trees), ("tree_",), members=trees, given=given
        )

    @property
    def nbytes(self) -> int:
        return self._forest.nbytes

    def add(self, X: Matrix, raw: DeviceArray, stage: int | None = None) -> None:
        """Add one stage's predictions to raw[output][row], or by default those of all."""
        if len(raw) != self.n_outputs:
            raise RefusedInput(EDITED_MODEL)
        for output in range(self.n_outputs):
            first = output * self.n_stages + (stage or 0)
            trees = slice(first, first + (self.n_stages if stage is None else 1))
            self._forest.add_totals(X, trees, raw[output])

    def leaves(self, X: Matrix) -> DeviceArray:
        """Return leaves[row][stage][output], as floats like scikit-learn's."""
        leaves = self._forest.leaves(X).reshape(len(X), self.n_outputs, self.n_stages)
        return leaves.transpose(0, 2, 1).astype(np.float64, order="C")


def repeated(device: Device, baseline: DeviceArray, n_rows: int) -> DeviceArray:
    """Return raw[output][row] before any tree."""
    raw = device.xp.empty((len(baseline), n_rows), np.float64)
    raw[...] = baseline[:, None]
    return raw


def _checked_trees(model: Booster, stages: slice) -> list[DecisionTreeRegressor]:
    trees = model.estimators_[stages].T.ravel().tolist()
    if {each.get("n_features_in_") for each in vars_of_each(trees)} != {n_features_of(model)}:
        raise RefusedInput(EDITED_MODEL)
    return trees
