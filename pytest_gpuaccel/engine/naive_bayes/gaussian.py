"""GaussianNB."""

from __future__ import annotations

import copy
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.naive_bayes.base import Posterior, read_batch
from pytest_gpuaccel.engine.parameters import ARRAY_OR_NONE, Parameters
from pytest_gpuaccel.engine.primitives import columns, gaussians
from pytest_gpuaccel.engine.primitives.groups import LabelGroups
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import Streamed

if TYPE_CHECKING:
    from sklearn.naive_bayes import GaussianNB

_STATISTICS = ("class_count_", "theta_", "var_")


class _Statistics(NamedTuple):
    """The weight of each group of rows, and its columns' means and variances."""

    counts: HostArray
    means: HostArray
    variances: HostArray

    def merged(self, other: _Statistics, has_weight: HostArray | None = None) -> _Statistics:
        """Apply Chan's update, to the groups that have any weight in `other`."""
        has_weight = other.counts != 0 if has_weight is None else has_weight
        counts, delta = self.counts + other.counts, other.means - self.means
        share = np.where(has_weight, other.counts / np.where(has_weight, counts, 1), 0)[:, None]
        variances = (1 - share) * (self.variances + share * delta**2) + share * other.variances
        return _Statistics(counts, self.means + share * delta, variances)


def fit(job: Job[GaussianNB], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    _learn(job, X, y, sample_weight, "fit")


def partial_fit(
    job: Job[GaussianNB],
    X: UserInput,
    y: UserInput,
    classes: UserInput = None,
    sample_weight: UserInput = None,
) -> None:
    _learn(job, X, y, sample_weight, "partial_fit", classes)


def _learn(
    job: Job[GaussianNB],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput,
    method: str,
    *classes: UserInput,
) -> None:
    model = job.model
    is_first = method == "fit" or getattr(model, "classes_", None) is None
    batch = read_batch(job, X, y, sample_weight, reset=is_first)
    rows = job.load_or_stream(batch.features)
    earlier = None
    if not is_first:
        earlier = [getattr(model, name).astype(np.float64) for name in _STATISTICS]
        # scikit-learn writes into these, which are still the user's.
        vars(model).update(copy.deepcopy({name: vars(model)[name] for name in _STATISTICS}))
    placeholder = np.zeros((len(batch.sample_labels), rows.shape[1]), rows.dtype)
    with job.features_kept(), np.errstate(all="ignore"):
        getattr(model, method)(placeholder, batch.sample_labels, *classes)

    by_block = []
    for block, groups in batch.blocks(job, rows):
        if isinstance(rows, Streamed):  # the host would warn of its arithmetic before the pass ends
            job.check_finite(block)
        by_block.append(_summarize(job, block, groups))
    overall, by_class = (reduce(_Statistics.merged, each) for each in zip(*by_block, strict=True))
    model.epsilon_ = model.var_smoothing * rows.dtype.type(overall.variances.max())

    zeros = (np.zeros(getattr(model, name).shape) for name in _STATISTICS)
    counts, means, variances = earlier or zeros
    variances -= 0 if is_first else model.epsilon_
    own = np.searchsorted(model.classes_, batch.classes)
    before = _Statistics(counts[own], means[own], variances[own])
    after = before.merged(by_class, ~np.isclose(by_class.counts, 0))
    counts[own], means[own], variances[own] = after
    for name, value in zip(_STATISTICS, (counts, means, variances + model.epsilon_), strict=True):
        setattr(model, name, value.astype(getattr(model, name).dtype))
    if model.priors is None:
        model.class_prior_ = model.class_count_ / model.class_count_.sum()


def _summarize(
    job: Job[GaussianNB], X: DeviceArray, groups: LabelGroups
) -> tuple[_Statistics, _Statistics]:
    """Return those of all the rows, without weights, and of each class. It overwrites `X`."""
    found = columns.mean_and_squares(job.device, X)
    overall = _Statistics(np.array([len(X)]), found.mean[None], found.squares[None] / len(X))
    means, counts = groups.center(X)
    X *= X
    return overall, _Statistics(counts, means, groups.means(X)[0])


def _joint_log_likelihood(job: Job[GaussianNB], X: Matrix, log_priors: HostArray) -> DeviceArray:
    assert not isinstance(X, CsrMatrix)
    model = job.model

    def upload() -> gaussians.Gaussians:
        precision_roots = model.var_.astype(np.float64) ** -0.5
        return gaussians.Gaussians.upload(job.device, model.theta_, precision_roots, log_priors)

    given = (log_priors.astype(np.float64).tobytes(),)
    resident = job.resident("gaussians", upload, ("theta_", "var_"), given=given)
    return resident.log_densities(job.device, X)


_POSTERIOR = Posterior(
    _joint_log_likelihood, lambda model: np.log(model.class_prior_), accept_sparse=False
)
_PARAMETERS = Parameters("var_smoothing", priors=ARRAY_OR_NONE)
SPECS = (_POSTERIOR.spec("GaussianNB", fit, partial_fit, _PARAMETERS),)
