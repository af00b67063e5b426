"""XGBoost and LightGBM themselves. Where a test needs a GPU, their word for it is stood in for."""

import pickle
import re
import sys
import warnings

import numpy as np
import pytest
from parity import records
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.backends.boosters.lightgbm_parameters import ALIASES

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
def test_what_stays_on_the_cpu_whatever_the_device_is_predicted(model, detail):
    (fallback,) = explain(model, methods="fit").fallbacks
    assert fallback.reason.detail == detail


def foreseen(model, method="fit"):
    """The setting that keeps the method off the GPU, or None."""
    return next((each.reason.detail for each in explain(model, methods=method).fallbacks), None)


@pytest.mark.parametrize(
    ("release", "parameters", "detail"),
    [
        ("3.2.0", {"tree_method": "exact"}, "tree_method='exact'"),
        ("3.2.0", {"tree_method": "approx"}, None),
        ("3.2.0", {"updater": "grow_colmaker,prune"}, "updater='grow_colmaker,prune'"),
        ("3.2.0", {"updater": "refresh", "process_type": "update"}, "updater='refresh'"),
        ("3.2.0", {"updater": "grow_gpu_hist,prune", "tree_method": "exact"}, None),
        ("3.2.0", {"booster": "gblinear", "updater": "coord_descent"}, None),
        ("3.0.5", {"tree_method": "gpu_hist", "device": None}, None),
        ("3.1.0", {"tree_method": "gpu_hist"}, "tree_method='gpu_hist'"),
        ("3.1.1", {"multi_strategy": "multi_output_tree"}, "multi_strategy='multi_output_tree'"),
        ("3.2.0", {"multi_strategy": "multi_output_tree"}, None),
    ],
)
def test_what_xgboost_refuses_on_a_gpu_is_predicted(release, parameters, detail, monkeypatch):
    monkeypatch.setattr(xgboost, "__version__", release)
    assert foreseen(xgboost.XGBRegressor(**{"device": "cuda"} | parameters)) == detail


@pytest.mark.parametrize(
    ("device", "parameters", "detail"),
    [
        ("cuda", {"linear_trees": True}, "linear_tree=True"),
        ("CUDA", {"linear_tree": "+"}, "linear_tree=True"),
        ("cuda", {"linear_tree": None, "linear_trees": "true"}, "linear_tree=True"),
        ("cuda", {"linear_tree": False, "linear_trees": True}, None),
        ("gpu", {"linear_trees": True}, None),
        ("gpu", {"device_type": "cpu"}, "device='cpu'"),
        ("gpu", {"max_bin": 255}, None),
        ("gpu", {"max_bins": "256"}, "max_bin=256"),
        ("gpu", {"max_bin_by_feature": [15, 511, 15]}, "max_bin_by_feature=511"),
        ("gpu", {"max_bin_by_feature": "15,15,15", "max_bin": 511}, None),
        ("cuda", {"max_bin": 511}, None),
        ("cuda", {"tree_type": "data", "num_machine": 2}, "tree_learner='data'"),
        ("cuda", {"tree_learner": "data"}, None),
        ("cuda", {"use_quantized_grad": True, "cat_column": "0"}, "use_quantized_grad=True"),
        *(
            ("cuda", {"use_quantized_grad": True, "cat_column": given}, "use_quantized_grad=True")
            for given in (0, np.array([0, 1]))
        ),
        ("cuda", {"use_quantized_grad": True}, None),
    ],
)
def test_what_lightgbm_refuses_on_a_gpu_is_predicted(device, parameters, detail):
    assert foreseen(lightgbm.LGBMRegressor(device=device, **parameters)) == detail


def test_we_know_every_alias_that_lightgbm_has_for_those_parameters():
    theirs = {main: lightgbm.basic._ConfigAliases.get_sorted(main) for main in ALIASES}
    assert {main: [main, *aliases] for main, aliases in ALIASES.items()} == theirs


def test_a_refused_fit_is_a_fallback_under_pytest_and_still_needs_no_gpu(project):
    project.write("""
        import lightgbm, pandas, xgboost
        QUANTIZED = dict(device="cuda", use_quantized_grad=True)
        def train(parameters, **dataset):
            lightgbm.train(parameters, lightgbm.Dataset(X, y > 0, **dataset), 1)
        def test_exact(): xgboost.XGBClassifier(device="cuda", tree_method="exact").fit(X, y > 0)
        def test_alias(): lightgbm.LGBMRegressor(device="cuda", linear_trees=True).fit(X, y)
        def test_bins(): lightgbm.LGBMRegressor(device="gpu", max_bin=511).fit(X, y)
        def test_on_the_dataset(): train({"device": "cuda"}, params={"linear_trees": True})
        def test_positions():
            train({"device": "cuda", "objective": "lambdarank"}, group=[30], position=np.arange(30))
        def test_categories_of_the_dataset(): train(QUANTIZED, categorical_feature=[0])
        def test_categories_of_the_fit():
            lightgbm.LGBMRegressor(**QUANTIZED).fit(X, y, categorical_feature=[0])
        def test_categories_of_the_frame():
            lightgbm.LGBMRegressor(**QUANTIZED).fit(pandas.DataFrame(X > 0, dtype="category"), y)
    """)
    result = project.record()
    result.assert_outcomes(passed=8)
    places = [call.split()[1] for calls in result.calls.values() for call in calls]
    assert places == ["cpu:unsupported-parameter"] * 8


def test_a_cpu_updater_is_a_cpu_fit_though_the_booster_reports_the_gpu(monkeypatch):
    told = xgboost.Booster.save_config
    monkeypatch.setattr(
        xgboost.Booster,
        "save_config",
        lambda booster: told(booster).replace('"device":"cpu"', '"device":"cuda:0"'),
    )
    with profile(mode="gpu", backend="standin") as result:
        use_xgboost(device="cuda", updater="grow_quantile_histmaker")
    expected = of_xgboost("cpu:unsupported-parameter") | {"XGBClassifier.predict gpu": 1}
    del expected["XGBClassifier.predict cpu:unsupported-parameter"]
    assert records(result) == expected


@pytest.mark.skipif(sys.platform == "darwin", reason="that wheel has no GPU learner at all")
def test_lightgbms_hint_offers_a_device_that_its_wheel_was_built_for():
    (fallback,) = explain(lightgbm.LGBMRegressor(), methods="fit").fallbacks
    assert "device='cuda' needs a CUDA build" in fallback.reason.hint
    device = re.match(r"use device='(\w+)'", fallback.reason.hint)[1]
    try:
        outcome = str(lightgbm.LGBMRegressor(n_estimators=1, device=device, **QUIET).fit(X, y))
    except lightgbm.basic.LightGBMError as error:  # for want of an OpenCL device
        outcome = str(error)
    assert "not enabled in this build" not in outcome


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


def predict_natively(booster):
    booster.predict(xgboost.DMatrix(X))
    booster.inplace_predict(X)


def of_native(place):
    return {f"Booster.predict {place}": 1, f"Booster.inplace_predict {place}": 1}


@pytest.mark.parametrize(("mode", "backend"), [("predict", "array-api"), ("gpu", "standin")])
def test_a_native_booster_predicts_on_the_cpu_by_default(mode, backend):
    with profile(mode=mode, backend=backend) as result:
        predict_natively(xgboost.train({}, xgboost.DMatrix(X, y), 1))
        lightgbm.train(QUIET, lightgbm.Dataset(X, y), 1).predict(X)
    assert records(result) == of_native("cpu:unsupported-parameter") | {
        "xgboost.train cpu:unsupported-parameter": 1,
        "lightgbm.train cpu:unsupported-parameter": 1,
        "Booster.predict cpu:unsupported-method": 1,
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("predicted")
def test_a_native_booster_is_predicted_by_the_device_that_it_was_last_given():
    def places(booster):
        with profile(mode="predict") as result:
            predict_natively(booster)
        return records(result)

    on_cpu = of_native("cpu:unsupported-parameter")
    booster = xgboost.train({"device": "cuda"}, xgboost.DMatrix(X, y), 1)
    assert places(booster) == places(booster.copy()) == places(booster[:1]) == of_native("gpu")
    booster.set_param("device", "cpu")
    assert places(booster) == on_cpu
    assert places(pickle.loads(pickle.dumps(booster))) == of_native("cpu:undecided")

    loaded = xgboost.Booster(model_file=booster.save_raw())
    assert places(loaded) == on_cpu
    loaded.set_param(iter([("device", "cuda:0")]))
    assert places(loaded) == of_native("gpu")

    model = xgboost.XGBRegressor(n_estimators=1, device="cuda").fit(X, y)
    assert places(model.get_booster()) == of_native("gpu")
    assert places(model.set_params(device="cpu").get_booster()) == on_cpu

    linear = xgboost.train({"device": "cuda", "booster": "gblinear"}, xgboost.DMatrix(X, y), 1)
    with profile(mode="predict") as result:
        linear.predict(xgboost.DMatrix(X))
    assert records(result) == {"Booster.predict cpu:unsupported-parameter": 1}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_native_booster_that_found_no_gpu_fell_back():
    with profile(mode="gpu", backend="standin") as result:
        booster = xgboost.train({"device": "cuda"}, xgboost.DMatrix(X, y), 1)
        predict_natively(booster)
    if "cuda" in booster.save_config():
        pytest.skip("this XGBoost has a GPU")
    assert records(result) == of_native("cpu:fell-back") | {"xgboost.train cpu:fell-back": 1}


def test_a_custom_objective_adds_no_call_and_a_subclass_of_a_booster_is_no_gpu_call(predicted):
    class Rounding(xgboost.Booster):
        def predict(self, data):
            return super().predict(data).round()

    data = xgboost.DMatrix(X, y)
    trained = xgboost.train({}, data, 2, obj=lambda raw, data: (raw - y, np.ones(len(y))))
    with warnings.catch_warnings(action="ignore"):
        Rounding({"device": "cuda"}, model_file=trained.save_raw()).predict(data)
    assert records(predicted) == {
        "xgboost.train cpu:unsupported-parameter": 1,
        "Rounding.predict cpu:subclass": 1,
    }


def test_a_method_that_a_subclass_adds_is_no_gpu_call(predicted):
    class Scaling(xgboost.XGBRegressor):
        def transform(self, X):
            return X * 2

    Scaling(device="cuda").transform(X)
    assert records(predicted) == {"Scaling.transform cpu:subclass": 1}


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["predict", "gpu"])
@pytest.mark.parametrize("on_device", [False, True], ids=["host", "cupy"])
def test_xgboost_on_a_gpu(mode, on_device):
    if not xgboost.build_info()["USE_CUDA"]:
        pytest.skip("this XGBoost is built without CUDA")
    data = pytest.importorskip("cupy").asarray(X) if on_device else X
    with profile(mode=mode) as result, warnings.catch_warnings(action="ignore"):
        booster = use_xgboost(device="cuda").get_booster()
        booster.predict(xgboost.DMatrix(data))
        booster.inplace_predict(data)
        booster.set_param({"device": "cpu"})
        booster.inplace_predict(X)
    on_cpu = {"Booster.inplace_predict cpu:unsupported-parameter": 1}
    assert records(result) == of_xgboost("gpu") | of_native("gpu") | on_cpu


@pytest.mark.gpu
def test_lightgbm_on_a_gpu():
    device = {"device": "gpu", "max_bin": 15}
    try:
        lightgbm.train(QUIET | device, lightgbm.Dataset(X, y), 1)
    except lightgbm.basic.LightGBMError as error:
        pytest.skip(f"LightGBM cannot use OpenCL here: {error}")
    with profile(mode="gpu") as result:
        use_lightgbm(**device).booster_.predict(X)
    assert records(result) == of_lightgbm("gpu") | {"Booster.predict cpu:unsupported-method": 1}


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
