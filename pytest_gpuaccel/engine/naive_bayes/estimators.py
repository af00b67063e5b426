"""GaussianNB and MultinomialNB.

The GPU sums each class's rows. Stock fits on a row or two of each class, for its checks of the
labels and the priors, and for the attributes' dtypes.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.labels import encode_labels, label_sample, output_labels
from pytest_gpuaccel.engine.naive_bayes import _sklearn, verification
from pytest_gpuaccel.engine.parameters import ARRAY, ARRAY_OR_NONE, NUMBER, Parameters
from pytest_gpuaccel.engine.primitives import columns, gaussians, softmax
from pytest_gpuaccel.engine.primitives.groups import LabelGroups
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays, scores_by_sample
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier


def gaussian_fit(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    _learn_spreads(job, X, y, sample_weight, "fit")


def gaussian_partial_fit(
    job: Job, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
) -> None:
    _learn_spreads(job, X, y, sample_weight, "partial_fit", classes)


def multinomial_fit(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    _learn_counts(job, X, y, sample_weight, "fit")


def multinomial_partial_fit(
    job: Job, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
) -> None:
    _learn_counts(job, X, y, sample_weight, "partial_fit", classes)


def _load(
    job: Job, X: Any, y: Any, sample_weight: Any, **checks: Any
) -> tuple[Matrix, LabelGroups, HostArray, HostArray]:
    """With the classes that occur, and a few labels that stand for all."""
    features, y = job.validate_with_target(X, y, **checks)
    X, (present, numbers) = job.load(features), encode_labels(y)
    if sample_weight is not None:
        sample_weight = sklearn_private.check_sample_weight(sample_weight, len(y), np.float64)
    groups = LabelGroups.upload(job.device, numbers, len(present), sample_weight)
    return X, groups, present, label_sample(y, present)


def _learn_spreads(
    job: Job, X: Any, y: Any, sample_weight: Any, method: str, *classes: Any
) -> None:
    model = job.model
    is_first = method == "fit" or getattr(model, "classes_", None) is None
    X, groups, present, sample = _load(job, X, y, sample_weight, reset=is_first)
    names = "class_count_", "theta_", "var_"
    earlier = None if is_first else [getattr(model, name).astype(np.float64) for name in names]
    vars(model).update(copy.deepcopy({name: vars(model)[name] for name in names if not is_first}))
    with job.features_kept(), np.errstate(all="ignore"):
        getattr(model, method)(np.zeros((len(sample), X.shape[1]), X.dtype), sample, *classes)

    widest = X.dtype.type(columns.mean_and_squares(job.device, X).squares.max() / len(X))
    model.epsilon_ = model.var_smoothing * widest
    batch_means, batch_counts = groups.centre(X)
    X *= X
    batch_variances, _ = groups.means(X)
    counts, means, variances = earlier or (np.zeros(getattr(model, name).shape) for name in names)
    variances -= 0 if is_first else model.epsilon_
    # Chan's update, for the classes that have any weight in this batch.
    own, counted = np.searchsorted(model.classes_, present), ~np.isclose(batch_counts, 0)
    counts[own] += batch_counts
    share = np.where(counted, batch_counts / np.where(counted, counts[own], 1), 0)[:, None]
    gaps = batch_means - means[own]
    means[own] += share * gaps
    variances[own] = (1 - share) * (variances[own] + share * gaps**2) + share * batch_variances
    for name, value in zip(names, (counts, means, variances + model.epsilon_), strict=True):
        setattr(model, name, value.astype(getattr(model, name).dtype))
    if model.priors is None:
        model.class_prior_ = model.class_count_ / model.class_count_.sum()


def _learn_counts(job: Job, X: Any, y: Any, sample_weight: Any, method: str, *classes: Any) -> None:
    is_first = method == "fit" or not hasattr(job.model, "classes_")
    X, groups, _, sample = _load(job, X, y, sample_weight, reset=is_first, accept_sparse="csr")
    values = csr_arrays(X)[0]
    if values.size and job.device.download(values.min()) < 0:
        raise RefusedInput
    sums, weights = groups.sums(X)
    firsts = np.unique(sample, return_index=True)[1]
    arguments = sparse.csr_matrix((len(sample), X.shape[1])), sample, *classes
    with job.features_kept():
        _sklearn.fit_counts(
            job.model, method, arguments, lambda Y: (Y[firsts].T @ sums, weights @ Y[firsts])
        )


def _gaussian_scores(job: Job, X: DeviceArray, log_priors: HostArray) -> DeviceArray:
    model = job.model
    factors = model.var_.astype(np.float64) ** -0.5
    return gaussians.log_densities(job.device, X, model.theta_, factors, log_priors)


def _multinomial_scores(job: Job, X: Matrix, log_priors: HostArray) -> DeviceArray:
    scores = scores_by_sample(
        job.device, X.astype(np.float64, copy=False), job.put(job.model.feature_log_prob_)
    )
    return scores + job.put(log_priors[:, None])


@dataclass(frozen=True)
class _Posterior:
    # Joint log likelihoods in float64, a row for each class.
    scores: Callable[[Job, Matrix, HostArray], DeviceArray]
    log_priors: Callable[[Any], HostArray]
    accept_sparse: Any

    def predict(self, job: Job, X: Any) -> Any:
        return output_labels(job, self._labels(job, X))

    def score(self, job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
        return accuracy_score(y, self._labels(job, X), sample_weight=sample_weight)

    def shares(self, job: Job, X: Any, *, joint: bool = False, logs: bool = True) -> Any:
        def finish(scores: DeviceArray, dtype: Any) -> DeviceArray:
            if not joint:
                softmax.log_softmax(job.device, scores)
            return (scores if logs else job.device.xp.exp(scores)).T.astype(dtype, order="C")

        return self._map_rows(job, X, finish)

    def _labels(self, job: Job, X: Any) -> HostArray:
        return job.model.classes_[
            self._map_rows(job.to_host, X, lambda scores, _: scores.argmax(axis=0))
        ]

    def _map_rows(self, job: Job, X: Any, finish: Callable[[DeviceArray, Any], DeviceArray]) -> Any:
        features = job.validate(X, reset=False, dtype="numeric", accept_sparse=self.accept_sparse)
        dtype = np.result_type(features.array.dtype, job.model.class_count_.dtype)
        log_priors = self.log_priors(job.model)
        return job.map_rows(features, lambda X: finish(self.scores(job, X, log_priors), dtype))

    def support(
        self,
        name: str,
        fit: Callable[..., None],
        partial_fit: Callable[..., None],
        parameters: Parameters,
    ) -> EstimatorSpec:
        methods: dict[str, Callable[..., Any]] = {
            "fit": fit,
            "partial_fit": partial_fit,
            "predict": self.predict,
            "predict_joint_log_proba": partial(self.shares, joint=True),
            "predict_log_proba": self.shares,
            "predict_proba": partial(self.shares, logs=False),
            "score": self.score,
        }
        delegates = {"predict_proba": ("predict_log_proba",)}
        return EstimatorSpec(
            name,
            methods,
            (),
            delegates,
            parameters=parameters,
            verifier=Verifier(
                judge_fit=verification.judge_fit, judge_output=verification.judge_output
            ),
        )


_GAUSSIAN = _Posterior(_gaussian_scores, lambda model: np.log(model.class_prior_), False)
_MULTINOMIAL = _Posterior(_multinomial_scores, lambda model: model.class_log_prior_, "csr")

SPECS = (
    _GAUSSIAN.support(
        "GaussianNB",
        gaussian_fit,
        gaussian_partial_fit,
        parameters=Parameters("var_smoothing", priors=ARRAY_OR_NONE),
    ),
    _MULTINOMIAL.support(
        "MultinomialNB",
        multinomial_fit,
        multinomial_partial_fit,
        parameters=Parameters(
            "fit_prior", "force_alpha", alpha=(NUMBER, ARRAY), class_prior=ARRAY_OR_NONE
        ),
    ),
)
