"""cuML's own estimators. Each run is a new process, since importing cuML sets CuPy's allocator."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("cuml"), reason="needs cuML: run tox -e cuml")

CALLS = """
    import pickle
    import cuml
    from cuml import preprocessing
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    def test_alone():
        model = cuml.Ridge(alpha=0.01)
        assert model.fit(X, y) is model
        assert np.allclose(model.coef_, 1, atol=0.01)
        assert np.allclose(pickle.loads(pickle.dumps(model)).predict(X), y, atol=0.01)
        assert model.get_params() == cuml.Ridge(alpha=0.01).get_params()
    def test_pipeline():
        model = make_pipeline(preprocessing.MinMaxScaler(), cuml.Ridge(alpha=0.01))
        assert model.fit(X, y).score(X, y) > 0.99
    def test_search():
        GridSearchCV(cuml.Ridge(), {"alpha": [1.0]}, cv=2, error_score="raise").fit(X, y)
    def test_forest():
        model = cuml.RandomForestClassifier(n_estimators=2, n_bins=8)
        assert model.fit(X, (y > 0).astype("int32")).predict(X).shape == y.shape
    def test_host_work():
        preprocessing.QuantileTransformer(n_quantiles=5).fit(X).transform(X)
        preprocessing.FunctionTransformer(func=abs).fit_transform(X)
    def test_subclass():
        class Named(cuml.Ridge): pass
        class Averaging(cuml.Ridge):
            def predict(self, X): return X.mean(axis=1)
        Named().fit(X, y); Averaging().predict(X)
"""
EXPECTED = {
    "test_alone": {"Ridge.fit gpu": 1, "Ridge.predict gpu": 1},
    "test_pipeline": {
        "MinMaxScaler.fit_transform gpu": 1,
        "MinMaxScaler.transform gpu": 1,
        "Ridge.fit gpu": 1,
        "Ridge.score gpu": 1,
    },
    "test_search": {"Ridge.fit gpu": 3, "Ridge.score gpu": 2},
    "test_forest": {"RandomForestClassifier.fit gpu": 1, "RandomForestClassifier.predict gpu": 1},
    "test_host_work": {
        "QuantileTransformer.fit cpu:unsupported-method": 1,
        "QuantileTransformer.transform gpu": 1,
        "FunctionTransformer.fit_transform cpu:host-only": 1,
    },
    "test_subclass": {"Named.fit gpu": 1, "Averaging.predict cpu:subclass": 1},
}
CONTAINER = """
    def test_container():
        from cuml.multiclass import OneVsRestClassifier
        OneVsRestClassifier(cuml.LogisticRegression()).fit(X, np.arange(30) % 3)
"""
# With no GPU, a call that reaches cuML's computation can only be stood in for.
STOOD_IN = """
    import cuml
    def fit(self, X, y=None, sample_weight=None): return self
    cuml.Ridge.fit = fit
"""


@pytest.mark.parametrize("backend", ["cupy", "cuml", "array-api"])
def test_they_are_predicted_and_run_with_any_backend(backend, project):
    project.write(CALLS)
    result = project.record(f"--gpu-backend={backend}", fresh=True)
    assert (result.calls, result.ret) == (EXPECTED, 0)


def test_in_gpu_mode_one_counts_alone_and_not_inside_a_proxy(project):
    project.write(STOOD_IN, "conftest.py")
    project.write("""
        import cuml
        from cuml.accel._overrides.sklearn.linear_model import Ridge as Proxy
        from cuml.internals.base import Base
        def test_own(): cuml.Ridge().fit(X, y)
        def test_proxy(monkeypatch):
            monkeypatch.setattr(Proxy, "_gpu_class", cuml.Ridge)
            assert isinstance(Proxy().fit(X, y)._gpu, Base)
    """)
    result = project.record("--gpu-backend=standin-cuml", "--gpu-mode=gpu", fresh=True)
    assert result.ret == 0
    assert [
        [(call["method"], call["target"], call["count"]) for call in test["calls"]]
        for test in result.tests.values()
    ] == [[("fit", "gpu", 1)]] * 2


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cupy", "cuml"])
def test_they_run_on_a_gpu_as_predicted(backend, project):
    project.write(CALLS + CONTAINER)
    result = project.record(f"--gpu-backend={backend}", "--gpu-mode=gpu", fresh=True)
    assert result.calls == EXPECTED | {"test_container": {"LogisticRegression.fit gpu": 3}}
    assert result.ret == 0
