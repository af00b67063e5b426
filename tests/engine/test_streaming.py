"""Input that is four times the device's memory goes through it in blocks."""

import numpy as np
import pandas as pd
import pytest
from families import traits_of
from memory_limit import memory_limit
from parity import Pair, assert_same, assert_same_state, outcome, pair_of, records
from samples import CLASSES, ON_MATRICES, arguments, data_for, fitted, make, methods_of
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    ElasticNet,
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import has_fit_parameter

from pytest_gpuaccel import profile
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.engine.linear_model import elastic_net, hessians

pytestmark = [
    pytest.mark.usefixtures("never_alone"),
    pytest.mark.filterwarnings("ignore:divide by zero encountered in log"),
]

COLUMNS = 12
STREAMED_FITS = (
    *("ElasticNet", "GaussianNB", "KMeans", "Lasso", "LinearRegression", "LogisticRegression"),
    *("MaxAbsScaler", "MinMaxScaler", "MultinomialNB", "Normalizer", "PCA", "Ridge"),
    *("RidgeClassifier", "RidgeCV", "SimpleImputer", "StandardScaler"),
    *("Binarizer", "KBinsDiscretizer", "QuantileTransformer", "VarianceThreshold"),
    *("EmpiricalCovariance", "GaussianRandomProjection", "LedoitWolf", "SparseRandomProjection"),
    *("BernoulliNB", "ComplementNB", "LassoCV", "LogisticRegressionCV"),
)
FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "integers": lambda X: (X * 100).astype(np.int32),
}


@pytest.fixture
def rows(backend):
    """The emulator is slow. On a GPU, even small arrays and partial sums take some memory."""
    return 2003 if backend == "standin" else 1_000_003


@pytest.fixture
def rows_for_qr(backend, rows):
    """Enough for a quarter of the input to hold cuSOLVER's workspace too."""
    return rows if backend == "standin" else 4 * rows


@pytest.fixture
def short_of_memory(device, backend):
    """Gives a context in which the device has room for a quarter of this matrix."""

    def for_input(X):
        find_backend(backend).models.clear()
        nbytes = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else np.asarray(X).nbytes
        return memory_limit(device, nbytes // 4)

    return for_input


@pytest.fixture
def same(backend, short_of_memory):
    """Gives a function that calls a method on both sides, and returns the pair."""

    def check(model, method, X, *args, at_least=0, **kwargs):
        dtype = "float32" if getattr(X, "dtype", None) == np.float32 else "float64"
        pair = model if isinstance(model, Pair) else pair_of(model, backend, dtype, at_least)
        with short_of_memory(X):
            pair.call(method, X, *args, **kwargs)
        return pair

    return check


def streamed(name):
    """On so many rows, only alphas that are far apart have scores that differ beyond rounding."""
    settings = {"RidgeCV": {"alphas": [1, 1e6]}, "SimpleImputer": {"strategy": "mean"}}
    settings |= {name: {"subsample": 50} for name in ("KBinsDiscretizer", "QuantileTransformer")}
    return make(name).set_params(**settings.get(name, {}))


def sample(model, rows, columns=COLUMNS):
    """Sorted by a column, so that the blocks differ from each other."""
    X, y = data_for(model, rows, columns)
    order = X[:, 0].argsort(kind="stable")
    return X[order], y[order]


def some_weights(rows):
    """The first blocks have none at all."""
    return np.random.default_rng(0).integers(0, 4, rows) * (np.arange(rows) > rows // 10) / 2


def row_wise_methods(model):
    """All but those that need the whole input, as docs/memory.md says."""
    whole = "sample", "inverse_transform" if isinstance(model, SimpleImputer) else None
    methods = [m for m in methods_of(model) if not ("fit" in m or "staged" in m or m in whole)]
    # These add no work on the device to the method beside them.
    repeats = {"predict_log_proba", "aic", "bic", "kneighbors", "radius_neighbors"}
    repeats |= {"score"} if is_classifier(model) else set()
    repeats |= {"kneighbors_graph"} if hasattr(model, "predict") else set()
    return [method for method in methods if method not in repeats]


@pytest.mark.parametrize("name", STREAMED_FITS)
def test_every_kind_of_fit_gives_sklearns_model(name, rows, same):
    model = streamed(name)
    X, y = sample(model, rows)
    pair = same(model, "fit", X, y)
    for method in {"fit_transform", "partial_fit"} & {*methods_of(model)}:
        same(pair, method, X, y)


@pytest.mark.parametrize(
    "name", [name for name in STREAMED_FITS if has_fit_parameter(CLASSES[name], "sample_weight")]
)
def test_weights_go_with_their_rows(name, rows, same):
    same(streamed(name), "fit", *sample(make(name), rows), sample_weight=some_weights(rows))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("model", "method"), [(StandardScaler(), "transform"), (Ridge(), "score")], ids=str
)
def test_any_form_of_input(model, method, form, rows, same):
    X, y = sample(model, rows, 2 * COLUMNS)
    X = FORMS[form](X)
    # scikit-learn's own sums of a million float32 values lose that much.
    pair = same(model, "fit", X, y, at_least=2e-3 if form == "float32" else 0)
    same(pair, method, X, *[y][: method == "score"])


@pytest.mark.parametrize("name", [name for name in ON_MATRICES if row_wise_methods(make(name))])
def test_every_row_wise_method(name, rows, backend, short_of_memory):
    model = make(name)
    X, y = data_for(model, rows // 2, COLUMNS)
    fitted(model, X[:60], y[:60])
    tolerance = max(traits_of(name).tolerance["float64"], 1e-6)
    for method in row_wise_methods(model):
        args = arguments(model, method, X, y)
        expected = getattr(model, method)(*args)
        with short_of_memory(args[0]), profile(mode="gpu", backend=backend) as result:
            actual = getattr(model, method)(*args)
        assert records(result) == {f"{name}.{method} gpu": 1}
        assert_same(actual, expected, tolerance, method)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(solver="svd"),
        Ridge(fit_intercept=False),
        RidgeCV(cv=2, alphas=[1, 1e6]),
        RidgeCV(scoring="r2", store_cv_results=True, alphas=[1, 1e6]),
        RidgeClassifier(class_weight="balanced"),
        PCA(2, svd_solver="full", whiten=True),
        KMeans(3, init="random", n_init=2, max_iter=2, random_state=0),
        SimpleImputer(strategy="constant", fill_value=7),
        PolynomialFeatures(),
    ],
    ids=str,
)
def test_other_solvers_and_settings(model, rows, same):
    same(model, "fit", *sample(model, rows), at_least=1e-6)


@pytest.mark.parametrize(
    ("model", "lowered"),
    [
        (Ridge(solver="lsqr", tol=1e-12), {}),
        (ElasticNet(0.1, tol=1e-5), {elastic_net: "GRAM_LIMIT"}),
        (LogisticRegression(solver="newton-cholesky", tol=1e-9), {}),
        (LogisticRegression(solver="newton-cg", tol=1e-9), {hessians: "WHOLE_HESSIAN_LIMIT"}),
    ],
    ids=["LSQR", "FISTA", "whole Hessian", "Hessian's products"],
)
def test_solvers_that_take_other_steps_end_at_the_optimum(
    model, lowered, rows, backend, same, monkeypatch
):
    for module, name in lowered.items():
        monkeypatch.setattr(module, name, 0)
    # Some keep vectors of a value for each row on the device, so the rows must be wide.
    X = np.random.default_rng(0).normal(size=(rows // 4, 64 if is_regressor(model) else 24)) + 1
    y = X[:, 0] / 4 + np.random.default_rng(1).normal(size=len(X))
    y = y if is_regressor(model) else y > 0.25
    same(Pair(model, backend, 1e-4, ("n_iter_", "dual_gap_")), "fit", X, y)


def test_a_randomised_pca_makes_sklearns_draws(rows_for_qr, same):
    model = PCA(1, svd_solver="randomized", n_oversamples=1, iterated_power=1, random_state=0)
    same(model, "fit_transform", sample(model, rows_for_qr // 4, 64)[0], at_least=1e-6)


def test_nearly_dependent_columns_go_through_qr(rows_for_qr, same):
    X, y = sample(LinearRegression(), rows_for_qr)
    X[:, 1] = X[:, 2] + 1e-4 * X[:, 1]
    same(LinearRegression(), "fit", X, y)


def test_an_empty_cluster_is_moved_as_sklearn_moves_it(rows, same):
    X = sample(KMeans(), rows)[0]
    same(KMeans(3, init=np.vstack([X[:2], X[2] + 1e3]), max_iter=2), "fit", X)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (StandardScaler(), "var_"),
        (Ridge(), "coef_"),
        (PCA(3), "explained_variance_"),
        (GaussianNB(), "var_"),
    ],
    ids=str,
)
def test_data_far_from_zero_keeps_its_digits(model, name, rows, backend, short_of_memory):
    X, y = sample(model, rows)
    X[:, -1] = 0.1
    far = X + 1e7
    # These differences are exact, and scikit-learn loses no digits on them.
    expected = getattr(clone(model).fit(far - 1e7, y), name)
    with short_of_memory(X), profile(mode="gpu", backend=backend) as result:
        actual = getattr(clone(model).fit(far, y), name)
    assert result.pct == 100
    assert_same(actual, expected, 1e-8)


@pytest.mark.parametrize(
    "model", [StandardScaler(), MinMaxScaler(), SimpleImputer(add_indicator=True)], ids=str
)
def test_a_column_can_be_missing_from_whole_blocks(model, rows, same):
    X = sample(Ridge(), rows)[0] + 1e3
    X[: rows // 2, 1] = X[rows // 2 :, 2] = X[::3, 3] = np.nan
    same(model, "fit_transform", X)


def test_a_number_can_stand_for_missing_values(rows, same):
    same(SimpleImputer(missing_values=1), "fit_transform", sample(Ridge(), rows)[0].round())


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (StandardScaler(with_mean=False), "transform"),
        (MaxAbsScaler(), "inverse_transform"),
        (Normalizer(), "transform"),
        (SimpleImputer(), "transform"),
        (MultinomialNB(), "predict_proba"),
    ],
    ids=str,
)
def test_sparse_input(model, method, form, rows, same):
    X, y = sample(MultinomialNB(), rows // 2, 3 * COLUMNS)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = X[: rows // 20] = 0
    same(same(model, "fit", form(X), y), method, form(X))


def test_a_frame_of_text_is_encoded_in_parts(rows, backend, same):
    words = np.random.default_rng(0).choice(["ant", "bee", "yak"], (rows // 2, 3))
    frame, pair = pd.DataFrame(words).add_prefix("x"), pair_of(OneHotEncoder(), backend)
    pair.call("fit", frame[:50])
    same(pair, "transform", frame)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_without_a_copy_the_input_is_overwritten(form, rows, backend, short_of_memory):
    X = form(sample(Ridge(), rows)[0])
    expected = MaxAbsScaler().fit_transform(X)
    with short_of_memory(X), profile(mode="gpu", backend=backend) as result:
        assert MaxAbsScaler(copy=False).fit_transform(X) is X
    assert result.pct == 100
    assert_same(X, expected, 1e-12)


@pytest.mark.parametrize(
    ("model", "method", "value"),
    [
        (StandardScaler(copy=False), "transform", np.inf),
        (StandardScaler(), "fit", np.inf),
        (Normalizer(), "fit", np.nan),
        (Ridge(), "fit", np.nan),
        (Ridge(), "predict", -np.inf),
        (LogisticRegression(), "fit", np.nan),
        (GaussianNB(), "fit", np.inf),
        (MultinomialNB(), "fit", -1),
        (KMeans(2, random_state=0), "fit", np.nan),
    ],
    ids=str,
)
def test_a_bad_value_in_a_late_block_gets_sklearns_error(
    model, method, value, rows, backend, short_of_memory
):
    X, y = data_for(model, rows, COLUMNS)
    ours, theirs = (clone(model).fit(X[:50], y[:50]) for _ in range(2))
    X[-rows // 10, 1] = value
    given, args = X.copy(), [y][: method == "fit"]
    expected, expected_warnings = outcome(lambda: getattr(theirs, method)(X, *args))
    with short_of_memory(X), profile(mode="gpu", backend=backend):
        actual, warned = outcome(lambda: getattr(ours, method)(given, *args))
    assert isinstance(expected, ValueError)
    assert (repr(actual), warned) == (repr(expected), expected_warnings)
    np.testing.assert_array_equal(given, X)
    assert_same_state(ours, theirs, 0)


def test_a_search_of_a_pipeline_goes_through_the_host(rows, backend, short_of_memory):
    X, y = sample(Ridge(), rows)
    search = GridSearchCV(make_pipeline(MinMaxScaler(), Ridge()), {"ridge__alpha": [1, 1e5]}, cv=2)
    expected = clone(search).fit(X, y)
    with short_of_memory(X), profile(mode="gpu", backend=backend) as result:
        predicted = search.fit(X, y).predict(X)
    assert result.pct == 100, records(result)
    assert_same(predicted, expected.predict(X), 1e-8)
    assert_same(*(each.cv_results_["mean_test_score"] for each in (search, expected)), 1e-8)


@pytest.mark.parametrize("model", [StandardScaler(), Ridge(), PCA(2), GaussianNB()], ids=str)
def test_a_fit_by_moments_uploads_its_input_once(model, rows, backend, short_of_memory):
    X, y = sample(model, rows)
    find_backend(backend).take_usage()
    with short_of_memory(X), profile(mode="gpu", backend=backend) as result:
        model.fit(X, y)
    (usage,) = result.to_dict()["transfers"].values()
    assert X.nbytes <= usage["bytes_to_gpu"] < 1.5 * X.nbytes


def test_input_past_the_limit_streams_at_the_first_attempt(
    rows, backend, device, same, monkeypatch
):
    sessions, session = [], device.session
    monkeypatch.setattr(device, "session", lambda alone=False: sessions.append(alone) or session())
    same(MinMaxScaler(), "fit", sample(Ridge(), rows, 6 * COLUMNS)[0])
    assert sessions == [False]


def test_blocks_follow_the_memory_that_others_leave(rows, backend, device):
    X, y = sample(Ridge(), rows)
    with memory_limit(device, 2 * X.nbytes):
        held = device.xp.empty(X.nbytes * 7 // 4, np.uint8)
        pair_of(Ridge(), backend).call("fit", X, y)
        del held


@pytest.mark.parametrize("model", [RobustScaler(), SimpleImputer(strategy="median")], ids=str)
def test_what_needs_whole_columns_falls_back(model, rows, backend, short_of_memory):
    X = sample(Ridge(), rows // 2)[0]
    with short_of_memory(X), profile(mode="gpu", backend=backend) as result:
        actual = clone(model).fit_transform(X)
    assert records(result) == {f"{type(model).__name__}.fit_transform cpu:out-of-memory": 1}
    assert_same(actual, clone(model).fit_transform(X), 0)


def test_with_no_room_for_a_block_it_falls_back(
    rows, backend, device, short_of_memory, monkeypatch
):
    X, y = sample(Ridge(), rows)
    with (
        short_of_memory(X),
        profile(mode="gpu", backend=backend) as result,
        monkeypatch.context() as patch,
    ):
        patch.setattr(device, "available_bytes", lambda: X.nbytes // 1000)
        Ridge().fit(X, y)
    assert records(result) == {"Ridge.fit cpu:out-of-memory": 1}
