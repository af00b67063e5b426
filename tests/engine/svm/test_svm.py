import numpy as np
import pytest
from parity import Pair, assert_same, outcome, records
from samples import data_for
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from verified import agreeing_on_the_gpu, verifying

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.engine.linear_model import hessians
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.svm import dual_problems, kernel_cache, newton_directions, primal, smo

pytestmark = pytest.mark.filterwarnings("ignore:The `probability`:FutureWarning")
# scikit-learn's shrinking reorders the rows, which decides ties.
STEP_BY_STEP = {"shrinking": False}
# What scikit-learn's SVR leaves unset on sparse rows.
UNSET = ("_n_support",)
WEIGHTS = np.resize([1.0, 0, 2, 0.5, -1], 90)


def sparsified(X):
    return sparse.csr_array(X * (abs(X) > 0.7))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("form", [np.asarray, sparsified], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_small_problem_takes_libsvms_own_steps(kind, kernel, form, backend):
    pair = Pair(kind(kernel=kernel, C=0.2, coef0=0.3, **STEP_BY_STEP), backend, 1e-6)
    pair.ignore = UNSET if (kind, form) == (SVR, sparsified) else ()
    X, y = data_for(pair.gpu)
    pair.call("fit", form(X), y, sample_weight=WEIGHTS)
    pair.call("predict", form(X))
    pair.call("score", X, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_come_from_sklearns_folds_and_leave_its_generator_state(classes, backend):
    model = SVC(probability=True, class_weight="balanced", random_state=np.random.RandomState(0))
    pair = Pair(model.set_params(**STEP_BY_STEP), backend, 1e-5)
    X, y = data_for(model, 41)
    y[:1], y[1:] = classes - 1, y[1:] % (classes - 1)  # so that one fold lacks a class
    pair.call("fit", X, y)
    pair.call("predict_proba", X)
    pair.call("predict_log_proba", X)


@pytest.mark.parametrize(
    "settings", [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}], ids=str
)
def test_tied_votes_fall_as_in_sklearn(settings, backend):
    X = np.random.default_rng(0).normal(size=(340, 2))
    pair = Pair(SVC(gamma=3, **settings, **STEP_BY_STEP), backend, 1e-6)
    pair.call("fit", X[:40], np.arange(40) % 5)
    pair.call("predict", X)
    pair.call("decision_function", X)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_precomputed_kernel_gives_sklearns_results(kind, backend):
    pair = Pair(kind(kernel="precomputed", C=0.05, **STEP_BY_STEP), backend, 1e-8)
    X, y = data_for(pair.gpu)
    pair.call("fit", X @ X.T, y, sample_weight=WEIGHTS)
    pair.call("predict", X[:7] @ X.T)


@pytest.mark.parametrize("max_iter", [0, 7])
def test_max_iter_stops_and_warns_as_in_sklearn_across_launches(max_iter, backend, monkeypatch):
    monkeypatch.setattr(smo, "_STEPS_PER_LAUNCH", 3)
    pair = Pair(SVC(max_iter=max_iter), backend, 1e-8)
    X, y = data_for(pair.gpu)
    assert pair.call("fit", X, y).fit_status_ == 1
    pair.call("decision_function", X)


@pytest.mark.parametrize("form", [np.asarray, sparsified], ids=["dense", "sparse"])
def test_a_tube_that_holds_every_row_leaves_no_support_vectors(form, backend):
    pair = Pair(SVR(epsilon=100), backend, 1e-12, UNSET if form is sparsified else ())
    X, y = data_for(pair.gpu)
    assert not len(pair.call("fit", form(X), y).support_)
    pair.call("predict", form(X))


@pytest.mark.parametrize("model", [SVC(**STEP_BY_STEP), LinearSVC(tol=1e-9)], ids=["SVC", "Linear"])
def test_a_class_with_no_weight_is_left_out_as_in_sklearn(model, backend):
    pair = Pair(model, backend, 1e-6, ignore=("n_iter_",))
    X, y = data_for(model)
    pair.call("fit", X, y, sample_weight=1.0 * (y != 1))
    pair.call("predict", X)


@pytest.mark.parametrize(
    ("model", "form"),
    [(SVC(), np.asarray), (SVC(probability=True, random_state=0), sparsified), (SVR(), np.asarray)],
    ids=["SVC", "sparse with probabilities", "SVR"],
)
def test_rounds_with_a_small_cache_reach_sklearns_solution(model, form, backend, monkeypatch):
    monkeypatch.setattr(smo, "WORKING_SET", 64)
    monkeypatch.setattr(smo, "_BATCH_BYTES", 2 * 4 * 64**2)
    monkeypatch.setattr(smo, "MAX_TILED_COLUMNS", 0)
    monkeypatch.setattr(kernel_cache, "_VALUES_PER_SET", 3000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    model = clone(model).set_params(cache_size=1e-3)
    X, y = data_for(model, 110)
    y = y % 2 if hasattr(model, "predict_proba") else y
    with agreeing_on_the_gpu(backend):
        model.fit(form(X), y).predict(form(X))
    assert_same(model.intercept_, clone(model).fit(form(X), y).intercept_, 2e-2)


def test_rows_far_from_the_origin_are_predicted_as_in_sklearn(backend):
    X, y = data_for(SVR())
    model = SVR(gamma=0.2).fit(X + 1e6, y)
    with profile(mode="gpu", backend=backend):
        predicted = model.predict(X + 1e6)
    assert_same(predicted, model.predict(X + 1e6), 1e-12)


@pytest.mark.parametrize(
    ("name", "value"),
    [("support_", [10**6]), ("_n_support", [10**6, 1, 1]), ("_dual_coef_", [[1.0]])],
)
def test_edited_attributes_never_reach_a_kernel(name, value, backend, device, monkeypatch):
    X, y = data_for(SVC())
    model = SVC(kernel="precomputed").fit(X @ X.T, y)
    setattr(
        model,
        name,
        np.resize(value, model.support_.shape) if name == "support_" else np.array(value),
    )
    monkeypatch.setattr(device, "launch", lambda *_: pytest.fail("a kernel was launched"))
    # libsvm itself would read out of bounds.
    monkeypatch.setattr("sklearn.svm._libsvm.predict", lambda X, *_, **__: np.zeros(len(X)))
    with profile(mode="gpu", backend=backend) as result:
        model.predict(X @ X.T)
    assert records(result) == {"SVC.predict cpu:unsupported-input": 1}


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (SVC(), np.zeros(90)),
        (SVC(), np.arange(90) % 3 == 0),
        (SVC(), np.ones((90, 1))),
        (SVC(class_weight={0: 0}), None),
        (SVC(kernel="precomputed"), None),
        (SVC(kernel="poly", gamma=1e200), None),
        (LinearSVC(loss="hinge", dual=False), None),
        (LinearSVC(), -np.ones(90)),
        (LinearSVR(epsilon=-1), None),
    ],
)
def test_what_sklearns_solvers_refuse_gets_their_exception(model, weights, backend):
    X, y = data_for(model)
    expected, _ = outcome(lambda: clone(model).fit(X, y, weights))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: clone(model).fit(X, y, weights))
    assert isinstance(expected, ValueError)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


@pytest.mark.parametrize(
    "model",
    [
        SVR(kernel=np.inner),
        LinearSVC(multi_class="crammer_singer"),
        LinearSVC(class_weight={0: -1}),
    ],
)
def test_what_is_left_out_is_known_without_a_gpu(model):
    assert not explain(model, *data_for(model)).on_gpu


LINEAR = [
    LinearSVC(class_weight={0: 3}, intercept_scaling=5),
    LinearSVC(loss="hinge", class_weight="balanced", C=0.1),
    LinearSVC(penalty="l1", C=0.1),
    LinearSVC(dual=True, fit_intercept=False, C=0.1),
    LinearSVR(C=0.1),
    LinearSVR(epsilon=0.5, C=0.1, fit_intercept=False),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.5, dual=True),
]


@pytest.mark.parametrize("model", LINEAR, ids=lambda model: "".join(str(model).split()))
@pytest.mark.parametrize("solver", ["on the host", "on the device", "by conjugate gradients"])
def test_each_way_of_solving_reaches_liblinears_optimum(model, solver, backend, monkeypatch):
    if solver == "on the device":
        monkeypatch.setattr(newton_directions, "_HOST_LIMIT", 0)
    if solver == "by conjugate gradients":
        monkeypatch.setattr(newton_directions, "SPARSE_LIMIT", 0)
        monkeypatch.setattr(hessians, "WHOLE_HESSIAN_LIMIT", 0)
    model = clone(model).set_params(tol=1e-9, max_iter=10**6, random_state=np.random.RandomState(0))
    X, y = data_for(model)
    rows = sparsified(X) if solver == "by conjugate gradients" else X
    pair = Pair(model, backend, 1e-5, ignore=("n_iter_",))
    pair.call("fit", rows, y, sample_weight=WEIGHTS)
    np.testing.assert_array_equal(pair.gpu.coef_ == 0, pair.cpu.coef_ == 0)


def test_l1_on_wide_rows_finds_sklearns_few_columns(backend):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((80, 900)) * (rng.random((80, 900)) < 0.05))
    pair = Pair(LinearSVC(penalty="l1", C=0.3, tol=1e-9), backend, 1e-5, ignore=("n_iter_",))
    assert 0 < np.count_nonzero(pair.call("fit", X, np.arange(80) % 2).coef_) < 80


def test_a_hinge_on_unscaled_columns_converges_where_sklearn_does_not(backend):
    X, y = load_breast_cancer(return_X_y=True)
    with profile(mode="gpu", backend=backend):
        model, warned = outcome(lambda: LinearSVC(loss="hinge").fit(X, y))
    assert (warned, model.score(X, y) > 0.96) == ([], True)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR()], ids=str)
@pytest.mark.parametrize("stamp", [1.7e9, 1.7e12], ids=["seconds", "milliseconds"])
def test_a_column_of_timestamps_costs_a_linear_svm_nothing(model, stamp, backend):
    for seed in range(3):
        rng, y = np.random.default_rng(seed), np.arange(120) % 2
        X = np.c_[stamp * rng.uniform(1, 1.02, 120), rng.normal(3 * y), rng.normal(size=120)]
        with profile(mode="gpu", backend=backend):
            scores = [clone(model).fit(rows, y).score(rows, y) for rows in (X, X[:, 1:])]
        assert scores[0] > scores[1] - 0.03


def test_wide_separable_rows_with_a_large_cost_take_few_steps(backend):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((200, 600)) * (rng.random((200, 600)) < 0.02))
    with agreeing_on_the_gpu(backend):
        model = LinearSVC(C=1000, random_state=0).fit(X, np.arange(200) % 3)
    assert model.n_iter_ < 40


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_a_linear_fit_that_is_cut_short_gives_sklearns_warning(kind, backend):
    X, y = data_for(kind())
    _, expected = outcome(lambda: kind(max_iter=2).fit(X, y))
    with profile(mode="gpu", backend=backend):
        model, warned = outcome(lambda: kind(max_iter=2).fit(X, y))
    assert (warned, model.n_iter_) == (expected, 2)


def skewed(function, change):
    return lambda *arguments: change(function(*arguments))


@pytest.mark.parametrize(
    ("model", "owner", "name", "change"),
    [
        (
            SVC(),
            dual_problems,
            "fit_one_vs_one",
            lambda m: m._replace(intercepts=m.intercepts + 0.01),
        ),
        (
            SVC(),
            dual_problems,
            "fit_one_vs_one",
            lambda m: m._replace(coefficients=m.coefficients * 0.99),
        ),
        (
            SVR(max_iter=5),
            dual_problems,
            "fit_regression",
            lambda m: m._replace(coefficients=m.coefficients / 3),
        ),
        (SVR(), dual_problems, "fit_regression", lambda m: m._replace(support=m.support[::-1])),
        (
            SVC(probability=True, random_state=0),
            dual_problems,
            "fit_one_vs_one",
            lambda m: m._replace(sigmoids=m.sigmoids / 2),
        ),
        (LinearSVC(), primal, "solve_l2", lambda fit: fit._replace(weights=fit.weights * 1.02)),
        (
            LinearSVR(C=0.1),
            primal,
            "solve_l2",
            lambda fit: fit._replace(weights=fit.weights + 0.01),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_verifying_notices_a_wrong_fit(model, owner, name, change, backend, monkeypatch):
    monkeypatch.setattr(owner, name, skewed(getattr(owner, name), change))
    with verifying(backend) as ledger:
        clone(model).fit(*data_for(model, 45))
    assert ledger.differences


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("model", "shape", "classes"),
    [
        (SVC(cache_size=20), (9000, 20), 2),
        (SVC(probability=True, random_state=0), (4000, 20), 4),
        (SVC(kernel="poly"), (3000, 20), 20),
        (SVC(kernel="linear"), (3000, 20), 2),
        (SVR(), (6000, 20), 2),
        (LinearSVC(), (100_000, 40), 3),
        (LinearSVC(loss="hinge"), (3000, 300), 2),
        (LinearSVC(penalty="l1", C=0.1), (500, 3000), 2),
        (LinearSVR(), (500, 3000), 2),
    ],
    ids=lambda value: "".join(str(value).split()),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_large_problems_agree_with_sklearn(model, shape, classes):
    X, y = make_classification(*shape, n_informative=8, n_classes=classes, random_state=0)
    with agreeing_on_the_gpu("cupy"):
        clone(model).fit(X, y).predict(X[:2000])


@pytest.mark.gpu
@pytest.mark.parametrize("model", [SVC(probability=True), SVR(), LinearSVC(), LinearSVR()], ids=str)
def test_cupy_rows_give_cupy_results(model):
    import cupy

    X, y = data_for(model)
    with profile(mode="gpu") as result:
        model = clone(model).fit(cupy.asarray(X), cupy.asarray(y))
        for method in ("predict", "decision_function", "predict_proba"):
            if hasattr(model, method):
                on_device = getattr(model, method)(cupy.asarray(X))
                assert_same(on_device.get(), getattr(model, method)(X), 1e-12)
    assert result.pct == 100
