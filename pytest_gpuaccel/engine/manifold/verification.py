"""Verification of TSNE.

Rounding soon sends two descents different ways, so an embedding is judged by its divergence, and by
the neighbours that it keeps together.
"""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import rel_entr
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.manifold import _sklearn
from pytest_gpuaccel.engine.verification import reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

if TYPE_CHECKING:
    from sklearn.manifold import TSNE

# scikit-learn approximates the forces with a tree, and the divergence that it reports too.
_BARNES_HUT_RELATIVE_ERROR, _BARNES_HUT_ABSOLUTE_ERROR = 0.05, 0.1
# Its descent is in float32, which a smaller change of the input would not reach.
_PERTURBATION = 1e-4


def judge_output(case: Comparison[TSNE]) -> Finding:
    """Check that `fit_transform` returned the embedding of its own fit."""
    return differs_if_any(case.gaps("the output", case.output, case.ours.embedding_))


def judge_fit(case: Comparison[TSNE]) -> Finding:
    """Accept an embedding as good as scikit-learn's reruns. TSNE cannot be tried on unseen rows."""
    ours, theirs = case.ours, case.theirs
    if not (gaps := case.attribute_gaps(["embedding_"])):
        return _judge_reported_divergence(case)
    P = _joint_probabilities(theirs, case.X)
    n_neighbors = int(np.clip(theirs.perplexity, 1, case.X.shape[0] - 1))

    def losses(model: TSNE) -> HostArray:
        """Recompute the divergence, which a wrong fit could misreport, and the neighbours lost."""
        graph = NearestNeighbors(n_neighbors=n_neighbors).fit(model.embedding_).kneighbors_graph()
        lost = 1 - P.multiply(graph).sum() / P.sum()
        return np.array([_kl_divergence(P, model.embedding_), lost])

    our_losses, rerun_losses = losses(ours), []
    for model in chain([theirs], reruns.with_other_rounding(case, _PERTURBATION)):
        rerun_losses.append(losses(model))
        slack = _BARNES_HUT_RELATIVE_ERROR * rerun_losses[0] + NEAR
        if reruns.is_within_range(our_losses, rerun_losses, slack):
            if our_losses[0] < _kl_divergence(P, 0 * ours.embedding_):
                return as_good("rounding separates two descents, and both keep neighbours together")
            return unverifiable("scikit-learn's own embeddings can be no better than one point")
    refit_losses = losses(_refit_from_our_embedding(case))
    if our_losses[0] <= (1 + _BARNES_HUT_RELATIVE_ERROR) * refit_losses[0]:
        return unverifiable("it is at a local minimum that scikit-learn's reruns did not end in")
    highest = np.max(rerun_losses, axis=0)
    return differs(
        *gaps,
        f"the divergence is {our_losses[0]:.4g}, and scikit-learn's at most {highest[0]:.4g}",
        f"it separates {100 * our_losses[1]:.3g} % of neighbours, "
        f"and scikit-learn {100 * highest[1]:.3g} %",
    )


def _refit_from_our_embedding(case: Comparison[TSNE]) -> TSNE:
    """Run scikit-learn from just beside our embedding, since coinciding points feel no force."""
    start = case.ours.embedding_
    start = start + np.random.default_rng(0).normal(0, _PERTURBATION, start.shape)
    settings = {"early_exaggeration": 1.0, "learning_rate": case.theirs.learning_rate_}
    return case.refit({}, init=start.astype(np.float32), **settings)


def _judge_reported_divergence(case: Comparison[TSNE]) -> Finding:
    def gaps_to(expected: float) -> list[str]:
        floor = _BARNES_HUT_ABSOLUTE_ERROR / case.tolerance
        return case.gaps("kl_divergence_", case.ours.kl_divergence_, expected, floor)

    if not (gaps := gaps_to(case.theirs.kl_divergence_)):
        return SAME
    if gaps_to(_kl_divergence(_joint_probabilities(case.theirs, case.X), case.ours.embedding_)):
        return differs(*gaps)
    return as_good("its divergence is exact, where scikit-learn's leaves out coinciding points")


def _kl_divergence(P: Any, embedding: HostArray) -> float:
    """Return the Kullback-Leibler divergence, normalised over all pairs."""
    points, pairs = embedding.astype(np.float64), P.tocoo()
    degrees_of_freedom = max(points.shape[1] - 1, 1)

    def student_t(squares: HostArray) -> HostArray:
        return (1 + squares / degrees_of_freedom) ** (-(degrees_of_freedom + 1) / 2)

    blocks = pairwise_distances_chunked(points, metric="sqeuclidean", working_memory=64)
    total = sum(student_t(block).sum() for block in blocks) - len(points)
    weights = student_t(np.square(points[pairs.row] - points[pairs.col]).sum(axis=1))
    return float(rel_entr(pairs.data, weights / total).sum())


def _joint_probabilities(model: TSNE, X: Any) -> Any:
    """Return the sparse ones whatever the method, since the neighbours have nearly all the mass."""
    n_neighbors = min(X.shape[0] - 1, int(3 * model.perplexity + 1))
    search = NearestNeighbors(metric=model.metric, metric_params=model.metric_params).fit(X)
    graph = search.kneighbors_graph(None, n_neighbors, "distance")
    graph.data **= 2
    return _sklearn.joint_probabilities(graph, model.perplexity)
