"""Against real cuML, which `tox -e cuml` installs. Its GPU estimators are stood in for."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from pytest_gpuaccel.backends.cuml import backend

pytestmark = pytest.mark.skipif(not find_spec("cuml"), reason="needs cuML: run tox -e cuml")

MEASURE = "--gpu-backend=standin-cuml", "--gpu-mode=gpu"
PREDICT = "--gpu-backend=cuml", "--gpu-mode=predict"
CALLS = """
    import copy, pickle
    from sklearn.cluster import DBSCAN, KMeans
    from sklearn.ensemble import GradientBoostingRegressor, StackingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    class Own(Ridge): pass

    def test_search():
        model = make_pipeline(StandardScaler(), Ridge())
        GridSearchCV(model, {"ridge__positive": [False, True]}, cv=2, n_jobs=2).fit(X, -y)
    def test_denominator():
        GradientBoostingRegressor(n_estimators=1).fit(X, y); Own().fit(X, y)
        f1_score([0, 1], [0, 1])
    def test_built_inside():
        StackingClassifier([("a", LogisticRegression())], cv=2).fit(X, y > 0)
    def test_edited():
        model = gpu(); model.coef_ = model.coef_ * 2; model.predict(X)
    def test_tagged():
        model = gpu(); model.version = 1; model.predict(X)
    def test_set_there_and_back():
        model = gpu(); model.set_params(positive=True).predict(X)
        model.set_params(positive=False).predict(X)
    def test_imported_late():
        import hdbscan; hdbscan.HDBSCAN(metric="manhattan").fit(X)
    def test_raises():
        with pytest.raises(ValueError): Ridge().fit(X, y[:3])
    def test_from_conftest(ridge): ridge.fit(X, y)
    @pytest.mark.require_gpu
    def test_gate(): cpu().predict(X)
    @pytest.mark.no_gpu_accel
    def test_exempt(): gpu()
"""
CONFTEST = """
    @pytest.fixture
    def ridge(): return Ridge()
"""
EXPECTED = {
    "test_search": {
        "StandardScaler.fit_transform gpu": 5,
        "StandardScaler.transform gpu": 4,
        "Ridge.fit gpu": 3,
        "Ridge.score gpu": 2,
        "Ridge.fit cpu:unsupported-parameter": 2,
        "Ridge.score cpu:unsupported-parameter": 2,
    },
    "test_denominator": {
        "GradientBoostingRegressor.fit cpu:no-implementation": 1,
        "Own.fit cpu:subclass": 1,
    },
    "test_built_inside": {
        "LogisticRegression.fit gpu": 3,
        "LogisticRegression.predict_proba gpu": 2,
        "LogisticRegression.fit cpu:not-proxied": 1,
    },
    "test_edited": {"Ridge.fit gpu": 1, "Ridge.predict cpu:fitted-on-cpu": 1},
    "test_tagged": {"Ridge.fit gpu": 1, "Ridge.predict cpu:fitted-on-cpu": 1},
    "test_set_there_and_back": {
        "Ridge.fit gpu": 1,
        "Ridge.predict cpu:unsupported-parameter": 1,
        "Ridge.predict cpu:fitted-on-cpu": 1,
    },
    "test_imported_late": {"HDBSCAN.fit cpu:unsupported-parameter": 1},
    "test_raises": {},
    "test_from_conftest": {"Ridge.fit gpu": 1},
    "test_gate": {
        "Ridge.fit cpu:unsupported-parameter": 1,
        "Ridge.predict cpu:unsupported-parameter": 1,
    },
}


def without_times(test):
    return [call | {"seconds": 0} for call in test["calls"]]


def test_each_predicted_verdict_is_what_cumls_own_dispatch_records(project, monkeypatch):
    project.write(Path(__file__).with_name("cases.py").read_text(encoding="utf-8"), prelude="")
    monkeypatch.setenv("CUML_TOLD", str(project.path / "told.jsonl"))
    predicted, measured = (project.record(*mode, fresh=True) for mode in (PREDICT, MEASURE))
    assert (predicted.ret, measured.ret) == (0, 0)
    told = dict(map(json.loads, (project.path / "told.jsonl").read_text().splitlines()))
    for name, test in predicted.tests.items():
        counts = {}
        for call in test["calls"]:
            own = counts.setdefault(f"{call['estimator']}.{call['method']}", [0, 0])
            own[call["target"] == "cpu"] += call["count"]
        assert counts == told[name], name
        assert without_times(test) == without_times(measured.tests[name]), name
    calls = [call for test in predicted.tests.values() for call in test["calls"]]
    assert len(predicted.tests) >= 60
    assert len({call["estimator"] for call in calls}) >= 15
    assert {call["reason"]["code"] for call in calls if call["reason"]} == {
        *("unsupported-parameter", "unsupported-input", "unsupported-method")
    }
    assert "0x" not in json.dumps(calls)


def test_a_call_for_which_cuml_would_raise_is_no_gpu_call(project):
    source = Path(__file__).with_name("failing_cases.py").read_text(encoding="utf-8")
    project.write(source, prelude="")
    result = project.record(*PREDICT, fresh=True)
    assert (result.ret, len(result.tests)) == (0, 19)
    for name, test in result.tests.items():
        (message,) = (call["reason"]["message"] for call in test["calls"] if call["reason"])
        assert message.startswith("cuML raises on the GPU"), name


@pytest.mark.parametrize(
    "options",
    [PREDICT, MEASURE, (*MEASURE, "-p", "cuml.accel"), (*MEASURE, "-n", "2")],
    ids=["predict", "gpu", "joined", "xdist"],
)
def test_calls_count_as_with_our_own_backend(options, project, monkeypatch):
    if "-n" in options:  # with no driver cuML prints as a Python starts, which breaks xdist
        monkeypatch.setenv("CUML_ACCEL_ENABLED", "0")
    project.write(CALLS)
    project.write(CONFTEST, "conftest.py")
    result = project.record(*options, fresh=True)
    result.assert_outcomes(passed=10, failed=1)
    assert {name: result.calls[name] for name in EXPECTED} == EXPECTED
    assert not result.calls.get("test_exempt")
    result.stdout.fnmatch_lines(["*positive=True*is not supported*", "*test_a.py:6*"])


def test_a_baseline_from_a_prediction_holds_on_the_gpu(project):
    project.write("def test_a(): cpu().predict(X); gpu()")
    baseline = "--gpu-baseline=baseline.txt"
    assert project.run(*PREDICT, baseline, "--gpu-baseline-update", fresh=True).ret == 0
    assert "positive=True" in (project.path / "baseline.txt").read_text()
    assert project.run(*MEASURE, baseline, "--gpu-report=lines", fresh=True).ret == 0


def test_what_needs_a_gpu_to_decide_never_counts_as_gpu(project):
    project.write("""
        from sklearn.preprocessing import OneHotEncoder
        from pytest_gpuaccel import explain
        early = gpu()
        def test_encoder(): OneHotEncoder().fit(X.round()).transform(X.round())
        def test_unseen_fit(): early.predict(X)
        def test_scaled():
            model = gpu(); model.coef_ *= 2; model.predict(X)
        def test_explain():
            assert explain(Ridge()).on_gpu
            assert explain(Ridge(positive=True)).fallbacks[0].reason.detail == "positive=True"
    """)
    result = project.record(*PREDICT, fresh=True)
    assert result.ret == 0
    assert result.calls["test_unseen_fit"] == {"Ridge.predict cpu:undecided": 1}
    assert result.calls["test_scaled"] == {"Ridge.fit gpu": 1, "Ridge.predict cpu:undecided": 1}
    assert result.calls["test_encoder"] == {
        "OneHotEncoder.fit cpu:undecided": 1,
        "OneHotEncoder.transform cpu:undecided": 1,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((*PREDICT, "-p", "cuml.accel"), "cuml.accel is on, and would try the GPU"),
        (("--gpu-mode=predict", "-p", "cuml.accel"), "choose the cuml backend"),
        ((*MEASURE, "--gpu-verify"), "backend only watches"),
    ],
    ids=["predict", "our backend", "verify"],
)
def test_what_would_give_a_wrong_verdict_is_a_usage_error(options, message, project):
    project.write("def test_a(): gpu()")
    result = project.run("--gpu-accel", *options, fresh=True)
    assert (result.ret, message in result.stderr.str()) == (pytest.ExitCode.USAGE_ERROR, True)


def test_switching_it_on_in_the_middle_of_a_prediction_is_a_clear_error(project):
    project.write("""
        def test_a():
            import cuml.accel; cuml.accel.install()
            from sklearn.linear_model import Ridge
            Ridge().fit(X, y)
    """)
    result = project.run("--gpu-accel", *PREDICT, fresh=True)
    result.stdout.fnmatch_lines(["*BackendError*cuml.accel is on, and would try the GPU*"])


def test_support_has_a_column_for_it():
    assert {"KernelRidge", "Ridge"} < set(backend.CumlBackend().estimators())
