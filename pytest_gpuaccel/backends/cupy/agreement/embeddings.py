"""Embeddings, which rounding soon sends different ways, judged by what they minimise."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case

_OTHER_SEEDS = range(1, 9)
_DIVERGENCE_SHARE, _DIVERGENCE_SLACK = 0.05, 0.05
# Allowed between the divergences reported for one embedding, since stock's tree approximates.
_TREE_ERROR = 0.1


def own_embedding(case: Case) -> list[str]:
    return case.gaps("the output", case.output, case.ours.embedding_)


def tsne(case: Case) -> list[str]:
    if not (gaps := case.attribute_gaps(["embedding_"])):
        reported = case.ours.kl_divergence_, case.theirs.kl_divergence_
        return case.gaps("kl_divergence_", *reported, floor=_TREE_ERROR / case.tolerance)
    X = case.X
    if case.theirs.metric == "precomputed" and case.theirs.method == "exact":
        X = np.sqrt(X) if X is case.argument("X") else X  # stock has squared them in place
    affinities = _affinities(case.theirs, X)
    # Worked out again, since a wrong fit could report any divergence.
    ours, seen = sklearn_private.tsne_divergence(affinities, case.ours.embedding_), []
    for model in _from_other_starts(case.theirs, X):
        seen.append(sklearn_private.tsne_divergence(affinities, model.embedding_))
        if ours <= max(seen) * (1 + _DIVERGENCE_SHARE) + _DIVERGENCE_SLACK + np.ptp(seen):
            return []
    return [*gaps, f"the divergence is {ours:.4g}, and scikit-learn's at most {max(seen):.4g}"]


def _affinities(model: Any, X: Any) -> Any:
    """The sparse ones, whatever the method, in which the nearest neighbours weigh nearly all."""
    wanted = min(X.shape[0] - 1, int(3 * model.perplexity + 1))
    search = NearestNeighbors(metric=model.metric, metric_params=model.metric_params).fit(X)
    graph = search.kneighbors_graph(None, wanted, "distance")
    graph.data **= 2
    return sklearn_private.tsne_affinities(graph, model.perplexity)


def _from_other_starts(model: Any, X: Any) -> Iterator[Any]:
    """A seed alone would not move a start that comes from PCA or from the user."""
    yield model
    for seed in _OTHER_SEEDS:
        yield clone(model).set_params(init="random", random_state=seed).fit(X.copy())
