"""Verification of SpectralClustering, whose labels follow from its graph unless something ties."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.manifold import spectral_verification
from pytest_gpuaccel.engine.verification import reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs, unverifiable
from pytest_gpuaccel.engine.verification.restarts import TIE

if TYPE_CHECKING:
    from sklearn.cluster import SpectralClustering

# Eigenvectors whose eigenvalues are nearer than this can be mixed by rounding.
_EIGENVALUE_TIE = 1e-8
# A coordinate's error grows as the root of its row's degree falls, and under this share it is all.
_MIN_ROOT_SHARE = 1e-10
# By what share the reruns change the affinities, which is about the error of the eigenvectors.
_PERTURBATION = 1e-9


def judge_fit(case: Comparison[SpectralClustering]) -> Finding:
    """Accept other labels only if scikit-learn gives them for our graph, changed by rounding."""
    if not (graph := spectral_verification.judge_graph(case)).agrees:
        return graph
    if not (gaps := case.attribute_gaps(["labels_"])):
        return graph
    ours, affinities = case.ours.labels_, case.ours.affinity_matrix_
    if _is_same_partition(ours, case.theirs.labels_):
        return as_good("it has the same clusters in another order")
    count = case.theirs.n_components or case.theirs.n_clusters
    L, roots = spectral_verification.normalized_laplacian(affinities)
    if np.diff(spectral_verification.smallest_eigenvalues(L, count + 1))[-1] < _EIGENVALUE_TIE:
        return unverifiable("the last eigenvalue ties with the next, so the embedding is arbitrary")
    if roots.min() < _MIN_ROOT_SHARE * roots.max():
        return unverifiable("some rows have so little affinity that rounding places them")
    seen = []
    for seed in reruns.SEEDS:
        given = reruns.perturbed(affinities, seed, _PERTURBATION)
        seen.append(case.refit({"X": (given + given.T) / 2}, affinity="precomputed").labels_)
        if _is_same_partition(ours, seen[-1]):
            return as_good(TIE)
    if all(_is_same_partition(seen[0], each) for each in seen):
        return differs(*gaps, "no tie explains that")
    return unverifiable(f"{TIE}, and its labels are unlike any of scikit-learn's")


def _is_same_partition(labels: HostArray, others: HostArray) -> bool:
    n_pairs = np.unique(np.stack([labels, others]), axis=1).shape[1]
    return n_pairs == len(np.unique(labels)) == len(np.unique(others))
