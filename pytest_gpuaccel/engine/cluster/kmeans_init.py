"""The initial centres of k-means, from the same random draws as scikit-learn's.

Greedy k-means++ (Arthur and Vassilvitskii, 2007) draws the first centre in proportion to the
weights w. Let D(x) be the distance from x to the nearest centre so far. For each further centre, it
draws 2 + floor(ln k) candidates with probability

    P(x_i) = w_i D(x_i)^2 / sum_j w_j D(x_j)^2

and keeps the candidate c with the least potential, sum_i w_i min(D(x_i), |x_i - c|)^2.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import dense_block
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.cluster import KMeans


def initial_centers(model: KMeans, samples: Samples, generator: np.random.RandomState) -> HostArray:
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
    return samples.download_rows(kmeans_plusplus(samples, model.n_clusters, generator))


def kmeans_plusplus(
    samples: Samples,
    n_clusters: int,
    generator: np.random.RandomState,
    n_local_trials: int | None = None,
) -> list[int]:
    """Return the indices of the rows that greedy k-means++ chooses as centres."""
    device, xp, X = samples.device, samples.device.xp, samples.X
    n_local_trials = n_local_trials or 2 + int(np.log(n_clusters))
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
