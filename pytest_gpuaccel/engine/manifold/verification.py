"""Embeddings, which rounding soon sends different ways, judged by the neighbours that they keep."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from scipy.special import rel_entr
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors

from pytest_gpuaccel.engine.manifold import _sklearn
from pytest_gpuaccel.engine.verification import reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unless,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

# scikit-learn approximates the forces with a tree, and the divergence that it reports too.
_TREE_SHARE, _TREE_ERROR = 0.05, 0.1
# Its descent is in float32, which a smaller change of the input would not reach.
_PERTURBATION = 1e-4


def own_embedding(case: Comparison) -> Finding:
    return unless(case.gaps("the output", case.output, case.ours.embedding_))


def tsne(case: Comparison) -> Finding:
    """It places no unseen rows, so another embedding must keep the same rows near each other."""
    ours, theirs = case.ours, case.theirs
    if not (gaps := case.attribute_gaps(["embedding_"])):
        return _by_reported_divergence(case)
    affinities = _affinities(theirs, case.X)
    nearby = int(np.clip(theirs.perplexity, 1, case.X.shape[0] - 1))

    def losses(model: Any) -> Any:
        """Worked out again, since a wrong fit could report any divergence."""
        graph = NearestNeighbors(n_neighbors=nearby).fit(model.embedding_).kneighbors_graph()
        lost = 1 - affinities.multiply(graph).sum() / affinities.sum()
        return np.array([_divergence(affinities, model.embedding_), lost])

    own, seen = losses(ours), []
    for model in chain([theirs], reruns.with_other_rounding(case, _PERTURBATION)):
        seen.append(losses(model))
        if reruns.is_within_range(own, seen, _TREE_SHARE * seen[0] + NEAR):
            if own[0] < _divergence(affinities, 0 * ours.embedding_):
                return as_good("rounding parts two descents, and both keep neighbours together")
            return unverifiable("scikit-learn's own embeddings can be no better than one point")
    if own[0] <= (1 + _TREE_SHARE) * losses(_descended_from_ours(case))[0]:
        return unverifiable("it is at a local minimum that scikit-learn's reruns did not end in")
    most = np.max(seen, axis=0)
    return differs(
        *gaps,
        f"the divergence is {own[0]:.4g}, and scikit-learn's at most {most[0]:.4g}",
        f"it parts {100 * own[1]:.3g} % of neighbours, and scikit-learn {100 * most[1]:.3g} %",
    )


def _descended_from_ours(case: Comparison) -> Any:
    """From a little beside it, since points that coincide feel no force."""
    start = case.ours.embedding_
    start = start + np.random.default_rng(0).normal(0, _PERTURBATION, start.shape)
    settings = {"early_exaggeration": 1.0, "learning_rate": case.theirs.learning_rate_}
    return case.refit({}, init=start.astype(np.float32), **settings)


def _by_reported_divergence(case: Comparison) -> Finding:
    def gaps_to(expected: float) -> list[str]:
        floor = _TREE_ERROR / case.tolerance
        return case.gaps("kl_divergence_", case.ours.kl_divergence_, expected, floor)

    if not (gaps := gaps_to(case.theirs.kl_divergence_)):
        return SAME
    if gaps_to(_divergence(_affinities(case.theirs, case.X), case.ours.embedding_)):
        return differs(*gaps)
    return as_good("its divergence is exact, where scikit-learn's leaves out coinciding points")


def _divergence(affinities: Any, embedding: Any) -> float:
    """Kullback and Leibler's, over all pairs."""
    points, pairs = embedding.astype(np.float64), affinities.tocoo()
    freedom = max(points.shape[1] - 1, 1)

    def student(squares: Any) -> Any:
        return (1 + squares / freedom) ** (-(freedom + 1) / 2)

    blocks = pairwise_distances_chunked(points, metric="sqeuclidean", working_memory=64)
    total = sum(student(block).sum() for block in blocks) - len(points)
    weights = student(np.square(points[pairs.row] - points[pairs.col]).sum(axis=1))
    return float(rel_entr(pairs.data, weights / total).sum())


def _affinities(model: Any, X: Any) -> Any:
    """The sparse ones, whatever the method, in which the nearest neighbours weigh nearly all."""
    wanted = min(X.shape[0] - 1, int(3 * model.perplexity + 1))
    search = NearestNeighbors(metric=model.metric, metric_params=model.metric_params).fit(X)
    graph = search.kneighbors_graph(None, wanted, "distance")
    graph.data **= 2
    return _sklearn.tsne_affinities(graph, model.perplexity)
