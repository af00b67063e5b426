"""What the naive Bayes classifiers share: reading a batch, and predicting from a likelihood.

In a fit, the GPU sums each class's rows. scikit-learn fits on a row or two of each class, for its
checks of the labels and the priors, and for the attributes' dtypes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import encode_labels, label_sample, output_labels
from pytest_gpuaccel.engine.metrics import accuracy
from pytest_gpuaccel.engine.naive_bayes import verification
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.primitives import softmax
from pytest_gpuaccel.engine.primitives.groups import LabelGroups
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, blocks_of, put_beside
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB


NaiveBayes = TypeVar("NaiveBayes", bound="BernoulliNB | ComplementNB | GaussianNB | MultinomialNB")
# A context that gives the function through which each block of some features goes first.
Reader: TypeAlias = AbstractContextManager[Callable[[Matrix], Matrix]]


class Batch(NamedTuple):
    """The validated arguments of `fit` or `partial_fit`."""

    features: Features
    # Each row's class, by its place in `classes`.
    codes: HostArray
    weights: HostArray | None
    # The classes that occur, and a few labels that stand for all of `y`.
    classes: HostArray
    sample_labels: HostArray

    def blocks(self, job: Job[NaiveBayes], X: Rows) -> Iterator[tuple[Any, LabelGroups]]:
        """Yield each block of the loaded or streamed features, with its labels and weights."""
        device = job.device
        labels = put_beside(device, X, self.codes.astype(np.int32))
        for _, block, codes, weights in blocks_of(X, labels, job.put_weights(self.weights, X)):
            own_weights = device.xp.ones(len(block)) if weights is None else weights
            yield block, LabelGroups(device, codes, own_weights, len(self.classes))


def read_batch(
    job: Job[NaiveBayes], X: UserInput, y: UserInput, sample_weight: UserInput, **checks: object
) -> Batch:
    """Validate the arguments, and number the labels."""
    features, labels = job.validate_with_target(X, y, **checks)
    classes, codes = encode_labels(labels)
    weights = None
    if sample_weight is not None:
        weights = sklearn_private.check_sample_weight(sample_weight, len(labels), np.float64)
    return Batch(features, codes, weights, classes, label_sample(labels, classes))


@dataclass(frozen=True)
class Posterior(Generic[NaiveBayes]):
    """A classifier's predicting methods, given its joint log likelihood."""

    # Takes the rows and the log priors. Gives float64, with a row for each class.
    joint_log_likelihood: Callable[[Job[NaiveBayes], Matrix, HostArray], DeviceArray]
    log_priors: Callable[[NaiveBayes], HostArray]
    accept_sparse: str | bool
    reader: Callable[[Job[NaiveBayes], Features], Reader] = lambda *_: nullcontext(lambda X: X)

    def predict(self, job: Job[NaiveBayes], X: UserInput) -> Output:
        return output_labels(job, self._labels(job, X))

    def score(
        self, job: Job[NaiveBayes], X: UserInput, y: UserInput, sample_weight: UserInput = None
    ) -> float:
        return accuracy(y, self._labels(job, X), sample_weight)

    def probabilities(
        self, job: Job[NaiveBayes], X: UserInput, *, joint: bool = False, log: bool = True
    ) -> Output:
        """Return each class's posterior, or with `joint` its joint likelihood."""

        def finish(scores: DeviceArray, dtype: DTypeLike) -> DeviceArray:
            if not joint:
                softmax.log_softmax(job.device, scores)
            return (scores if log else job.device.xp.exp(scores)).T.astype(dtype, order="C")

        return self._map_rows(job, X, finish)

    def spec(
        self,
        name: str,
        fit: Callable[..., None],
        partial_fit: Callable[..., None],
        parameters: Parameters,
    ) -> EstimatorSpec:
        """Declare the classifier, with these methods and its two fits."""
        methods: dict[str, Callable[..., object]] = {
            "fit": fit,
            "partial_fit": partial_fit,
            "predict": self.predict,
            "predict_joint_log_proba": partial(self.probabilities, joint=True),
            "predict_log_proba": self.probabilities,
            "predict_proba": partial(self.probabilities, log=False),
            "score": self.score,
        }
        return EstimatorSpec(
            name,
            methods,
            parameters=parameters,
            delegates={"predict_proba": ("predict_log_proba",)},
            verifier=Verifier(
                judge_fit=verification.judge_fit, judge_output=verification.judge_output
            ),
        )

    def _labels(self, job: Job[NaiveBayes], X: UserInput) -> HostArray:
        codes = self._map_rows(job.to_host, X, lambda scores, _: scores.argmax(axis=0))
        return job.model.classes_[codes]

    def _map_rows(
        self,
        job: Job[NaiveBayes],
        X: UserInput,
        finish: Callable[[DeviceArray, DTypeLike], DeviceArray],
    ) -> Output:
        features = job.validate(X, reset=False, dtype="numeric", accept_sparse=self.accept_sparse)
        dtype = np.result_type(features.array.dtype, job.model.class_count_.dtype)
        log_priors = self.log_priors(job.model)
        with self.reader(job, features) as read:
            return job.map_rows(
                features,
                lambda X: finish(self.joint_log_likelihood(job, read(X), log_priors), dtype),
            )
