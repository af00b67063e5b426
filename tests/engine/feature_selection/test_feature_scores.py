"""`chi2`, `f_classif`, `f_regression` and `r_regression`."""

import numpy as np
import pandas as pd
import pytest
from function_parity import (
    fallback_of,
    random_rows,
    same_error,
    same_on_gpu,
    use_small_blocks,
    verified_on_gpu,
)
from scipy import sparse
from sklearn.feature_selection import chi2, f_classif, f_regression, r_regression

SCORES = chi2, f_classif, f_regression, r_regression
RNG = np.random.default_rng(0)
X, LABELS = random_rows(RNG, 40, 5, np.float64), RNG.integers(3, size=40)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3), ("int32", 1e-3)]
)
@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
def test_random_features_get_scikit_learns_scores(form, dtype, tolerance, backend, monkeypatch):
    use_small_blocks(monkeypatch, 1000)
    rng = np.random.default_rng([len(form), np.dtype(dtype).num])
    X = random_rows(rng, rng.integers(40, 70), rng.integers(2, 9), dtype, form)
    labels, values = rng.integers(rng.integers(2, 5), size=X.shape[0]), rng.random(X.shape[0])
    for function in chi2, f_classif:
        same_on_gpu(backend, tolerance, function, X, labels)
    for function in f_regression, r_regression:
        for center in True, False:
            same_on_gpu(backend, 1e-9, function, X, values, center=center)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csr_array])
def test_constant_features_give_scikit_learns_values_and_warnings(form, backend):
    given = form(np.c_[X, np.zeros(40), np.full(40, 2.0)])
    for function in SCORES[:2]:
        same_on_gpu(backend, 1e-9, function, given, LABELS)
    for function in SCORES[2:]:
        for force_finite in True, False:
            same_on_gpu(backend, 1e-9, function, given[:, :-1], LABELS, force_finite=force_finite)


def test_labels_of_any_kind(backend):
    words = np.array(["a", "b", "c"])[LABELS]
    for labels in words, pd.Series(words, dtype="category"), list(LABELS > 0), LABELS[:, None]:
        for function in SCORES[:2]:
            same_on_gpu(backend, 1e-9, function, pd.DataFrame(X), labels)
    same_on_gpu(backend, 0, chi2, X, LABELS * 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("function", SCORES[1:])
def test_features_far_from_zero_lose_no_digits(function, form, backend):
    far = X + 1e8
    found, verdict = verified_on_gpu(backend, function, form(far), LABELS)
    np.testing.assert_allclose(found, function(far - 1e8, LABELS), atol=1e-6)
    assert verdict == "as-good"


def test_a_feature_that_tells_the_target_gets_the_highest_score(backend):
    for function in f_classif, f_regression:
        (scores, p_values), verdict = verified_on_gpu(
            backend, function, np.c_[X, LABELS / 7], LABELS
        )
        assert (scores[-1] > 1e12, p_values[-1] < 1e-99, verdict != "differs") == (True,) * 3


def test_bad_input_gets_scikit_learns_error():
    for function in SCORES:
        same_error("standin", function, X * np.nan, LABELS)
        same_error("standin", function, X, LABELS[1:])
    same_error("standin", chi2, X - 1, LABELS)
    same_error("standin", chi2, X, LABELS + 0.5)


def test_multilabel_targets_are_a_foreseen_fallback():
    assert "multilabel" in fallback_of(chi2, X, np.eye(3)[LABELS])["message"]


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["dense", "csr"])
def test_many_rows(form):
    rng = np.random.default_rng(0)
    X, labels = random_rows(rng, 50_001, 131, np.float64, form), rng.integers(5, size=50_001)
    for function in SCORES:
        same_on_gpu("cupy", 1e-7, function, X, labels)
