"""Selects HDBSCAN's clusters by their excess of mass, with whole-array steps.

scikit-learn's selection grows with the square of the clusters' number, and on many points is most
of a fit. This gives the same labels and probabilities, where the root is no cluster and there is no
epsilon.

The single-linkage tree's nodes are its points and then its merges, with the root last. A merge of
two large nodes splits a cluster in two. At any other large merge, the points under each small side
leave the cluster, at lambda, one over the merge's distance.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from pytest_gpuaccel.device.arrays import HostArray

# Up to so many points, scikit-learn's own selection takes a few milliseconds.
MAX_PLAIN_POINTS = 4096
_NOISE = -1


def select_clusters(
    linkage: HostArray, min_cluster_size: int, max_cluster_size: int | None
) -> tuple[HostArray, HostArray]:
    """Return each point's label and probability."""
    n_points, sides = (
        len(linkage) + 1,
        np.column_stack([linkage["left_node"], linkage["right_node"]]),
    )
    sizes = np.append(np.ones(n_points, np.intp), linkage["cluster_size"])
    with np.errstate(divide="ignore"):  # duplicates leave at infinity
        lambdas = np.append(np.zeros(n_points), 1 / abs(linkage["value"]))
    parents = np.full(len(sizes), len(sizes) - 1)
    parents[sides] = np.arange(n_points, len(sizes))[:, None]
    is_large = sizes >= min_cluster_size
    is_large[-1] = True
    # Each cluster's top node, in the order of the clusters' numbers.
    tops = _cluster_tops(sides, is_large)
    numbers = np.full(len(sizes), -1)
    numbers[tops] = np.arange(len(tops))
    above = (parents[n_points:] - n_points).astype(np.int32)
    clusters = numbers.copy()
    clusters[n_points:] = numbers[n_points:][_nearest_marked(above, numbers[n_points:] >= 0)]
    exits = _nearest_marked(above, is_large[n_points:])[parents[:n_points] - n_points] + n_points

    # A term for each point and each child cluster, added from the top down as scikit-learn does.
    splits, counts = parents[tops[1:]], np.bincount(exits, minlength=len(sizes))
    counts[splits] = 2
    merges = np.repeat(np.arange(len(sizes))[::-1], counts[::-1])
    term_sizes = np.ones(len(merges))
    term_sizes[len(merges) - counts.cumsum()[splits] + np.arange(len(splits)) % 2] = sizes[tops[1:]]
    births, deaths = np.append(0, lambdas[splits]), np.zeros(len(tops))
    with np.errstate(invalid="ignore"):
        masses = (lambdas[merges] - births[clusters[merges]]) * term_sizes
    np.maximum.at(deaths, clusters[merges], lambdas[merges])
    owners = _selected_ancestors(
        clusters[parents[tops]].tolist(),
        np.bincount(clusters[merges], masses).tolist(),
        (sizes[tops] > (max_cluster_size or n_points)).tolist(),
    )

    labels, own = np.cumsum(owners == np.arange(len(tops))) - 1, owners[clusters[exits]]
    left, death = lambdas[exits], deaths[own]
    with np.errstate(all="ignore"):
        shares = np.where((death == 0) | np.isinf(left), 1, np.minimum(left, death) / death)
    return np.where(own == _NOISE, _NOISE, labels[own]), np.where(own == _NOISE, 0, shares)


def _cluster_tops(sides: HostArray, is_large: HostArray) -> HostArray:
    """Return the root, and then the two sides of each split, breadth first."""
    n_nodes, n_points, has_large = len(is_large), len(sides) + 1, is_large[sides]
    indptr = np.append(np.zeros(n_points + 1, np.int32), has_large.cumsum(dtype=np.int32)[1::2])
    edges = np.ones(indptr[-1]), sides[has_large].astype(np.int32), indptr
    tree = sparse.csr_array(edges, (n_nodes, n_nodes))
    merges = breadth_first_order(tree, n_nodes - 1, return_predecessors=False) - n_points
    return np.append(n_nodes - 1, sides[merges[has_large[merges, 0] & has_large[merges, 1]]])


def _nearest_marked(parents: HostArray, is_marked: HostArray) -> HostArray:
    """Return each node if it is marked, or else its nearest marked ancestor, by pointer jumping."""
    found = np.where(is_marked, np.arange(len(parents), dtype=parents.dtype), parents)
    while not np.array_equal(found, further := found.take(found)):
        found = further
    return found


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
