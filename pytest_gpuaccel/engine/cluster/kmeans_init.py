"""The initial centres of k-means, from the same random draws as scikit-learn's.

Greedy k-means++ (Arthur and Vassilvitskii, 2007) draws the first centre in proportion to the
weights w. Let D(x) be the distance from x to the nearest centre so far. For each further centre, it
draws 2 + floor(ln k) candidates with probability

    P(x_i) = w_i D(x_i)^2 / sum_j w_j D(x_j)^2

and keeps the candidate c with the least potential, sum_i w_i min(D(x_i), |x_i - c|)^2.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.cluster.streamed_samples import AnySamples, StreamedSamples
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.primitives.streamed import blocks_of, put_beside
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.cluster import KMeans, MiniBatchKMeans

_CANDIDATE_POTENTIALS = Kernel.for_module(__file__, "candidate_potentials")
_DRAW_CANDIDATES = Kernel.for_module(__file__, "draw_candidates")
# A chunk has a multiple of the rows that a block takes at once.
_MAX_CHUNKS, _CHUNK_STEP = RESIDENT_THREADS // BLOCK_THREADS, 32
# As in draw_candidates.cu.
_TIE = 1e-13


class _Seeding(NamedTuple):
    """The struct in seeding.cuh."""

    n_rows: int
    n_trials: int
    chunk_rows: int
    n_chunks: int
    weights: DeviceArray
    closest: DeviceArray
    potentials: DeviceArray


def initial_centers(
    model: KMeans | MiniBatchKMeans,
    samples: AnySamples,
    generator: np.random.RandomState,
) -> HostArray:
    """Return the centres that the model's `init` asks for, relative to the samples' origin."""
    n_samples, n_features = samples.X.shape
    if not isinstance(model.init, str):
        given = check_array(model.init, dtype=samples.X.dtype, order="C")
        if given.shape != (model.n_clusters, n_features):
            raise RefusedInput
        return given - samples.origin
    if model.init == "random":
        drawn = generator.choice(
            n_samples, model.n_clusters, replace=False, p=samples.probabilities
        )
        return samples.download_rows(drawn)
    if isinstance(samples, StreamedSamples):
        return samples.download_rows(
            _kmeans_plusplus_by_blocks(samples, model.n_clusters, generator)
        )
    return samples.download_rows(kmeans_plusplus(samples, model.n_clusters, generator))


def kmeans_plusplus(
    samples: Samples,
    n_clusters: int,
    generator: np.random.RandomState,
    n_local_trials: int | None = None,
) -> list[int]:
    """Return the indices of the rows that greedy k-means++ chooses as centres, with one wait."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    n_trials = int(n_local_trials or _default_trials(n_clusters))
    first = generator.choice(len(X), p=samples.probabilities)
    # The last round's draws are never judged.
    shares = np.vstack([generator.uniform(size=(n_clusters - 1, n_trials)), np.zeros(n_trials)])
    chunk_rows = -(-len(X) // (_MAX_CHUNKS * _CHUNK_STEP)) * _CHUNK_STEP
    n_chunks = -(-len(X) // chunk_rows)
    closest, potentials = (
        xp.full((len(X), n_trials), np.inf, X.dtype),
        xp.empty((n_trials, n_chunks)),
    )
    seeding = _Seeding(len(X), n_trials, chunk_rows, n_chunks, samples.weights, closest, potentials)
    # For each round, the place of the candidate that the one before it kept, and then its own.
    rounds = device.upload(np.tile(np.int64([0, *[first] * n_trials]), (n_clusters + 1, 1)))
    best, candidates = rounds[0, :1], rounds[0, 1:]
    for own_shares, following in zip(device.upload(shares), rounds[1:], strict=True):
        if isinstance(X, CsrMatrix):
            rows, given = None, squared_distances(device, X, X.dense(candidates))
        else:
            rows, given = X, None
        arguments = rows, X.shape[1], given, candidates, best, seeding
        device.launch(_CANDIDATE_POTENTIALS, X.dtype, n_chunks * BLOCK_THREADS, *arguments)
        best, candidates = following[:1], following[1:]
        device.launch(
            _DRAW_CANDIDATES,
            X.dtype,
            n_trials * BLOCK_THREADS,
            seeding,
            own_shares,
            best,
            candidates,
        )
    device.wait()
    found = device.download(rounds)
    return found[np.arange(n_clusters), 1 + found[1:, 0]].tolist()


def _default_trials(n_clusters: int) -> int:
    return 2 + int(np.log(n_clusters))


def _kmeans_plusplus_by_blocks(
    samples: StreamedSamples, n_clusters: int, generator: np.random.RandomState
) -> list[int]:
    """As `kmeans_plusplus`, with one pass for each centre.

    The pass that judges the candidates keeps each block's part of their potentials. So the next
    draws find their blocks on the host, and only those blocks are uploaded to find their rows.
    """
    X, chosen = samples.X, [int(generator.choice(len(samples.X), p=samples.probabilities))]
    # Each row's squared distance to the nearest centre, of all but the last that was chosen.
    closest = np.full(len(X), np.inf)
    candidates = chosen.copy()
    while n_clusters > 1:
        closest, blocks, potentials = _potentials(samples, closest, chosen[-1], candidates)
        totals = potentials.sum(axis=0)
        best = int((totals * (1 - _TIE) <= totals.min()).argmax())
        if len(candidates) > 1:
            chosen.append(candidates[best])
        if len(chosen) == n_clusters:
            break
        ends = potentials[:, best].cumsum()
        draws = generator.uniform(size=_default_trials(n_clusters)) * ends[-1]
        numbers = np.searchsorted(ends[:-1], draws)
        candidates = [
            _drawn_row(samples, blocks[number], closest, chosen[-1], remainder)
            for number, remainder in zip(numbers, draws - np.append(0, ends)[numbers], strict=True)
        ]
    return chosen


def _potentials(
    samples: StreamedSamples, closest: HostArray, last: int, candidates: list[int]
) -> tuple[HostArray, list[slice], HostArray]:
    """Return `closest` with `last` counted, the blocks, and `potentials[block][candidate]`."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    points, blocks, potentials = X[np.array([last, *candidates])], [], []

    def updated() -> Iterator[DeviceArray]:
        streamed = put_beside(device, X, closest)
        for rows, block, own, weights in blocks_of(X, streamed, samples.weights):
            distances = squared_distances(device, block, points)
            xp.minimum(own, distances[0], out=own)
            xp.minimum(distances, own, out=distances)
            blocks.append(rows)
            potentials.append(distances[1:] @ samples.weights_or_ones(weights, len(block)))
            yield own

    return device.download_blocks(updated(), len(X)), blocks, device.download(xp.stack(potentials))


def _drawn_row(
    samples: StreamedSamples, rows: slice, closest: HostArray, last: int, draw: float
) -> int:
    """Return the row of this block at which its cumulative potential reaches `draw`."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    distances = squared_distances(device, X[rows], X[last : last + 1])[0]
    xp.minimum(distances, device.upload(closest[rows]), out=distances)
    cumulative = xp.cumsum(
        distances if samples.weights is None else distances * samples.weights[rows]
    )
    found = xp.searchsorted(cumulative, device.upload(np.array([draw])))
    return min(rows.start + int(device.download(found)[0]), rows.stop - 1)
