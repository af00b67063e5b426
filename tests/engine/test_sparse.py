import numpy as np
import pandas as pd
import pytest
from families import traits_of
from parity import Pair, assert_same, completed, outcome
from samples import CLASSES, ON_MATRICES, arguments, data_for, make, methods_of
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags
from verified import agreeing_on_the_gpu, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.neighbors import search
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.tree import inputs as tree_inputs

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero", "ignore:cannot use tree")
TAKE_SPARSE = [name for name in CLASSES if traits_of(name).takes_sparse]


DENSE_ONLY = {
    *((name, "inverse_transform") for name in ("PCA", "SimpleImputer", "TruncatedSVD")),
    *((name, method) for name in CLASSES for method in traits_of(name).dense_methods),
    *(("PCA", "score"), ("PCA", "score_samples")),
}


def model_for(name):
    return make(name).set_params(**traits_of(name).sparse_parameters)


def problem(model, rows=60, columns=12):
    X, y = data_for(model, rows, columns)
    X *= np.random.default_rng(1).random(X.shape) < 0.5
    X[:, 2] = X[5] = 0
    return X, y


def untidy(X):
    """Each value split in two, and a row's columns descending."""
    tidy = sparse.csr_matrix(X[:, ::-1])
    parts = tidy.data.repeat(2) / 2, X.shape[1] - 1 - tidy.indices.repeat(2), 2 * tidy.indptr
    return sparse.csr_matrix(parts, X.shape)


def unsorted(X):
    """As a text vectoriser gives it."""
    flipped = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix(
        (flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), X.shape
    )


def use_every_method(model, X, y):
    for method in methods_of(model):
        if (type(model).__name__, method) not in DENSE_ONLY:
            completed(getattr(model, method)(X, *arguments(model, method, np.eye(1), y)[1:]))


@pytest.fixture
def never_dense(monkeypatch):
    for module in (search, tree_inputs):
        monkeypatch.setattr(module, "dense_within_budget", lambda X, cost: X)


@pytest.mark.parametrize("name", TAKE_SPARSE)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix], ids=["csr", "csc"])
def test_every_method_agrees_with_sklearn_and_leaves_the_input_alone(
    name, form, backend, never_dense
):
    X, y = problem(model_for(name))
    given = form(X)
    with agreeing_on_the_gpu(backend):
        use_every_method(model_for(name), given, y)
    np.testing.assert_array_equal(given.toarray(), X)


@pytest.mark.parametrize("name", ["ExtraTreesRegressor", "RandomForestClassifier"])
def test_a_forest_is_the_same_from_sparse_rows_as_from_dense(name, backend, never_dense):
    X, y = problem(make(name))
    with profile(mode="gpu", backend=backend):
        dense, from_sparse = (make(name).fit(each, y) for each in (X, sparse.csc_array(X)))
    assert_same(from_sparse, dense, 0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_and_dense_queries_and_points_give_the_same_neighbours(metric, backend, never_dense):
    X, _ = problem(make("NearestNeighbors"))
    forms = X, sparse.csr_array(X)
    with profile(mode="gpu", backend=backend) as result:
        model = make("NearestNeighbors").set_params(metric=metric, algorithm="brute")
        # Copies, since only the fitted array itself has its zero row at 0 from itself.
        found = [model.fit(points.copy()).kneighbors(rows) for points in forms for rows in forms]
    assert result.pct == 100
    assert_same(found, [found[0]] * 4, 0)


@pytest.mark.parametrize("metric", ["euclidean", "l2", "minkowski"])
def test_distances_between_sparse_float32_rows_have_sklearns_dtype(metric, backend):
    X = sparse.csr_array(problem(Ridge())[0].astype(np.float32))
    model = make("NearestNeighbors").set_params(metric=metric).fit(X)
    with profile(mode="gpu", backend=backend):
        distances, _ = model.kneighbors(X)
    assert distances.dtype == model.kneighbors(X)[0].dtype


@pytest.mark.parametrize("name", ["Ridge", "KMeans", "StandardScaler"])
@pytest.mark.parametrize(
    "form",
    [
        untidy,
        unsorted,
        sparse.coo_array,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    ],
    ids=["untidy", "unsorted", "coo", "frame"],
)
def test_other_sparse_forms_give_what_csr_gives(name, form, backend):
    X, y = problem(model_for(name))
    method = "predict" if name == "Ridge" else "transform"
    with profile(mode="gpu", backend=backend) as result:
        both = [
            getattr(model_for(name).fit(m, y), method)(m) for m in (form(X), sparse.csr_array(X))
        ]
    assert result.pct == 100
    assert_same(*(each.toarray() if sparse.issparse(each) else each for each in both), 1e-12)


def test_a_scaler_takes_gaps_weights_and_batches(backend):
    X, _ = problem(Ridge())
    X[7, 1] = np.nan
    pair = Pair(model_for("StandardScaler"), backend, 1e-10)
    for batch in (X[:20], X[20:]):
        pair.call("partial_fit", sparse.csr_array(batch), sample_weight=np.arange(len(batch)) / 4)
    pair.call("transform", untidy(X))


def _accepts_sparse_nan(name):
    """Trees and forests allow NaN only in dense input."""
    model = make(name)
    return get_tags(model).input_tags.allow_nan and hasattr(model, "transform")


@pytest.mark.parametrize("name", ON_MATRICES)
def test_what_sklearn_refuses_gets_its_exception(name, backend):
    X, y = problem(make(name))
    X[0, 0] = np.inf if _accepts_sparse_nan(name) else np.nan
    expected, _ = outcome(lambda: make(name).fit(sparse.csr_array(X), y))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: make(name).fit(sparse.csr_array(X), y))
    assert isinstance(expected, TypeError | ValueError)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


@pytest.mark.parametrize("name", TAKE_SPARSE)
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array], ids=["csr", "csc"])
def test_64_bit_indices_are_taken_or_refused_as_in_sklearn(name, form, backend):
    X, y = problem(model_for(name))
    matrix = form(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    expected, _ = outcome(lambda: model_for(name).fit(matrix, y))
    with profile(mode="gpu", backend=backend) as result:
        actual, _ = outcome(lambda: model_for(name).fit(matrix, y))
    assert (type(actual), result.cpu_calls) == (type(expected), 0)


@pytest.mark.parametrize("name", ["ExtraTreesClassifier", "SimpleImputer", "TfidfTransformer"])
def test_a_matrix_that_stores_nothing_gives_sklearns_results(name, backend):
    X, y = problem(make(name))
    with agreeing_on_the_gpu(backend):
        use_every_method(make(name), sparse.csr_array(X * 0), y)


def test_unsorted_rows_are_sorted_on_the_device(device, monkeypatch):
    X, _ = problem(Ridge())
    given, tidy = unsorted(X), sparse.csr_matrix(X)
    monkeypatch.setattr(sparse.csr_matrix, "sum_duplicates", None)
    rows = CsrMatrix.upload(device, given)
    np.testing.assert_array_equal(device.download(rows.indices), tidy.indices)
    np.testing.assert_array_equal(device.download(rows.values), tidy.data)


@pytest.mark.parametrize(
    "damage", [("indices", 3, 99), ("indices", 3, -1), ("indices", 3, 2**32), ("indptr", 2, 999)]
)
def test_a_malformed_matrix_never_reaches_a_kernel(damage, device):
    matrix = sparse.csr_array(problem(Ridge())[0])
    if damage[2] == 2**32:
        matrix.indices = matrix.indices.astype(np.int64)
    getattr(matrix, damage[0])[damage[1]] = damage[2]
    with pytest.raises(RefusedInput):
        CsrMatrix.upload(device, matrix)


@pytest.mark.parametrize("name", ["Ridge", "LogisticRegression", "RandomForestClassifier"])
def test_a_mixed_frame_through_a_column_transformer_reaches_the_model_as_csr(name, backend):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({key: pd.Categorical(rng.integers(9, size=80)) for key in "abc"})
    frame["count"] = pd.array(rng.integers(5, size=80), "Int64")
    frame["flag"] = pd.array(rng.random(80) < 0.5, "boolean")
    y = rng.integers(2, size=80)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["a", "b", "c"]), (make("MinMaxScaler"), ["count"])
    )
    assert sparse.issparse(clone(encoder).fit_transform(frame))
    with verifying(backend) as ledger:
        make_pipeline(encoder, make(name)).fit(frame, y).predict(frame)
        make(name).fit(frame, y).predict(frame)
    assert [r for r in ledger if r.reason] == []
    assert ledger.differences == {}


@pytest.mark.gpu
@pytest.mark.parametrize("name", TAKE_SPARSE)
def test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool(name):
    import cupy

    rng, rows, columns = np.random.default_rng(0), 20_000, 100_000
    places = np.arange(rows).repeat(20), (rng.pareto(0.3, 20 * rows) % columns).astype(int)
    X = sparse.csr_matrix((rng.random(20 * rows), places), (rows, columns))
    model, y = model_for(name), (X[:, 0].toarray()[:, 0] > 2).astype(int)
    if hasattr(model, "max_features"):
        model.set_params(max_features=300)
    if name == "LinearRegression" and "tol" in model.get_params():
        model.set_params(tol=1e-2)  # or both sides take minutes
    pool = cupy.get_default_memory_pool()
    pool.set_limit(size=pool.used_bytes() + (512 << 20))
    try:
        with agreeing_on_the_gpu("cupy"):
            method = next(m for m in ("predict", "transform", "kneighbors") if hasattr(model, m))
            getattr(model.fit(X, y), method)(X[:500])
    finally:
        pool.set_limit(size=0)
