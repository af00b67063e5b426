import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.manifold import TSNE


@checks("find_cores", "join_cores", "find_roots", "adopt_borders")
def cores_among_points(backend, device):
    X = hard_data("heavy tails", 301, 2).X
    X[-3:] = 0  # cores for the last block
    labels = Pair(DBSCAN(0.3), backend, 0).call("fit_predict", X, sample_weight=np.arange(301) % 3)
    assert labels.max() > 2


@checks("walk_graph", "grow_tree", dtypes=PRECISIONS)
def clusters_among_distances(backend, device, dtype):
    X = hard_data("heavy tails", 261, 2).X
    for model in (DBSCAN(0.3), HDBSCAN(copy=True)):
        pair = Pair(model.set_params(metric="precomputed"), backend, 1e-12)
        assert pair.call("fit_predict", cdist(X, X).astype(dtype)).max() > 0


@checks("fit_gaussians", "repel_points", "move_points", dtypes=PRECISIONS, variants=range(3))
def first_steps_of_an_embedding(backend, device, dtype, variant):
    start = np.random.default_rng(0).normal(size=(261, variant + 1)).astype(dtype)
    # Only the exact method keeps float64. With no angle, the other's forces are exact too.
    method = "exact" if dtype == "float64" else "barnes_hut"
    model = TSNE(variant + 1, perplexity=5, angle=0, init=start, method=method, min_grad_norm=1e9)
    pair = Pair(model, backend, 2e-4)
    pair.gpu._N_ITER_CHECK = pair.stock._N_ITER_CHECK = 1  # so each stage takes one step
    assert abs(pair.call("fit_transform", hard_data("imbalance", 261, 3).X) - start).max() > 0.5
