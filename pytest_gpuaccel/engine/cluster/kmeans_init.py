"""The initial centres of k-means, from the same random draws as scikit-learn's.

Greedy k-means++ (Arthur and Vassilvitskii, 2007) draws the first centre in proportion to the
weights w. Let D(x) be the distance from x to the nearest centre so far. For each further centre, it
draws 2 + floor(ln k) candidates with probability

    P(x_i) = w_i D(x_i)^2 / sum_j w_j D(x_j)^2

and keeps the candidate c with the least potential, sum_i w_i min(D(x_i), |x_i - c|)^2.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.cluster.streamed_samples import StreamedSamples
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import dense_block
from pytest_gpuaccel.engine.primitives.streamed import blocks_of, put_beside
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.cluster import KMeans, MiniBatchKMeans


def initial_centers(
    model: KMeans | MiniBatchKMeans,
    samples: Samples | StreamedSamples,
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
    """Return the indices of the rows that greedy k-means++ chooses as centres."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    n_local_trials = n_local_trials or _default_trials(n_clusters)
    first = generator.choice(len(X), p=samples.probabilities)
    chosen = [first]
    closest = squared_distances(device, X, dense_block(X, slice(first, first + 1)))[0]
    while len(chosen) < n_clusters:
        cumulative = xp.cumsum(closest * samples.weights)
        draws = device.upload(generator.uniform(size=n_local_trials)) * cumulative[-1]
        candidates = xp.searchsorted(cumulative[:-1], draws)
        distances = squared_distances(device, X, samples.take(candidates))
        xp.minimum(distances, closest, out=distances)
        best = int(device.download(distances @ samples.weights).argmin())
        chosen.append(int(device.download(candidates)[best]))
        closest = distances[best].copy()
        del cumulative, distances  # before the next are allocated
    return chosen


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
        best = int(potentials.sum(axis=0).argmin())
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
