"""What a fitted kernel SVM makes of new rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import WARP_THREADS, Kernel
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.svm._sklearn import libsvm_state
from pytest_gpuaccel.engine.svm.similarity import KernelFunction, Similarity

_PAIR_DECISIONS = Kernel.for_module(__file__, "pair_decisions")
_TALLY_VOTES = Kernel.for_module(__file__, "tally_votes")
_COUPLE_CHANCES = Kernel.for_module(__file__, "couple_chances")


class Decider:
    """Kernels index by the model's attributes, which anyone can edit: so all are checked here."""

    def __init__(self, job: Job, X: Any, *, regresses: bool = False) -> None:
        model, self._job, self._device = job.model, job, job.device
        self._features = job.validate(
            X, reset=False, accept_sparse="csr", accept_large_sparse=False
        )
        self._state = state = libsvm_state(model)
        counts = np.array([state.coefficients.size, 0] if regresses else state.counts, np.int64)
        self.classes, self._vectors = len(counts), int(counts.sum())
        self._pairs = self.classes * (self.classes - 1) // 2
        if (
            (self._features.is_sparse and not state.is_sparse)
            or counts.min() < 0
            # A stock regression on sparse rows leaves its counts unset.
            or (counts[0] != state.counts[0] and not state.is_sparse)
            or state.coefficients.size != (self.classes - 1) * self._vectors
            or state.intercepts.shape != (self._pairs,)
        ):
            raise RefusedInput
        self._starts = job.put(np.append(0, counts.cumsum()), np.int64)
        self._weights = job.put(np.append(state.intercepts, state.coefficients))
        self._support = self._origin = points = None
        if model.kernel == "precomputed":
            self._support = job.put(self._checked_support(model.support_), np.int64)
        elif self._vectors:
            points = self._load_vectors(model.support_vectors_)
        # With no support vectors there is nothing to be similar to, in any way.
        name = model.kernel if self._vectors else "precomputed"
        function = KernelFunction(name, state.gamma, model.coef0, model.degree)
        self._similarity = Similarity(job.device, function, points)

    def map(self, finish: Callable[[DeviceArray], DeviceArray]) -> Any:
        """`finish` takes the decisions of some rows, with a column for each pair of classes."""

        def compute(X: Matrix) -> DeviceArray:
            X = X if self._origin is None else X - self._origin
            squares = self._similarity.squares_of(X)
            found = [
                finish(self._decide(X[rows], None if squares is None else squares[rows]))
                for rows in row_blocks(len(X), 8 * (self._vectors + self._pairs))
            ]
            return found[0] if len(found) == 1 else self._device.xp.concatenate(found)

        return self._job.map_rows(self._features, compute, np.float64)

    def tally(self, decisions: DeviceArray, *, scored: bool) -> tuple[DeviceArray, DeviceArray]:
        """Each row's class; and if `scored`, its one-versus-rest scores, which then decide."""
        xp, rows = self._device.xp, len(decisions)
        winners = xp.empty(rows, np.int32)
        scores = xp.empty((rows, self.classes)) if scored else None
        arguments = decisions, rows, self.classes, scores, winners
        self._device.launch(_TALLY_VOTES, None, rows, *arguments)
        return winners, scores

    def chances(self, decisions: DeviceArray) -> DeviceArray:
        xp, rows = self._device.xp, len(decisions)
        if self._state.sigmoids.shape != (2, self._pairs):
            raise RefusedInput
        pulls, chances = xp.empty((rows, self.classes)), xp.empty((rows, self.classes))
        sigmoids = self._job.put(self._state.sigmoids)
        arguments = decisions, rows, self.classes, sigmoids, pulls, chances
        self._device.launch(_COUPLE_CHANCES, None, rows, *arguments)
        return chances

    def _checked_support(self, support: HostArray) -> HostArray:
        width = self._features.array.shape[1]
        if self._state.is_sparse or support.shape != (self._vectors,):
            raise RefusedInput
        if ((support < 0) | (support >= width)).any():
            raise RefusedInput
        return support

    def _load_vectors(self, vectors: Any) -> Matrix:
        if vectors.shape != (self._vectors, self._features.array.shape[1]):
            raise RefusedInput
        if sparse.issparse(vectors) != self._state.is_sparse:
            raise RefusedInput
        if self._state.is_sparse:
            return CsrMatrix.upload(self._device, vectors.tocsr().astype(np.float64, copy=False))
        points = self._job.put(vectors)
        if self._job.model.kernel != "rbf":
            return points
        # Distances come from products, which lose digits far from the origin.
        self._origin = self._job.put(vectors[:: -(-len(vectors) // 64)].mean(axis=0))
        return points - self._origin

    def _decide(self, X: Matrix, squares: DeviceArray) -> DeviceArray:
        device, similarity, values = self._device, self._similarity, None
        if self._vectors and self._support is not None:
            values = device.xp.take(X, self._support, axis=1)
        elif self._vectors:
            values = similarity.apply(similarity.products(X), squares)
        decisions = device.xp.empty((len(X), self._pairs))
        weights = self._weights[self._pairs :], self._weights
        arguments = values, len(X), self._vectors, self._starts, self.classes, *weights, decisions
        device.launch(_PAIR_DECISIONS, None, decisions.size * WARP_THREADS, *arguments)
        return decisions
