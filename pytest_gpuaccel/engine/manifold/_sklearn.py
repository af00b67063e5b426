"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import swapped

TSNE_RESTARTS_AT_RANDOM = RELEASE >= (1, 10)


def prepare_tsne(model: Any, X: Any) -> int:
    """Check the parameters against the input as it was given, and return `max_iter`."""
    model._check_params_vs_input(X)
    if RELEASE >= (1, 7):
        return int(model.max_iter)
    # The stock method settles the deprecated `n_iter`, and warns of it.
    rows = np.zeros((X.shape[0], 1))
    with swapped(model, {"_fit": lambda rows: rows}):
        model.fit_transform(rows)
    return int(model._max_iter)


def tsne_exploring_steps(model: Any) -> int:
    return model._EXPLORATION_MAX_ITER


def tsne_steps_between_checks(model: Any) -> int:
    return model._N_ITER_CHECK


def tsne_pca(model: Any, generator: np.random.RandomState) -> Any:
    """Before 1.8 its solver is one that refuses sparse input, as TSNE then does."""
    from sklearn.decomposition import PCA

    solver = "auto" if RELEASE >= (1, 8) else "randomized"
    return PCA(model.n_components, svd_solver=solver, random_state=generator)


def tsne_affinities(graph: Any, perplexity: float) -> Any:
    """From a graph of the squared distances to each point's neighbours."""
    from sklearn.manifold._t_sne import _joint_probabilities_nn

    return _joint_probabilities_nn(graph, perplexity, 0)


def warn_of_constant_embedding() -> None:
    from sklearn.manifold import TSNE

    with np.errstate(all="ignore"):
        TSNE(1, perplexity=1, max_iter=250, method="exact", random_state=0).fit(np.zeros((2, 1)))
