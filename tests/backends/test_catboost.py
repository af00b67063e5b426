"""Against real CatBoost, which `tox -e libraries` installs."""

import copy

import numpy as np
import pytest
from parity import records
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.backends.boosters import catboost as extension
from pytest_gpuaccel.backends.boosters.catboost_parameters import _GPU_LOSSES

catboost = pytest.importorskip("catboost", reason="needs CatBoost: run tox -e libraries")

X = np.random.default_rng(0).normal(size=(120, 3))
y, three = (X[:, 0] > 0).astype(int), np.arange(120) % 3
QUICK = {"iterations": 2, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
# By default it takes nearly all of the GPU's memory, which other tests need.
GPU = QUICK | {"task_type": "GPU", "devices": "0", "gpu_ram_part": 0.02}


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(extension, "has_gpu", lambda: False)


def use(parameters):
    model = catboost.CatBoostClassifier(**parameters)
    make_pipeline(StandardScaler(), model).fit(X, y).predict(X)
    native = parameters | {"loss_function": "RMSE"}
    trained = catboost.train(catboost.Pool(X, y), native)
    catboost.cv(pool=catboost.Pool(X, y), params=native, fold_count=2)
    return model, trained


def of_use(place):
    fits = "CatBoostClassifier.fit", "catboost.train", "catboost.cv"
    return {f"{name} {place}": 1 for name in fits} | {
        "CatBoostClassifier.predict cpu:unsupported-method": 1
    }


def catboosts(result):
    return {name: count for name, count in records(result).items() if "Scaler" not in name}


@pytest.mark.parametrize(
    ("mode", "backend"), [("predict", "cupy"), ("predict", "array-api"), ("gpu", "standin")]
)
def test_by_default_it_is_on_the_cpu_with_any_backend(mode, backend):
    with profile(mode=mode, backend=backend) as result:
        use(QUICK)
    assert catboosts(result) == of_use("cpu:unsupported-parameter")
    assert "task_type='CPU' runs on the CPU" in str(result)


@pytest.mark.usefixtures("no_gpu")
def test_a_prediction_needs_no_gpu_and_leaves_the_parameters_alone(predicted):
    only_on_gpu = {"score_function": "NewtonL2", "data_partition": "DocParallel"}
    parameters = GPU | only_on_gpu | {"bootstrap_type": "Poisson", "subsample": 0.8}
    given = copy.deepcopy(parameters)
    model, trained = use(parameters)
    assert catboosts(predicted) == of_use("gpu")
    assert model.get_params() == parameters == given
    assert trained.get_params() == given | {"loss_function": "RMSE"}


@pytest.mark.usefixtures("no_gpu")
def test_a_refit_a_search_and_a_failed_fit_leave_them_alone_too(predicted):
    model = catboost.CatBoostRegressor(**GPU)
    with pytest.raises(catboost.CatBoostError):
        model.fit(X, y[:3])
    cross_val_score(model, X, y, cv=2)
    model.grid_search({"depth": [2]}, X, y, verbose=False)
    assert model.fit(X, y).get_params() == GPU | {"depth": 2, "loss_function": "RMSE"}
    assert records(predicted) == {
        "CatBoostRegressor.fit gpu": 3,
        "CatBoostRegressor.grid_search gpu": 1,
        "CatBoostRegressor.score cpu:unsupported-method": 2,
    }


@pytest.mark.usefixtures("no_gpu")
def test_only_its_own_task_type_puts_a_prediction_on_the_gpu():
    model = catboost.CatBoostClassifier(**QUICK).fit(X, y)
    with profile(mode="predict") as result:
        by_name = model.predict_proba(X, task_type="GPU")
        by_position = model.predict_proba(X, 0, 0, 1, None, "GPU")
        assert len(list(model.staged_predict(X))) == 2
    np.testing.assert_array_equal([by_name, by_position], [model.predict_proba(X)] * 2)
    assert records(result) == {
        "CatBoostClassifier.predict_proba gpu": 2,
        "CatBoostClassifier.staged_predict cpu:unsupported-method": 1,
    }


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize(
    ("parameters", "labels"),
    [({}, three), ({"grow_policy": "Depthwise"}, y), ({"cat_features": [0]}, y)],
    ids=["several outputs", "not symmetric", "categories"],
)
def test_a_model_that_its_gpu_evaluator_refuses_is_predicted(parameters, labels):
    data = (X * 3).astype(int)
    model = catboost.CatBoostClassifier(**QUICK, **parameters).fit(data, labels)
    with pytest.raises(catboost.CatBoostError, match="GPU evaluation"):
        model.predict(data, task_type="GPU")
    with profile(mode="predict") as result:
        model.predict(data, task_type="GPU")
    assert records(result) == {"CatBoostClassifier.predict cpu:unsupported-method": 1}


class Continuing:
    def after_iteration(self, info):
        return True


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize(
    ("parameters", "arguments", "detail"),
    [
        ({"colsample_bylevel": 0.5}, {}, "colsample_bylevel"),
        ({"subsample": 0.5}, {}, "subsample"),
        ({"posterior_sampling": True}, {}, "posterior_sampling"),
        ({"bootstrap_type": "MVS"}, {"y": three}, "bootstrap_type"),
        ({"monotone_constraints": "(1,0,0)"}, {}, "monotone_constraints"),
        ({}, {"eval_set": [(X, y), (X, y)]}, "eval_set"),
        ({}, {"callbacks": [Continuing()]}, "callbacks"),
    ],
)
def test_what_it_refuses_on_a_gpu_is_predicted(parameters, arguments, detail):
    model, arguments = catboost.CatBoostClassifier(**GPU, **parameters), {"y": y} | arguments
    with pytest.raises(catboost.CatBoostError) as raised:  # before it looks for a GPU
        model.fit(X, **arguments)
    assert "cuda_lib" not in str(raised.value)
    with profile(mode="predict") as result:
        model.fit(X, **arguments)
    assert [call["reason"]["detail"] for call in result.to_dict()["calls"]] == [detail]


@pytest.mark.usefixtures("no_gpu")
def test_the_usual_options_of_a_fit_are_no_refusal(predicted):
    options = {"cat_features": [0], "class_weights": {0: 1, 1: 2}, "objective": "Logloss"}
    options |= {"eval_metric": catboost.metrics.AUC(), "random_state": np.int64(1), "max_depth": 2}
    options |= {"ignored_features": [2], "early_stopping_rounds": 1, "custom_metric": ["F1"]}
    quiet = {name: value for name, value in GPU.items() if name != "verbose"}
    data = (X * 3).astype(int)
    catboost.CatBoostClassifier(**quiet, **options, silent=True).fit(data, y, eval_set=(data, y))
    catboost.CatBoostClassifier(**GPU | {"verbose": False}).fit(catboost.Pool(X, three))
    catboost.CatBoostRegressor(**GPU, loss_function=catboost.metrics.MAE()).fit(X, y)
    assert records(predicted) == {"CatBoostClassifier.fit gpu": 2, "CatBoostRegressor.fit gpu": 1}


def test_an_unknown_loss_and_a_subclass_are_no_gpu_calls():
    class Clipping(catboost.CatBoostRegressor):
        def fit(self, X, y):
            return super().fit(X, np.clip(y, 0, 1))

    models = catboost.CatBoostRegressor(**GPU, loss_function="Cox"), Clipping(**GPU)
    codes = [explain(each, methods="fit").fallbacks[0].reason.code for each in models]
    assert codes == ["undecided", "subclass"]


def test_it_counts_where_it_is_imported_late_and_in_workers(project):
    project.write(f"""
        from joblib import Parallel, delayed
        def boost():
            import catboost
            catboost.CatBoostRegressor(**{QUICK}).fit(X, y)
        def test_here(): boost()
        def test_in_workers(): Parallel(2)([delayed(boost)()])
    """)
    fit = {"CatBoostRegressor.fit cpu:unsupported-parameter": 1}
    assert project.record(fresh=True).calls == {"test_here": fit, "test_in_workers": fit}


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["predict", "gpu"])
def test_it_trains_and_predicts_on_a_gpu(mode):
    with profile(mode=mode) as result:
        model, _ = use(GPU)
        model.predict_proba(X, task_type="GPU")
    assert catboosts(result) == of_use("gpu") | {"CatBoostClassifier.predict_proba gpu": 1}


@pytest.mark.gpu
@pytest.mark.parametrize("loss", sorted(_GPU_LOSSES))
def test_each_loss_that_we_promise_trains_on_a_gpu(loss):
    options = {"Lq": "q=3", "Huber": "delta=1", "Expectile": "alpha=0.3"}
    option = (options | {"Tweedie": "variance_power=1.5"}).get(loss)
    has_several_targets = loss.startswith("Multi") and "Class" not in loss
    groups = np.arange(120) // 6 if loss.startswith(("Pair", "Yeti", "Query")) else None
    data = catboost.Pool(X, np.c_[y, 1 - y] if has_several_targets else y, group_id=groups)
    model = catboost.CatBoost(GPU | {"loss_function": f"{loss}:{option}" if option else loss})
    assert explain(model, methods="fit").on_gpu
    with profile(mode="gpu") as result:
        model.fit(data)
    assert records(result) == {"CatBoost.fit gpu": 1}


@pytest.mark.gpu
def test_it_cannot_continue_a_model_on_a_gpu():
    first = catboost.CatBoostRegressor(**QUICK).fit(X, y)
    with pytest.raises(catboost.CatBoostError, match="GPU"):
        catboost.CatBoostRegressor(**GPU).fit(X, y, init_model=first)
