"""The decisions, votes and probabilities of a fitted kernel SVM on new rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.svm._sklearn import KernelSvm, libsvm_state
from pytest_gpuaccel.engine.svm.kernel_function import KernelEvaluator, KernelFunction

_PAIR_DECISIONS = Kernel.for_module(__file__, "pair_decisions")
_COUNT_VOTES = Kernel.for_module(__file__, "count_votes")
_PAIRWISE_COUPLING = Kernel.for_module(__file__, "pairwise_coupling")


class Predictor:
    """A fitted model on the device, with the rows that it is to predict.

    The CUDA kernels index by the model's attributes, which anyone can edit, so it checks them all.
    """

    def __init__(
        self,
        job: Job[KernelSvm],
        X: UserInput,
        *,
        has_classes: bool = True,
        vectors: Matrix | None = None,
    ) -> None:
        """`vectors` are the support vectors, where a fit has them on the device already."""
        model, self._job, self._device = job.model, job, job.device
        self._features = job.validate(
            X, reset=False, accept_sparse="csr", accept_large_sparse=False
        )
        self._state = state = libsvm_state(model)
        n_support = state.n_support.tolist() if has_classes else [state.coefficients.size, 0]
        self.n_classes, self._n_vectors = len(n_support), sum(n_support)
        self._n_pairs = self.n_classes * (self.n_classes - 1) // 2
        if (
            (self._features.is_sparse and not state.is_sparse)
            or min(n_support) < 0
            # scikit-learn's regression on sparse rows leaves its counts unset.
            or (n_support[0] != state.n_support[0] and not state.is_sparse)
            or state.coefficients.size != (self.n_classes - 1) * self._n_vectors
            or state.intercepts.shape != (self._n_pairs,)
        ):
            raise RefusedInput
        offsets = list(accumulate(n_support, initial=0))
        self._class_offsets = job.put_fitted("offsets", offsets, np.int64)
        self._intercepts = job.put_fitted("intercepts", state.intercepts)
        self._coefficients = job.put_fitted("coefficients", state.coefficients)
        self._support: DeviceArray | None = None
        if model.kernel == "precomputed":
            support = self._checked_support(model.support_)
            self._support = job.put_fitted("support", support, np.int64)
        # With no support vectors the function is never applied, so it needs no rows.
        name = model.kernel if self._n_vectors else "precomputed"
        function = KernelFunction(name, state.gamma, model.coef0, model.degree)
        # What has been subtracted from dense support vectors, and so must be from the rows.
        self._origin: DeviceArray | None = None
        if name == "precomputed":
            self._evaluator = KernelEvaluator(job.device, function, None)
            return
        self._check_vectors(model.support_vectors_)
        self._evaluator, self._origin = job.resident(
            "vectors",
            lambda: self._load_vectors(function, vectors),
            ("support_vectors_",),
            given=(name, *map(float, function[1:])),
        )

    def map_decisions(self, finish: Callable[[DeviceArray], DeviceArray]) -> Output:
        """Apply `finish` to each block of rows' decisions, which have a column for each pair."""
        compute = partial(self.decide, finish=finish)
        return self._job.map_rows(self._features, compute, np.float64, only_reads=True)

    def decide(self, X: Matrix, finish: Callable[[DeviceArray], DeviceArray]) -> DeviceArray:
        """As `map_decisions`, for rows that are on the device in float64."""
        blocks = [
            finish(self._decisions(X[rows]))
            for rows in row_blocks(len(X), 8 * (self._n_vectors + self._n_pairs))
        ]
        return blocks[0] if len(blocks) == 1 else self._device.xp.concatenate(blocks)

    def vote(self, decisions: DeviceArray, *, break_ties: bool) -> DeviceArray:
        """Return each row's class number: by votes, or to break ties by one-versus-rest scores."""
        shape = len(decisions), self.n_classes
        return self._count_votes(decisions, self._device.xp.empty(shape) if break_ties else None)

    def one_vs_rest_scores(self, decisions: DeviceArray) -> DeviceArray:
        """Return the decision function for `decision_function_shape="ovr"`."""
        scores = self._device.xp.empty((len(decisions), self.n_classes))
        self._count_votes(decisions, scores)
        return scores

    def probabilities(self, decisions: DeviceArray) -> DeviceArray:
        """Return each class's probability, by Platt's sigmoids and pairwise coupling."""
        xp, n_rows = self._device.xp, len(decisions)
        if self._state.sigmoids.shape != (2, self._n_pairs):
            raise RefusedInput
        shape = n_rows, self.n_classes
        scratch, probabilities = xp.empty(shape), xp.empty(shape)
        sigmoids = self._job.put_fitted("sigmoids", self._state.sigmoids)
        arguments = decisions, n_rows, self.n_classes, sigmoids, scratch, probabilities
        self._device.launch(_PAIRWISE_COUPLING, None, n_rows, *arguments)
        return probabilities

    def _count_votes(self, decisions: DeviceArray, scores: DeviceArray | None) -> DeviceArray:
        n_rows = len(decisions)
        winners = self._device.xp.empty(n_rows, np.int32)
        arguments = decisions, n_rows, self.n_classes, scores, winners
        self._device.launch(_COUNT_VOTES, None, n_rows, *arguments)
        return winners

    def _checked_support(self, support: HostArray) -> HostArray:
        n_features = self._features.array.shape[1]
        if self._state.is_sparse or support.shape != (self._n_vectors,):
            raise RefusedInput
        if ((support < 0) | (support >= n_features)).any():
            raise RefusedInput
        return support

    def _check_vectors(self, vectors: Any) -> None:
        if vectors.shape != (self._n_vectors, self._features.array.shape[1]):
            raise RefusedInput
        if sparse.issparse(vectors) != self._state.is_sparse:
            raise RefusedInput

    def _load_vectors(
        self, function: KernelFunction, vectors: Matrix | None
    ) -> tuple[KernelEvaluator, DeviceArray | None]:
        """Upload `support_vectors_`, an array or a sparse matrix. Return any origin too."""
        job, host_vectors, origin = self._job, self._job.model.support_vectors_, None
        if vectors is None and self._state.is_sparse:
            rows = host_vectors.tocsr().astype(np.float64, copy=False)
            vectors = CsrMatrix.upload(self._device, rows)
        elif vectors is None:
            vectors = job.put(host_vectors)
        if isinstance(vectors, CsrMatrix):
            _ = vectors.T  # which is made once, and so before other threads can ask for it
        elif function.name == "rbf":
            # Distances come from products, which lose digits far from the origin.
            origin = job.put(host_vectors[:: -(-len(host_vectors) // 64)].mean(axis=0))
            vectors = vectors - origin
        return KernelEvaluator(self._device, function, vectors), origin

    def _decisions(self, X: Matrix) -> DeviceArray:
        device, evaluator, kernel_values = self._device, self._evaluator, None
        if self._n_vectors and self._support is not None:
            kernel_values = device.xp.take(X, self._support, axis=1)
        elif self._n_vectors:
            kernel_values = evaluator.values(X, self._origin)
        decisions = device.xp.empty((len(X), self._n_pairs))
        sizes = len(X), self._n_vectors, self._class_offsets, self.n_classes
        arguments = kernel_values, *sizes, self._coefficients, self._intercepts, decisions
        device.launch(_PAIR_DECISIONS, None, decisions.size * WARP_SIZE, *arguments)
        return decisions
