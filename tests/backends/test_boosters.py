"""XGBoost and LightGBM themselves. Where a test needs a GPU, their word for it is stood in for."""

import warnings

import numpy as np
import pytest
from parity import records
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import explain, profile

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] > 0).astype(int)
QUIET = {"verbose": -1, "num_threads": 1}


def use_xgboost(**device):
    model = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, **device)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y).predict(X)
        xgboost.train(list(device.items()), xgboost.DMatrix(X, y), 2)
        xgboost.cv(params=device, dtrain=xgboost.DMatrix(X, y), num_boost_round=2, nfold=2)
    return model


def use_lightgbm(**device):
    model = lightgbm.LGBMClassifier(n_estimators=2, **QUIET, **device)
    model.fit(X, y).predict(X)
    lightgbm.train(QUIET | device, lightgbm.Dataset(X, y), 2)
    lightgbm.cv(QUIET | device, lightgbm.Dataset(X, y), 2, nfold=2)
    return model


def of_xgboost(place):
    names = "XGBClassifier.fit", "XGBClassifier.predict", "xgboost.train", "xgboost.cv"
    return {f"{name} {place}": 1 for name in names}


def of_lightgbm(place):
    fits = {
        f"{name} {place}": 1 for name in ("LGBMClassifier.fit", "lightgbm.train", "lightgbm.cv")
    }
    return fits | {"LGBMClassifier.predict cpu:unsupported-method": 1}


@pytest.fixture
def lightgbm_takes_any_device(monkeypatch):
    """It refuses one that it was not built for. This trains on the CPU, and says nothing."""
    to_text = lightgbm.basic._param_dict_to_str
    monkeypatch.setattr(
        lightgbm.basic,
        "_param_dict_to_str",
        lambda given: to_text({k: v for k, v in given.items() if not k.startswith("device")}),
    )


@pytest.mark.parametrize(
    ("mode", "backend"), [("predict", "cupy"), ("predict", "array-api"), ("gpu", "standin")]
)
def test_by_default_both_are_on_the_cpu_with_any_backend(mode, backend):
    with profile(mode=mode, backend=backend) as result:
        use_xgboost()
        use_lightgbm()
    place = "cpu:unsupported-parameter"
    assert records(result) == of_xgboost(place) | of_lightgbm(place)
    assert "device='cpu' runs on the CPU" in str(result)


def test_a_prediction_goes_by_the_parameters_and_needs_no_gpu(predicted):
    use_xgboost(device="cuda:0")
    assert use_lightgbm(device_type="cuda").get_params()["device_type"] == "cuda"
    assert records(predicted) == of_xgboost("gpu") | of_lightgbm("gpu")
    assert predicted.to_dict()["totals"]["pct_by_metric"]["fits"] == 100


@pytest.mark.usefixtures("lightgbm_takes_any_device")
def test_a_booster_that_was_asked_for_the_gpu_and_used_the_cpu_is_a_cpu_call():
    with profile(mode="gpu", backend="standin") as result:
        model = use_xgboost(device="cuda")
        use_lightgbm(device="cuda")
    if "cuda" in model.get_booster().save_config():
        pytest.skip("this XGBoost has a GPU")
    assert model.get_params()["device"] == "cuda"
    assert records(result) == of_xgboost("cpu:fell-back") | of_lightgbm("cpu:fell-back")


@pytest.mark.usefixtures("lightgbm_takes_any_device")
def test_a_booster_that_says_it_used_the_gpu_is_a_gpu_call(monkeypatch):
    for cls, method, old, new in (
        (xgboost.Booster, "save_config", '"device":"cpu"', '"device":"cuda:0"'),
        (lightgbm.Booster, "model_to_string", "[device_type: cpu]", "[device_type: cuda]"),
    ):

        def reworded(*args, told=getattr(cls, method), old=old, new=new, **kwargs):  # noqa: B008
            return told(*args, **kwargs).replace(old, new)

        monkeypatch.setattr(cls, method, reworded)
    with profile(mode="gpu", backend="standin") as result:
        use_xgboost(device="cuda")
        use_lightgbm(device="cuda")
    assert records(result) == of_xgboost("gpu") | of_lightgbm("gpu")


class Averaging(xgboost.XGBRegressor):
    def predict(self, X):
        return super().predict(X).mean()


@pytest.mark.parametrize(
    ("model", "detail"),
    [
        (xgboost.XGBRegressor(device="cuda", booster="gblinear"), "booster='gblinear'"),
        (lightgbm.LGBMRegressor(device="cuda", linear_tree=True), "linear_tree=True"),
        (Averaging(device="cuda"), ""),
    ],
    ids=["linear booster", "linear trees", "subclass"],
)
def test_what_stays_on_the_cpu_whatever_the_device_is_foreseen(model, detail):
    (fallback,) = explain(model, methods="fit").fallbacks
    assert fallback.reason.detail == detail


def test_in_a_search_each_fit_counts_once_and_a_call_that_raises_never(predicted):
    model = make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(n_estimators=1, **QUIET))
    GridSearchCV(model, {"lgbmclassifier__max_depth": [1]}, cv=2).fit(X, y)
    with pytest.raises(TypeError):
        xgboost.train({"device": "cuda"}, "no data")
    assert records(predicted) == {
        "StandardScaler.fit_transform gpu": 3,
        "StandardScaler.transform gpu": 2,
        "LGBMClassifier.fit cpu:unsupported-parameter": 3,
        "LGBMClassifier.score cpu:unsupported-method": 2,
    }


def test_functions_count_whenever_and_wherever_they_are_imported(project):
    project.write("import lightgbm\nTRAINERS = (lightgbm.train,)", "conftest.py", prelude="")
    project.write("""
        import inspect, subprocess, sys
        from conftest import TRAINERS
        from joblib import Parallel, delayed
        def boost():
            from xgboost import DMatrix, train
            train({}, DMatrix(X, y), 1)
        def test_early():
            import lightgbm
            TRAINERS[0]({"verbose": -1}, lightgbm.Dataset(X, y), 1)
            assert "train_set" in inspect.signature(lightgbm.train).parameters
        def test_in_a_child():
            code = "import xgboost as x; x.train({}, x.DMatrix([[0]], [0]), 1)"
            subprocess.run([sys.executable, "-c", code], check=True)
        def test_late(): boost()
        def test_in_workers(): Parallel(2)([delayed(boost)()])
    """)
    assert project.record(fresh=True).calls == {
        "test_early": {"lightgbm.train cpu:unsupported-parameter": 1},
        "test_in_a_child": {"xgboost.train cpu:unsupported-parameter": 1},
        "test_late": {"xgboost.train cpu:unsupported-parameter": 1},
        "test_in_workers": {"xgboost.train cpu:unsupported-parameter": 1},
    }
