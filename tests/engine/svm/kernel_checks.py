from functools import partial
from unittest import mock

from hard_data import hard_data
from kernel_forms import checks
from parity import assert_same, assert_same_on_new_rows
from scipy import sparse
from size_cases import on_gpu
from sklearn.svm import SVC, LinearSVC

from pytest_gpuaccel.engine.svm import smo


@checks(
    *("sparse_dots", "apply_kernel", "gather_kernel_matrix", "smo_block_solve"),
    *("pair_decisions", "count_votes", "pairwise_coupling"),
)
def pairs_of_classes(backend, device):
    X, _, y, rows = hard_data("empty rows", 41, 4, classes=3, held_out=531)
    model = SVC(probability=True, shrinking=False, tol=1e-6, random_state=0)
    for method in ("decision_function", "predict_proba"):
        assert_same_on_new_rows(model, backend, 1e-4, method, sparse.csr_matrix(X), y, rows)


@checks("kernel_values")
def a_few_rows(backend, device):
    X, _, y, rows = hard_data("heavy tails", 41, 37, classes=3, held_out=5)
    for kernel in ("linear", "poly", "rbf", "sigmoid"):
        model = SVC(kernel=kernel, coef0=0.5, decision_function_shape="ovo").fit(X + 3, y)
        found = on_gpu(backend, partial(model.decision_function, rows + 3))
        assert_same(found, model.decision_function(rows + 3), 1e-10)


@checks("select_working_set", "update_gradients")
def working_set_rounds(backend, device):
    X, _, y, rows = hard_data("imbalance", 301, 3)
    with mock.patch.object(smo, "WORKING_SET", 64):
        assert_same_on_new_rows(SVC(tol=1e-6), backend, 1e-4, "decision_function", X, y, rows)


@checks("append_column", "hinge_derivatives", "hinge_line_search", variants=range(2))
def hinge_losses(backend, device, variant):
    X, _, y, rows = hard_data("empty rows", 701, 3, classes=3)
    model = LinearSVC(loss=["hinge", "squared_hinge"][variant], C=0.05, tol=1e-6, max_iter=10**5)
    given = "decision_function", sparse.csr_matrix(X), y, rows
    assert assert_same_on_new_rows(model, backend, 1e-4, *given).n_iter_ < 100
