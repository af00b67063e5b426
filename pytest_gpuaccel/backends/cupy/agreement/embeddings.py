"""Embeddings, which rounding soon sends different ways, judged by the neighbours that they keep."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.cupy.agreement import reruns
from pytest_gpuaccel.backends.findings import Finding, as_good, differs, unless
from pytest_gpuaccel.backends.gaps import NEAR

# scikit-learn approximates the forces with a tree, and the divergence that it reports too.
_TREE_SHARE, _TREE_ERROR = 0.05, 0.1
# Its descent is in float32, which a smaller change of the input would not reach.
_PERTURBATION = 1e-4


def own_embedding(case: Case) -> Finding:
    return unless(case.gaps("the output", case.output, case.ours.embedding_))


def tsne(case: Case) -> Finding:
    """It places no unseen rows, so another embedding must keep the same rows near each other."""
    ours, theirs = case.ours, case.theirs
    if not (gaps := case.attribute_gaps(["embedding_"])):
        reported = ours.kl_divergence_, theirs.kl_divergence_
        return unless(case.gaps("kl_divergence_", *reported, floor=_TREE_ERROR / case.tolerance))
    affinities = _affinities(theirs, case.X)
    nearby = int(np.clip(theirs.perplexity, 1, case.X.shape[0] - 1))

    def losses(model: Any) -> Any:
        """Worked out again, since a wrong fit could report any divergence."""
        graph = NearestNeighbors(n_neighbors=nearby).fit(model.embedding_).kneighbors_graph()
        lost = 1 - affinities.multiply(graph).sum() / affinities.sum()
        return np.array([sklearn_private.tsne_divergence(affinities, model.embedding_), lost])

    own, seen = losses(ours), []
    for model in chain([theirs], reruns.with_other_rounding(case, _PERTURBATION)):
        seen.append(losses(model))
        if reruns.is_within_range(own, seen, _TREE_SHARE * seen[0] + NEAR):
            return as_good("rounding parts two descents, and both keep neighbours together")
    most = np.max(seen, axis=0)
    return differs(
        *gaps,
        f"the divergence is {own[0]:.4g}, and scikit-learn's at most {most[0]:.4g}",
        f"it parts {100 * own[1]:.3g} % of neighbours, and scikit-learn {100 * most[1]:.3g} %",
    )


def _affinities(model: Any, X: Any) -> Any:
    """The sparse ones, whatever the method, in which the nearest neighbours weigh nearly all."""
    wanted = min(X.shape[0] - 1, int(3 * model.perplexity + 1))
    search = NearestNeighbors(metric=model.metric, metric_params=model.metric_params).fit(X)
    graph = search.kneighbors_graph(None, wanted, "distance")
    graph.data **= 2
    return sklearn_private.tsne_affinities(graph, model.perplexity)
