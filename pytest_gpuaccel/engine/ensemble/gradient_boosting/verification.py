"""How `--gpu-verify` judges gradient boosting: stage by stage.

Once rounding has broken a tie, two fits have other gradients, and cannot be compared. So
scikit-learn fits again, and after each stage a monitor judges our trees against the new ones, and
puts ours in their place. Its next trees, its scores and its stop then follow from our model.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.gradient_boosting._sklearn import Booster, Stage
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    differs,
    differs_if_any,
    worst,
)

_SCORES = ("train_score_", "oob_scores_", "oob_improvement_", "oob_score_")


def judge_fit(case: Comparison[Booster]) -> Finding:
    """Judge a fitted booster against what scikit-learn makes of each of its stages."""
    ours, monitor = case.ours, _StageJudge(case)
    if not all(tree.is_well_formed(each.tree_) for each in ours.estimators_.flat):
        return differs("its nodes do not form trees")
    replayed = case.refit({"monitor": monitor})
    if monitor.found.outcome == "differs":
        return monitor.found
    counts = ours.n_estimators_, len(ours.estimators_)
    if counts != (replayed.n_estimators_, len(replayed.estimators_)):
        return differs(f"it has {counts[0]:,} stages, and should have {replayed.n_estimators_:,}")
    size = float(abs(replayed.train_score_).max())
    gaps = [
        gap
        for name in _SCORES
        for gap in case.gaps(name, getattr(ours, name, None), getattr(replayed, name, None), size)
    ]
    return differs_if_any(gaps, monitor.found)


class _StageJudge:
    """A `monitor` for scikit-learn's fit. It stops that at the first difference."""

    def __init__(self, case: Comparison[Booster]) -> None:
        self._case, self.found = case, SAME
        # The raw predictions of our model before the stage at hand.
        self._raw = np.zeros(0)

    def __deepcopy__(self, _memo: object) -> _StageJudge:
        """A rerun copies its arguments, and the finding must come back from it."""
        return self

    def __call__(self, number: int, model: Booster, variables: dict[str, Any]) -> bool:
        stage, ours = Stage.of(variables), self._case.ours.estimators_
        if number >= len(ours):
            self.found = differs(f"it stops after {len(ours):,} stages, and scikit-learn goes on")
            return True
        if sparse.issparse(stage.X):
            stage = stage._replace(X=sparse.csr_matrix(stage.X))
        if number == stage.begin_at_stage:
            self._raw = _sklearn.initial_predictions(model, stage.X)
            for trees in model.estimators_[:number]:
                self._add(trees, stage)
        before = stage._replace(raw_predictions=self._raw)
        gradients = _sklearn.negative_gradients(model, stage.y, self._raw)
        for output, pair in enumerate(zip(ours[number], model.estimators_[number], strict=True)):
            found = self._judge_tree(model, pair, before, gradients, output)
            if found.outcome == "differs":
                self.found = differs(f"tree {output} of stage {number} differs: {found.cause}")
                return True
            self.found = worst(self.found, found)
        self._add(ours[number], stage)
        model.estimators_[number], stage.raw_predictions[...] = ours[number], self._raw
        _score_again(model, number, stage)
        return False

    def _add(self, trees: HostArray, stage: Stage) -> None:
        for output, each in enumerate(trees):
            values = each.tree_.value[each.tree_.apply(stage.X), 0, 0]
            self._raw[:, output] += self._case.theirs.learning_rate * values

    def _judge_tree(
        self,
        model: Booster,
        pair: tuple[DecisionTreeRegressor, DecisionTreeRegressor],
        stage: Stage,
        gradients: HostArray,
        output: int,
    ) -> Finding:
        """Judge the splits as a regression tree's, and then the steps in the leaves."""
        weights = (stage.sample_weight * stage.sample_mask).astype(np.float64)
        kept = np.flatnonzero(weights)
        targets = gradients[kept, output, None]
        rows = tree.TrainingRows(stage.X[kept], targets, weights[kept], len(weights))
        ours, theirs = (_with_mean_gradients(each, rows) for each in pair)
        found = tree.judge_tree(ours, theirs, rows)
        if found.outcome == "differs":
            return found
        _sklearn.update_leaves(model, ours, stage, gradients, output)
        # A step can rightly be near zero, beside the terms that it sums.
        size = float(abs(targets).max()) * self._case.tolerance
        gaps = self._case.gaps("the nodes' value", pair[0].tree_.value, ours.tree_.value, size)
        return differs_if_any(gaps, found)


def _with_mean_gradients(
    fitted: DecisionTreeRegressor, rows: tree.TrainingRows
) -> DecisionTreeRegressor:
    """Return a copy of the tree as it was before its leaves got their steps."""
    plain, (nodes, values, depth) = copy.copy(fitted), tree.get_nodes(fitted)
    paths = fitted.tree_.decision_path(rows.X).T
    with np.errstate(invalid="ignore"):  # a wrong tree can have a node with no rows
        means = paths @ (rows.weights * rows.Y[:, 0]) / (paths @ rows.weights)
    tree.set_nodes(plain, nodes, means.reshape(values.shape), depth)
    return plain


def _score_again(model: Booster, number: int, stage: Stage) -> None:
    """Replace the stage's scores with those of the raw predictions as they now are."""

    def score(rows: HostArray) -> float:
        chosen = stage.y[rows], stage.raw_predictions[rows], stage.sample_weight[rows]
        return stage.factor * _sklearn.mean_loss(model, *chosen)

    model.train_score_[number] = score(stage.sample_mask)
    if model.subsample < 1:
        out_of_bag = score(~stage.sample_mask)
        model.oob_improvement_[number] += model.oob_scores_[number] - out_of_bag
        model.oob_scores_[number] = out_of_bag
        model.oob_score_ = model.oob_scores_[-1]


_BY_STAGE = ("estimators_", "n_estimators_", *_SCORES)
VERIFIER = Verifier(
    tolerances=tree.TOLERANCES,
    judged=(*_BY_STAGE, *_sklearn.STATE_OF_LAST_STAGE),
    resized=_BY_STAGE,
    judge_fit=judge_fit,
)
