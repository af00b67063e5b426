import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from sklearn.manifold import TSNE


@checks(
    "binary_search_perplexity",
    "repulsive_forces",
    "tsne_gradient_step",
    dtypes=PRECISIONS,
    variants=range(3),
)
def first_steps_of_an_embedding(backend, device, dtype, variant):
    init = np.random.default_rng(0).normal(size=(261, variant + 1)).astype(dtype)
    # Only the exact method keeps float64. With no angle, the other's forces are exact too.
    method = "exact" if dtype == "float64" else "barnes_hut"
    model = TSNE(variant + 1, perplexity=5, angle=0, init=init, method=method, min_grad_norm=1e9)
    pair = Pair(model, backend, 2e-4)
    pair.gpu._N_ITER_CHECK = pair.cpu._N_ITER_CHECK = 1  # so each stage takes one step
    assert abs(pair.call("fit_transform", hard_data("imbalance", 261, 3).X) - init).max() > 0.5
