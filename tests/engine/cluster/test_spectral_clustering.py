"""SpectralClustering gives scikit-learn's labels for a seed."""

import copy

import numpy as np
import pytest
from parity import Pair, records
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile

X, GROUPS = make_blobs(60, 4, cluster_std=3, random_state=1)


def model_with(**parameters):
    model = SpectralClustering(3, gamma=0.02, n_init=3, random_state=np.random.RandomState(0))
    return model.set_params(**parameters)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["rbf", "laplacian"])
def test_each_assignment_gives_sklearns_labels_and_draws(affinity, assign_labels, backend):
    model = model_with(affinity=affinity, assign_labels=assign_labels, n_components=4)
    Pair(model, backend, 1e-12).call("fit_predict", X)


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix], ids=["dense", "coo"])
def test_neighbours_give_sklearns_labels(form, backend):
    model = model_with(affinity="nearest_neighbors", n_neighbors=25)
    Pair(model, backend, 0, ignore=("affinity_matrix_",)).call("fit", form(X))


@pytest.mark.parametrize("form", [np.float32, sparse.csc_matrix, sparse.coo_matrix])
def test_precomputed_affinities_are_kept_in_their_format_as_float64(form, backend):
    given = form(rbf_kernel(X, gamma=0.02).astype(np.float32))
    pair = Pair(model_with(affinity="precomputed"), backend, 0, ignore=("affinity_matrix_",))
    pair.call("fit", given)
    kept = pair.gpu.affinity_matrix_
    assert (type(kept), kept.dtype, abs(kept - given).max()) == (type(given), np.float64, 0)


def test_square_input_gets_sklearns_warning(backend):
    Pair(model_with(), backend, 1e-12).call("fit", np.tile(X[:12], 3) / 2)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
def test_a_graph_in_pieces_is_cut_between_them(assign_labels, backend):
    rows = np.r_[X + 1000 * GROUPS[:, None], [[9000] * 4]]  # the last has no edges
    with agreeing_on_the_gpu(backend):
        labels = model_with(assign_labels=assign_labels).fit_predict(rows)
    assert adjusted_rand_score(labels[:-1], GROUPS) == 1


@pytest.mark.parametrize("parameters", [{"affinity": "cosine"}, {"eigen_solver": "lobpcg"}])
def test_other_kernels_and_solvers_fall_back(parameters, backend):
    with profile(mode="gpu", backend=backend) as result:
        model_with(**parameters).fit(abs(X))
    assert records(result) == {"SpectralClustering.fit cpu:unsupported-parameter": 1}


def test_verification_accepts_other_numbers_for_the_clusters_and_no_moved_row():
    theirs = model_with(random_state=0).fit(X)
    ours = copy.deepcopy(theirs)
    ours.labels_ = (ours.labels_ + 1) % 3
    assert judged(ours, theirs, X).outcome == "as-good"
    ours.labels_[0] = theirs.labels_[0]
    assert judged(ours, theirs, X).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
def test_many_rows_give_sklearns_labels(affinity):
    rows = make_blobs(1500, 10, centers=8, cluster_std=4, random_state=0)[0]
    model = SpectralClustering(affinity=affinity, gamma=0.01, random_state=0)
    Pair(model, "cupy", 0, ignore=("affinity_matrix_",)).call("fit", rows)
