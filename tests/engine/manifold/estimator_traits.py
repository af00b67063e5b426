from unittest import mock

import numpy as np
from sklearn.manifold import TSNE, SpectralEmbedding, trustworthiness
from traits import Traits

from pytest_gpuaccel.engine.manifold import eigensolvers

_EXEMPT = {
    "test_editing_a_fitted_attribute_changes_the_next_result": "it has only fits",
    "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool": "it has only fits",
    "test_a_fit_takes_at_most_two_and_a_half_times_its_input": "the search's mask is larger",
}


def _truncate_to(n_rows):
    """Shorten small data for the emulator. The large data of the GPU's own tests stays whole."""
    return lambda X: X[:n_rows] if len(X) < 1000 else X


TRAITS = {
    "SpectralEmbedding": Traits(
        {"n_neighbors": 6}, prepare=_truncate_to(45), judged=True, max_rows=500, exempt=_EXEMPT
    ),
    # Each stage stops at its first check.
    "TSNE": Traits(
        {
            "n_components": 2,
            "init": "random",
            "perplexity": 5,
            "learning_rate": 5,
            "min_grad_norm": 1e3,
        },
        fixed=("max_iter", "min_grad_norm", "perplexity", "learning_rate"),
        prepare=_truncate_to(45),
        judged=True,
        max_rows=500,
        exempt=_EXEMPT | {"list": "scikit-learn reads its shape before it converts it"},
    ),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(261, 3)).astype(np.float32)
    for method, n_rows in (("barnes_hut", 261), ("exact", 35)):
        model = TSNE(perplexity=2, min_grad_norm=1e9, method=method)
        model._N_ITER_CHECK = 2
        model.fit(X[:n_rows])
    trustworthiness(X[:37], X[:37, :2])
    with mock.patch.object(eigensolvers, "WHOLE_SPECTRUM_ROWS", 0):
        SpectralEmbedding(random_state=0).fit(X[:101])
