"""The steps of mini-batch k-means (Sculley, 2010), with scikit-learn's draws and rules.

After any step, scikit-learn may stop, or move the centres that have few rows to random rows. Both
depend on that step's result, and the second takes draws from the generator of the batches. So
steps are queued as if neither happened, and the host reads all their results with one wait. Where
one does happen, it drops the later steps, and puts the generator back to that point.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.cluster import _sklearn
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers
from pytest_gpuaccel.engine.cluster.minibatch_updates import Step, rows_at, take_steps
from pytest_gpuaccel.engine.cluster.streamed_samples import AnySamples
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

if TYPE_CHECKING:
    from sklearn.cluster import MiniBatchKMeans

_MIN_QUEUED_STEPS, _MAX_QUEUED_STEPS = 4, 32


class _BatchDraws:
    """Draws the rows of batches as the installed scikit-learn does, for several steps at once."""

    def __init__(self, samples: AnySamples, size: int, generator: np.random.RandomState) -> None:
        self._samples, self._size, self._generator = samples, size, generator
        self._cumulative = None
        if _sklearn.BATCHES_ARE_DRAWN_BY_WEIGHT:
            # `choice` would work this out again for each batch, which is most of its time.
            probabilities = samples.probabilities
            if not probabilities.min() > 0:
                generator.choice(len(probabilities), 0, p=probabilities)  # raises if any is invalid
            self._cumulative = np.cumsum(probabilities, dtype=np.float64)
            self._cumulative /= self._cumulative[-1]
            # How far, in rows, a row's share can end from where it would with equal weights.
            ends = self._cumulative * len(probabilities)
            self._drift = abs(ends - np.arange(1, len(ends) + 1)).max() + len(ends) * 1e-15

    def draw(self, count: int) -> tuple[HostArray, HostArray]:
        """Return the indices and the weights of so many batches, in a row for each."""
        drawn, weights = self.skip(count), self._samples.host_weights
        if self._cumulative is None:
            return drawn, weights[drawn].astype(np.float64)
        # With equal weights nearly no guess is in doubt, and a search takes ten times as long.
        places = drawn * len(self._cumulative)
        rows, is_in_doubt = places.astype(np.intp), abs(places - np.rint(places)) <= self._drift
        rows[is_in_doubt] = self._cumulative.searchsorted(drawn[is_in_doubt], side="right")
        return rows, np.ones(drawn.shape)

    def skip(self, count: int) -> HostArray:
        """Advance the generator by so many batches, and return its raw draws."""
        if self._cumulative is None:
            return self._generator.randint(0, len(self._samples.X), (count, self._size))
        return self._generator.random_sample((count, self._size))


def run_minibatches(
    model: MiniBatchKMeans, samples: AnySamples, centers: Centers, generator: np.random.RandomState
) -> tuple[Centers, int]:
    """Return the last centres and the number of steps. Set the model's private attributes."""
    device, (n_samples, n_features) = samples.device, samples.X.shape
    batch_size = _sklearn.minibatch_sizes(model).batch
    n_steps, draws = (
        model.max_iter * n_samples // batch_size,
        _BatchDraws(samples, batch_size, generator),
    )
    row_bytes = samples.X.nbytes // n_samples + 32
    step_bytes = model.n_clusters * n_features * samples.X.dtype.itemsize + batch_size * row_bytes
    budget = min(blocks.BLOCK_BYTES, getattr(samples.X, "block_bytes", blocks.BLOCK_BYTES))
    max_queued = min(max(budget // step_bytes, 1), _MAX_QUEUED_STEPS)
    n_done = last_reassigned = 0
    while True:
        # The longer it has gone without a reassignment, the more steps are worth the risk.
        count = min(_MIN_QUEUED_STEPS + n_done - last_reassigned, max_queued, n_steps - n_done)
        before = generator.get_state(legacy=False)
        indices, weights = draws.draw(count)
        counts = _sklearn.minibatch_counts(model)
        steps = take_steps(samples, indices, device.upload(weights), centers, counts)
        for position, step in enumerate(steps):
            reassigned = record_step(model, step, batch_size)
            if reassigned.any():
                generator.set_state(before)
                draws.skip(position + 1)
                batch = rows_at(samples, indices[position])
                kept = reassign(model, device, batch, step, reassigned, generator)
            else:
                kept = step
            n_done += 1
            progress = n_done - 1, n_steps, n_samples, float(kept.shifts.sum()), step.inertia
            if _sklearn.has_minibatch_converged(model, *progress) or n_done == n_steps:
                if kept is step:
                    generator.set_state(before)
                    draws.skip(position + 1)
                return kept.centers, n_done
            if kept is not step:
                last_reassigned = n_done
                break
        centers = kept.centers


def record_step(model: MiniBatchKMeans, step: Step, n_rows: int) -> HostArray:
    """Give the model the step's counts, and return a mask of the centres that must now move."""
    counts, is_due = step.counts.copy(), _sklearn.is_reassignment_due(model)
    is_light = np.zeros(len(counts), bool)
    if is_due and model.reassignment_ratio > 0:
        is_light = counts < model.reassignment_ratio * counts.max()
        if 2 * is_light.sum() > n_rows:
            # The sort's order decides among equal counts, so it must be NumPy's default.
            is_light[np.argsort(counts)[n_rows // 2 :]] = False
        counts[is_light] = counts[~is_light].min()
    _sklearn.set_minibatch_counts(model, counts)
    return is_light


def reassign(
    model: MiniBatchKMeans,
    device: Device,
    batch: Matrix,
    step: Step,
    reassigned: HostArray,
    generator: np.random.RandomState,
) -> Step:
    """Move the masked centres to random rows of the batch."""
    drawn = device.upload(generator.choice(len(batch), reassigned.sum(), replace=False))
    if model.verbose:
        print(f"[MiniBatchKMeans] Reassigning {len(drawn)} cluster centers.")
    rows = batch.dense(drawn) if isinstance(batch, CsrMatrix) else batch[drawn]
    clusters, shifts = device.upload(np.flatnonzero(reassigned)), step.shifts.copy()
    points, bias = step.centers
    points[clusters] = rows
    # All in one way, so that a centre that now repeats another ties with it exactly.
    bias[...] = (points * points).sum(axis=1) / -2
    if model.tol > 0:  # or nothing reads the shifts
        moves = rows - step.earlier_points[clusters]
        shifts[reassigned] = device.download((moves * moves).sum(axis=1))
    return step._replace(shifts=shifts)
