import numpy as np
import pytest
from parity import Pair, assert_same, outcome, records
from samples import data_for
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB

from pytest_gpuaccel import profile

X, y = data_for(GaussianNB(), 80, 4)
X += 50


@pytest.mark.parametrize(
    "model",
    [GaussianNB(), MultinomialNB(alpha=0.3), ComplementNB(norm=True), BernoulliNB(binarize=50)],
    ids=str,
)
def test_batches_that_lack_a_class_add_up_as_in_sklearn(model, backend):
    pair = Pair(model, backend, 1e-9)
    weights = np.linspace(0, 2, len(y))
    for batch in (y == 2, y < 2, slice(30)):
        pair.call("partial_fit", X[batch], y[batch], [0, 1, 2], sample_weight=weights[batch])
    pair.call("predict_log_proba", X)


def test_an_alpha_for_each_feature_serves_later_batches_too(backend):
    pair = Pair(MultinomialNB(alpha=np.arange(1.0, 5)), backend, 1e-9)
    pair.call("partial_fit", X, y, [0, 1, 2])
    pair.call("partial_fit", X, y)


def test_the_complement_of_a_single_class_keeps_its_prior(backend):
    pair = Pair(ComplementNB(class_prior=[0.5]), backend, 1e-9)
    pair.call("fit", X, np.zeros(len(X), int))
    pair.call("predict_joint_log_proba", X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("threshold", [None, 0.0, 0.1])
def test_float32_values_at_the_threshold_count_as_in_sklearn(form, threshold, backend):
    values = np.array([0, 1e-40, 0.1, np.nextafter(np.float32(0.1), 1), 1], np.float32)
    rows = form(np.random.default_rng(0).choice(values, X.shape))
    pair = Pair(BernoulliNB(binarize=threshold), backend, 1e-7)
    pair.call("fit", rows, y)
    pair.call("predict_joint_log_proba", rows)


REPEATED = sparse.csr_array((np.ones(4), [0, 0, 1, 0], [0, 3, 4]), (2, 2))
UNDER_THE_THRESHOLD = sparse.csr_array([[1, 0.2], [1, 1], [0.2, 0.2], [1, 0.2]])


@pytest.mark.parametrize(
    ("model", "rows"),
    [(BernoulliNB(), REPEATED), (BernoulliNB(alpha=0, binarize=0.5), UNDER_THE_THRESHOLD)],
    ids=["repeated entries", "infinite odds"],
)
def test_sparse_rows_whose_structure_matters_fall_back(model, rows, backend):
    labels = np.arange(rows.shape[0]) % 2
    expected, _ = outcome(lambda: model.fit(rows, labels).predict_joint_log_proba(rows))
    with profile(mode="gpu", backend=backend) as result:
        actual, _ = outcome(lambda: model.fit(rows, labels).predict_joint_log_proba(rows))
    assert "BernoulliNB.predict_joint_log_proba cpu:unsupported-input" in records(result)
    assert_same(actual, expected, 1e-12)
