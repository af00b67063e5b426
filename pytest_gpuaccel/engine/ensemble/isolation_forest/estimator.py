"""IsolationForest. The family `tree` grows and traverses its trees."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.ensemble import IsolationForest
from sklearn.tree import ExtraTreeRegressor

from pytest_gpuaccel.compat.sklearn_private import check_sample_weight
from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.isolation_forest import _sklearn, growth
from pytest_gpuaccel.engine.ensemble.isolation_forest.scores import Scorer
from pytest_gpuaccel.engine.ensemble.isolation_forest.verification import VERIFIER
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.patch_detection import altered_member
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_MISSING_VALUES = Reason(
    "unsupported-input",
    "before scikit-learn 1.9, the GPU would split on missing values in another way",
    "impute the missing values first, or upgrade scikit-learn",
    "missing-values",
)

# Makes a method's results from the scores and `offset_`.
_Finish: TypeAlias = Callable[[DeviceArray, float], DeviceArray]


def fit(
    job: Job[IsolationForest], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Grow the trees that the forest lacks, and find the score below which a row is an outlier."""
    rows = _grow(job, X, sample_weight)
    if job.model.contamination != "auto":
        _set_offset(job, rows)


def fit_predict(
    job: Job[IsolationForest], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Fit, and label the same rows from the one upload and the one pass through the trees."""
    scorer, lengths = _set_offset(job, _grow(job, X, sample_weight))
    offset = float(job.model.offset_)
    return job.output(_labels(scorer.scores(lengths, offset), offset))


def _grow(job: Job[IsolationForest], X: UserInput, sample_weight: UserInput) -> Matrix:
    forest, features = job.model, tree.validate(job, X, reset=True)
    job.check_n_jobs()
    rows, has_missing = tree.load_training_rows(job, features, ExtraTreeRegressor())
    if has_missing and not _sklearn.SPLITS_MISSING_ALIKE:
        raise RefusedInput(_MISSING_VALUES)
    weights = None
    if sample_weight is not None:
        weights = tree.checked_weights(check_sample_weight(sample_weight, len(rows), None))
    job.guard_draws()
    with job.features_kept():
        targets = _sklearn.start_fit(forest, rows.shape, weights)
    if forest.n_estimators > len(forest.estimators_):
        growth.add_trees(job.device, forest, rows, has_missing, targets, weights)
        _sklearn.set_path_lengths(forest)
    forest.offset_ = -0.5
    return rows


def _set_offset(job: Job[IsolationForest], rows: Matrix) -> tuple[Scorer, DeviceArray]:
    """Return the scorer too, and the lengths of the rows' paths."""
    forest, scorer = job.model, Scorer(job, rows.shape[1])
    lengths = scorer.lengths(rows)
    if forest.contamination != "auto":
        forest.offset_ = scorer.percentile(lengths, 100.0 * forest.contamination)
    return scorer, lengths


def _labels(scores: DeviceArray, offset: float) -> DeviceArray:
    return 1 - 2 * (scores < offset).astype(np.int64)


def _outputs(job: Job[IsolationForest], X: UserInput, finish: _Finish) -> Output:
    features = tree.validate(job, X, reset=False)
    scorer, offset = Scorer(job, features.array.shape[1]), float(job.model.offset_)

    def compute(rows: Matrix) -> DeviceArray:
        return finish(scorer.scores(scorer.lengths(rows), offset), offset)

    # scikit-learn looks at no value here, and only its sparse paths would take NaN in another way.
    with config_context(assume_finite=not features.is_sparse or None):
        return job.map_rows(features, compute, np.float32, only_reads=True)


def _check_call(call: MethodCall) -> Reason | None:
    forest = call.estimator
    if is_fit_method(call.method) and not forest.warm_start:
        return None
    if not (trees := getattr(forest, "estimators_", None)):
        return None if trees is None or is_fit_method(call.method) else EDITED_MODEL
    if alteration := altered_member(trees, ExtraTreeRegressor, "apply"):
        return Reason("subclass", alteration, "leave the forest's trees as scikit-learn makes them")
    return None


SPECS = (
    EstimatorSpec(
        "IsolationForest",
        {
            "fit": fit,
            "fit_predict": fit_predict,
            "predict": partial(_outputs, finish=_labels),
            "decision_function": partial(_outputs, finish=lambda scores, offset: scores - offset),
            "score_samples": partial(_outputs, finish=lambda scores, _: scores),
        },
        parameters=Parameters(
            *("bootstrap", "max_features", "n_estimators", "verbose", "warm_start"),
            contamination=(NUMBER, "auto"),
            max_samples=(NUMBER, "auto"),
            n_jobs=NUMBER_OR_NONE,
            random_state=SEED,
        ),
        delegates={
            "decision_function": ("score_samples",),
            "predict": ("decision_function", "score_samples"),
            "fit_predict": ("decision_function", "score_samples"),
        },
        check_call=_check_call,
        verifier=VERIFIER,
    ),
)
