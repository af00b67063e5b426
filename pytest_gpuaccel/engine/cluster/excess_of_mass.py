"""Selects HDBSCAN's clusters by their excess of mass, in time that grows with their number.

scikit-learn's selection grows with its square, which on many points is most of a fit. This gives
the same labels and probabilities, where the root is no cluster and there is no epsilon.

The condensed tree has a row for each point or cluster that leaves its parent cluster, with lambda,
one over the distance, at which it does. Clusters are numbered after the points, parents first.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray

# Up to so many points, scikit-learn's own selection takes a few milliseconds.
MAX_PLAIN_POINTS = 4096
_NOISE = -1


def select_clusters(
    condensed: HostArray, n_points: int, max_cluster_size: int | None
) -> tuple[HostArray, HostArray]:
    """Return each point's label and probability."""
    parents, children = condensed["parent"] - n_points, condensed["child"] - n_points
    lambdas, sizes, is_cluster = condensed["value"], condensed["cluster_size"], children >= 0
    n_clusters = int(parents.max()) + 1
    by_cluster = np.zeros(n_clusters, condensed.dtype)
    by_cluster[children[is_cluster]] = condensed[is_cluster]
    with np.errstate(invalid="ignore"):  # duplicates leave at infinity
        masses = (lambdas - by_cluster["value"][parents]) * sizes
    is_too_large = by_cluster["cluster_size"] > (max_cluster_size or n_points)
    owners = _selected_ancestors(
        (by_cluster["parent"] - n_points).tolist(),
        np.bincount(parents, masses).tolist(),
        is_too_large.tolist(),
    )
    numbers = np.cumsum(owners == np.arange(n_clusters)) - 1
    points, own = children[~is_cluster] + n_points, owners[parents[~is_cluster]]
    labels, probabilities = np.empty(n_points, np.intp), np.empty(n_points)
    labels[points] = np.where(own == _NOISE, _NOISE, numbers[own])
    left, death = lambdas[~is_cluster], _deaths(parents, lambdas, n_clusters)[own]
    with np.errstate(all="ignore"):
        shares = np.where((death == 0) | np.isinf(left), 1, np.minimum(left, death) / death)
    probabilities[points] = np.where(own == _NOISE, 0, shares)
    return labels, probabilities


def _selected_ancestors(
    parents: list[int], stabilities: list[float], is_too_large: list[bool]
) -> HostArray:
    """Return, for each cluster, the selected one that it is or lies in, if there is any."""
    n_clusters = len(parents)
    of_children, is_kept = [0.0] * n_clusters, [False] * n_clusters
    for cluster in range(n_clusters - 1, 0, -1):
        is_split = of_children[cluster] > stabilities[cluster] or is_too_large[cluster]
        is_kept[cluster] = not is_split
        of_children[parents[cluster]] += (of_children if is_split else stabilities)[cluster]
    owners = [_NOISE] * n_clusters
    for cluster in range(1, n_clusters):
        above = owners[parents[cluster]]
        owners[cluster] = cluster if above == _NOISE and is_kept[cluster] else above
    return np.array(owners)


def _deaths(parents: HostArray, lambdas: HostArray, n_clusters: int) -> HostArray:
    """Return each cluster's largest lambda, in its last run of rows alone, as scikit-learn does."""
    starts = np.flatnonzero(np.diff(parents, prepend=-1))
    last_runs = np.zeros(n_clusters, np.intp)
    np.maximum.at(last_runs, parents[starts], np.arange(len(starts)))
    return np.maximum.reduceat(lambdas, starts)[last_runs]
