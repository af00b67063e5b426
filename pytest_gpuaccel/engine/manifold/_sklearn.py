"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import swapped

if TYPE_CHECKING:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

CONSTANT_PCA_FALLS_BACK_TO_RANDOM = RELEASE >= (1, 10)


def prepare_tsne(model: TSNE, X: Any) -> int:
    """Check the parameters against the input as it was given, and return `max_iter`."""
    model._check_params_vs_input(X)
    if RELEASE >= (1, 7):
        return int(model.max_iter)
    # scikit-learn's method resolves the deprecated `n_iter`, and warns of it.
    rows = np.zeros((X.shape[0], 1))
    with swapped(model, {"_fit": lambda rows: rows}):
        model.fit_transform(rows)
    return int(vars(model)["_max_iter"])


def exploration_n_iter(model: TSNE) -> int:
    """Return the number of iterations with early exaggeration."""
    return model._EXPLORATION_MAX_ITER


def n_iter_check(model: TSNE) -> int:
    """Return the number of iterations from one check of progress to the next."""
    return model._N_ITER_CHECK


def initial_pca(model: TSNE, generator: np.random.RandomState) -> PCA:
    """Return the PCA for `init="pca"`. Before 1.8 it refuses sparse input, as TSNE then does."""
    from sklearn.decomposition import PCA

    solver = "auto" if RELEASE >= (1, 8) else "randomized"
    return PCA(model.n_components, svd_solver=solver, random_state=generator)


def joint_probabilities(graph: object, perplexity: float) -> Any:
    """Return sparse joint probabilities, from the squared distances to each point's neighbours."""
    from sklearn.manifold._t_sne import _joint_probabilities_nn

    return _joint_probabilities_nn(graph, perplexity, 0)


def warn_of_constant_embedding() -> None:
    """Have scikit-learn warn that the PCA is constant, by a tiny fit on constant input."""
    from sklearn.manifold import TSNE

    with np.errstate(all="ignore"):
        TSNE(1, perplexity=1, max_iter=250, method="exact", random_state=0).fit(np.zeros((2, 1)))


def is_connected(affinities: Any) -> bool:
    """Tell whether a symmetric graph is in one piece, as the spectral estimators judge that."""
    from sklearn.manifold._spectral_embedding import _graph_is_connected

    # A kernel usually joins the first row to all others, which spares a pass over the matrix.
    is_hub = isinstance(affinities, np.ndarray) and affinities[0, 1:].all()
    return bool(is_hub or _graph_is_connected(affinities))
