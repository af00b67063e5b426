import numpy as np
import pytest
from function_parity import (
    fallback_of,
    same_error,
    same_on_gpu,
    use_small_blocks,
    verified_on_gpu,
)
from scipy import sparse
from sklearn.manifold import trustworthiness
from sklearn.metrics import pairwise_distances

RNG = np.random.default_rng(0)
X = RNG.normal(size=(41, 6))
EMBEDDED = X[:, :2] + RNG.normal(size=(41, 2))


@pytest.mark.parametrize(
    ("given", "metric", "n_neighbors"),
    [
        (X, "euclidean", 5),
        (X.astype(np.float32), "manhattan", 1),
        (sparse.csr_array(X), "cosine", 20),
        (sparse.csc_matrix(X), "euclidean", 3),
        (pairwise_distances(X) * RNG.random((41, 41)), "precomputed", 7),
    ],
)
def test_the_score_is_scikit_learns(given, metric, n_neighbors, backend, monkeypatch):
    use_small_blocks(monkeypatch, 6000)
    options = {"metric": metric, "n_neighbors": n_neighbors}
    assert same_on_gpu(backend, 1e-14, trustworthiness, given, EMBEDDED, **options) < 1


def test_ties_and_rows_far_from_zero_pass_verification(backend):
    assert verified_on_gpu(backend, trustworthiness, X.round(), EMBEDDED.round())[1] == "as-good"
    found, verdict = verified_on_gpu(backend, trustworthiness, X + 1e8, EMBEDDED)
    assert (found, verdict) == (trustworthiness(X, EMBEDDED), "as-good")


def test_bad_input_gets_scikit_learns_error():
    same_error("standin", trustworthiness, X, EMBEDDED, n_neighbors=21)
    same_error("standin", trustworthiness, X, EMBEDDED[1:])
    same_error("standin", trustworthiness, X, EMBEDDED, metric="precomputed")


def test_another_metric_is_a_foreseen_fallback():
    assert "canberra" in fallback_of(trustworthiness, X, EMBEDDED, metric="canberra")["message"]
