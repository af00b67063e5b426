import numpy as np
import pytest
import sklearn
from parity import records
from releases import since
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.backends.array_api import ArrayApiBackend

X = np.random.default_rng(0).normal(size=(30, 3))
y = X.sum(axis=1)


class Library:
    """An array library, and the backend that watches it."""

    def __init__(self, name):
        self.name, self.module = name, pytest.importorskip(name)
        self.backend = "standin-array-api" if name == "array_api_strict" else "array-api"

    def on_gpu(self, array):
        if self.name == "cupy":
            return self.module.asarray(array)
        device = "cuda" if self.name == "torch" else self.module.Device("device1")
        return self.module.asarray(array, device=device)

    def profile(self, mode="gpu"):
        return profile(mode=mode, backend=self.backend)


@pytest.fixture(
    params=[
        "array_api_strict",
        *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cupy", "torch")),
    ]
)
def library(request, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    library = Library(request.param)
    try:
        sklearn.set_config(array_api_dispatch=True)
    except ImportError as error:  # older releases need array-api-compat, or a newer SciPy
        pytest.skip(str(error))
    yield library
    sklearn.set_config(array_api_dispatch=False)


@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_calls_on_the_device_count_and_no_data_moves(library, mode):
    model = make_pipeline(MinMaxScaler(), PCA(2, svd_solver="full"), Ridge(solver="svd"))
    given = library.on_gpu(X)
    with library.profile(mode) as result:
        predicted = model.fit(given, library.on_gpu(y)).predict(given)
    assert (result.gpu_calls, result.cpu_calls, result.transfers.bytes_to_gpu) == (6, 0, 0)
    assert (type(predicted), predicted.device) == (type(given), given.device)


def test_a_search_counts_each_fold(library):
    labels = library.on_gpu((y > 0).astype(int))
    with library.profile() as result:
        cross_val_score(LinearDiscriminantAnalysis(), library.on_gpu(X), labels, cv=2)
    assert records(result) == {f"LinearDiscriminantAnalysis.{m} gpu": 2 for m in ("fit", "score")}


def test_explain_follows_the_device_through_a_pipeline_and_knows_the_solvers(library):
    def fallbacks(solver):
        model = make_pipeline(MinMaxScaler(), Ridge(solver=solver))
        return explain(model, library.on_gpu(X), backend=library.backend).fallbacks

    assert fallbacks("svd") == []
    assert {each.reason.detail for each in fallbacks("lsqr")} == {"solver='lsqr'"}


class Doubling(MinMaxScaler):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_each_cause_of_a_cpu_call_has_its_code(library, mode):
    with library.profile(mode) as result:
        MinMaxScaler().fit(X)
        DecisionTreeRegressor().fit(X, y)
        Doubling().fit(library.on_gpu(X))
        with sklearn.config_context(array_api_dispatch=False):
            Ridge().fit(X, y)
        Ridge(positive=True).fit(X, y)
    assert [key.partition(":")[2] for key in records(result)] == [
        *("host-input", "no-implementation", "subclass", "dispatch-off"),
        "unsupported-parameter",
    ]


@pytest.mark.filterwarnings("ignore:Array API does not support LU")
@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize(
    ("solver", "normalizer"), [("auto", "auto"), ("randomized", "auto"), ("randomized", "QR")]
)
def test_a_randomized_pca_stays_on_the_device(library, mode, solver, normalizer):
    given = library.on_gpu(np.random.default_rng(0).normal(size=(501, 60)))
    model = PCA(2, svd_solver=solver, power_iteration_normalizer=normalizer)
    with library.profile(mode) as result:
        reduced = model.fit(given).transform(given)
    assert (model._fit_svd_solver, reduced.device) == ("randomized", given.device)
    assert records(result) == {"PCA.fit gpu": 1, "PCA.transform gpu": 1}


@pytest.mark.parametrize(
    ("parameters", "detail"),
    [
        ({"svd_solver": "arpack"}, "svd_solver='arpack'"),
        (
            {"svd_solver": "randomized", "power_iteration_normalizer": "LU"},
            "power_iteration_normalizer='LU'",
        ),
    ],
    ids=str,
)
def test_a_pca_that_scikit_learn_refuses_is_given_the_cause(library, parameters, detail):
    model, given = PCA(1, **parameters), library.on_gpu(X)
    found = explain(model, given, backend=library.backend).fallbacks
    assert {each.reason.detail for each in found} == {detail}
    with pytest.raises(ValueError, match="Array API"):
        model.fit(given)


@since("1.10")
@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), LogisticRegression(solver="newton-cg"), Ridge(solver="cholesky")],
    ids=repr,
)
def test_the_solvers_that_gained_support_count(library, mode, model):
    model, labels = sklearn.clone(model), library.on_gpu((y > 0).astype(float))
    with library.profile(mode) as result:
        model.fit(library.on_gpu(X), labels)
    assert (result.gpu_calls, result.cpu_calls, model.coef_.device) == (1, 0, labels.device)


@since("1.10")
def test_an_l1_penalty_is_named_where_it_chose_the_solver(library):
    found = explain(LogisticRegression(l1_ratio=1), library.on_gpu(X), backend=library.backend)
    assert {each.reason.detail for each in found.fallbacks} == {"l1_ratio=1"}


def test_a_tensor_on_the_cpu_is_told_apart(library):
    tensors = pytest.importorskip("torch") if library.name == "cupy" else library.module
    with library.profile() as result:
        MinMaxScaler().fit(tensors.asarray(X))
    assert records(result) == {"MinMaxScaler.fit cpu:cpu-tensor": 1}


class ClaimsSupport(sklearn.base.BaseEstimator):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags

    def fit(self, X):
        self.mean_ = np.zeros(X.shape[1])
        return self

    def predict(self, X):
        self.mean_ = X[0, :]
        return np.zeros(X.shape[0])


def test_work_that_ends_on_the_host_or_raises_is_no_gpu_call(library):
    with library.profile() as result:
        ClaimsSupport().fit(library.on_gpu(X)).predict(library.on_gpu(X))
        with pytest.raises(ValueError, match="solver"):
            Ridge(solver="lsqr").fit(library.on_gpu(X), library.on_gpu(y))
    assert records(result) == {
        f"ClaimsSupport.{m} cpu:unsupported-method": 1 for m in ("fit", "predict")
    }


@pytest.mark.parametrize("library", ["array_api_strict"], indirect=True)
@pytest.mark.parametrize("name", sorted(ArrayApiBackend.functions))
def test_a_function_that_supports_the_array_api_counts_where_its_input_lies(name, library):
    function = getattr(pairwise, name)
    with library.profile() as result:
        for data in (library.on_gpu(abs(X)), abs(X)):
            function(data, data) if name.startswith("paired") else function(data)
        pairwise.laplacian_kernel(X)
    codes = sorted(key.partition(" ")[2] for key in records(result))
    assert codes == ["cpu:host-input", "cpu:no-implementation", "gpu"]
