from functools import partial
from unittest import mock

import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import assert_same, assert_same_on_new_rows
from scipy import sparse
from size_cases import on_gpu
from sklearn.metrics import pairwise_kernels
from sklearn.svm import SVC, LinearSVC

from pytest_gpuaccel.engine.svm import smo
from pytest_gpuaccel.engine.svm.kernel_function import KernelFunction
from pytest_gpuaccel.engine.svm.rounds import recompute_gradients
from pytest_gpuaccel.engine.svm.tiled_kernel import TiledKernel
from pytest_gpuaccel.engine.svm.working_sets import Batch, Problem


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


@checks("select_working_set", "update_gradients", "smo_round")
def working_set_rounds(backend, device):
    X, _, y, rows = hard_data("imbalance", 141, 3, classes=3)
    with mock.patch.multiple(smo, WORKING_SET=64, MAX_TILED_COLUMNS=0):
        assert_same_on_new_rows(SVC(tol=1e-6), backend, 1e-4, "decision_function", X, y, rows)


@checks("tiled_kernel_matrices", "tiled_gradients", dtypes=PRECISIONS, variants=range(2))
def kernel_values_in_tiles(backend, device, dtype, variant):
    X = hard_data("imbalance", 301, 11, dtype=dtype).X
    function = KernelFunction(["poly", "rbf"][variant], 0.1, 0.5, 2)
    expected = pairwise_kernels(
        X.astype(float), metric=function.name, filter_params=True, gamma=0.1, coef0=0.5, degree=2
    )
    rng, subsets = np.random.default_rng(0), (np.arange(301), np.arange(1, 301, 2))
    problems = [Problem(rows, *np.zeros((3, len(rows)))) for rows in subsets]
    batch, kernel = Batch(device, problems, 160), TiledKernel(device, function, device.upload(X))
    sets = np.array([rng.permutation(301)[:160], 301 + rng.integers(150, size=160)])
    batch.round.working_sets[...], batch.round.steps_left[...] = device.upload(sets), 1
    kernel.fill_matrices(batch)
    for rows, found in zip(
        batch.sample_of[sets], device.download(batch.round.matrices), strict=True
    ):
        assert_same(found.astype(float), expected[np.ix_(rows, rows)], 1e-6)

    coefficients = rng.normal(size=451)
    batch.variables.coefficients[...] = device.upload(coefficients)
    recompute_gradients(device, kernel, batch)
    parts = zip(subsets, np.split(coefficients, [301]), strict=True)
    sums = np.concatenate([expected[np.ix_(rows, rows)] @ part for rows, part in parts])
    assert_same(device.download(batch.variables.gradients), sums, 1e-6)


@checks("append_column", "hinge_derivatives", "hinge_line_search", variants=range(2))
def hinge_losses(backend, device, variant):
    X, _, y, rows = hard_data("empty rows", 701, 3, classes=3)
    model = LinearSVC(loss=["hinge", "squared_hinge"][variant], C=0.05, tol=1e-6, max_iter=10**5)
    given = "decision_function", sparse.csr_matrix(X), y, rows
    assert assert_same_on_new_rows(model, backend, 1e-4, *given).n_iter_ < 100
