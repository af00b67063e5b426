import copy
import pickle
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from parity import Pair, assert_same, outcome, records
from releases import RELEASE, since
from sklearn._loss import HalfSquaredError
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import train_test_split
from verified import agreeing_on_the_gpu, judged, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import (
    _sklearn,
    binning,
    growth,
    holdout,
    predictors,
)
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.prediction import DeviceBooster
from pytest_gpuaccel.engine.refusals import RefusedInput

SMALL = {"max_iter": 3, "max_leaf_nodes": 7, "min_samples_leaf": 5, "random_state": 0}
Classifier = partial(HistGradientBoostingClassifier, **SMALL)
Regressor = partial(HistGradientBoostingRegressor, **SMALL)


def problem(model, rows=400, columns=4, classes=2, gaps=0.1, seed=0):
    """The second column holds 12 categories. A regressor's targets are positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X[:, 1] = rng.integers(0, 12, rows) * 3
    score = X[:, 0] + np.sin(X[:, 1]) + X[:, 2] * X[:, -1] + rng.normal(size=rows) / 2
    X[:, :3][rng.random((rows, 3)) < gaps] = np.nan
    if not is_classifier(model):
        return X, np.exp(score / 2)
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def weights_for(y):
    return np.random.default_rng(1).integers(0, 4, len(y)) * 0.5


def fit_and_use(model, backend, X, y, others=None, **fit_arguments):
    """Every node of every tree must be scikit-learn's."""
    pair = Pair(model, backend, 1e-9)
    pair.call("fit", X, y, **fit_arguments)
    for method in ("predict", "predict_proba", "staged_predict"):
        if hasattr(model, method):
            pair.call(method, X if others is None else others)
    return pair


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]
)
def test_each_regression_loss_gives_sklearns_trees_and_scores(loss, weighted, backend):
    model = Regressor(loss=loss, quantile=0.25, early_stopping=True, max_bins=16)
    X, y = problem(model)
    fit_and_use(model, backend, X, y, sample_weight=weights_for(y) if weighted else None)


@pytest.mark.parametrize("classes", [1, 2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_any_number_of_classes_gives_sklearns_trees_and_scores(classes, class_weight, backend):
    model = Classifier(class_weight=class_weight, early_stopping=True, max_bins=16)
    X, y = problem(model, classes=classes)
    fit_and_use(model, backend, X, np.array(list("dcba"))[y])


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_leaf_nodes": None, "min_samples_leaf": 12},
        {"max_leaf_nodes": None, "max_depth": 3},
        {"max_leaf_nodes": 2},
        {"min_samples_leaf": 201},
        {"l2_regularization": 30.0, "learning_rate": 1},
        {"max_bins": 2},
        {"max_features": 0.4},
        {"monotonic_cst": [1, 0, -1, 0, 0, 1]},
        {"interaction_cst": [[0, 1], [1, 2, 5]]},
        {"interaction_cst": "pairwise", "max_features": 0.6},
        {"categorical_features": [1], "monotonic_cst": [1, 0, -1, 0, 0, 0]},
        {"early_stopping": True, "validation_fraction": None},
        {"early_stopping": True, "tol": 0.03, "n_iter_no_change": 2, "max_iter": 30},
    ],
    ids=str,
)
@pytest.mark.parametrize("make", [Classifier, Regressor], ids=["classifier", "regressor"])
def test_each_parameter_gives_sklearns_trees(make, parameters, backend):
    model = make(**parameters)
    X, y = problem(model, columns=6)
    fit_and_use(
        model, backend, X, y, others=problem(model, columns=6, gaps=0.3, seed=1)[0][:, ::-1]
    )


def test_values_that_were_never_missing_and_infinities_go_where_sklearn_sends_them(backend):
    X, y = problem(Regressor(), 200, gaps=0)
    X[:9, 0], X[9:30, 0] = -np.inf, np.inf
    others = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    fit_and_use(Regressor(), backend, X.astype(np.float32), y, others)


def test_a_leaf_that_cannot_keep_its_histogram_is_split_just_the_same(backend, monkeypatch):
    monkeypatch.setattr(growth, "KEPT_HISTOGRAM_BYTES", 0)
    model = Classifier(max_leaf_nodes=15)
    fit_and_use(model, backend, *problem(model))


def test_many_rows_and_features_are_shared_among_blocks(backend):
    model = Classifier(max_iter=1)
    fit_and_use(model, backend, *problem(model, 5000, 19))


def test_gradients_that_overflow_grow_no_tree(backend):
    X, y = problem(Regressor())
    with np.errstate(invalid="ignore"):  # scikit-learn adds infinities up
        fit_and_use(Regressor(), backend, X, y * 1e60)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_edges_come_from_sklearns_sample_of_the_rows(weighted, device):
    X, y = problem(Regressor(), 900)
    X[:, 2] = X[:, 2].clip(0)
    weights = weights_for(y) if weighted else None
    ours, theirs = (clone(Regressor(max_iter=1).fit(X, y)._bin_mapper) for _ in range(2))
    ours.subsample = theirs.subsample = 700
    with device.session():
        binning.fit_mapper(device, ours, binning.RowSelection(device.upload(X)), weights)
    by_weight = {"sample_weight": weights} if _sklearn.BINS_BY_WEIGHT else {}
    assert_same(ours, theirs.fit(X, **by_weight), 0)


@pytest.mark.parametrize("held_out", [0.1, 0.5, 17])
@pytest.mark.parametrize("classes", [None, 2, 7])
def test_the_rows_held_out_are_those_of_train_test_split(held_out, classes):
    labels = classes and np.random.default_rng(0).permutation(210) % classes
    parts = train_test_split(np.arange(210), test_size=held_out, stratify=labels, random_state=3)
    order, training = holdout.split(210, held_out, labels, 3)
    assert (order.tolist(), training) == (np.concatenate(parts).tolist(), len(parts[0]))


def frame_of(X, dtype):
    names = pd.Series(X[:, 1]).map("c{:.0f}".format, na_action="ignore")
    return pd.DataFrame(X, columns=list("abcd")).assign(b=names.astype(dtype))


@pytest.mark.parametrize(
    ("form", "named"),
    [
        (np.asarray, [1]),
        (lambda X: np.nan_to_num(X).astype(np.int16), [1, 3]),
        (partial(frame_of, dtype="category"), "from_dtype"),
        (partial(frame_of, dtype=object), ["b"]),
    ],
    ids=["array", "integers", "category", "text"],
)
def test_categories_give_sklearns_trees_and_unknown_ones_count_as_missing(form, named, backend):
    model = Regressor(categorical_features=named, early_stopping=True)
    X, y = problem(model)
    others = X.copy()
    others[::5, 1] = 1
    fit_and_use(model, backend, form(X), y, form(others))


@pytest.mark.parametrize("dtype", ["Int64", "boolean"])
def test_the_host_encodes_one_row_for_each_nullable_category(dtype, backend, monkeypatch):
    model = Regressor(categorical_features=["b"])
    X, y = problem(model)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["b"] = (frame["b"] % 2).astype("Int64").astype(dtype)
    encode = mock.Mock(wraps=_sklearn.encode_categories)
    monkeypatch.setattr(_sklearn, "encode_categories", encode)
    fit_and_use(model, backend, frame, y)
    assert max(len(call.args[1]) for call in encode.call_args_list) <= 3


@pytest.mark.parametrize("named", [[0], [0, 1]])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_feature_of_one_category_gives_sklearns_validation_scores(named, sign, backend):
    model = Regressor(categorical_features=named, early_stopping=True)
    X, y = problem(model)
    X[:, 0] = np.where(X[:, 0] > 0, 5, np.nan)
    fit_and_use(model, backend, X, sign * y)


def test_a_frame_with_its_columns_in_another_order_is_read_by_name(backend):
    X, y = problem(Classifier())
    frame = frame_of(X, "category")
    fit_and_use(Classifier(), backend, frame, y, frame[list("dbac")])


def own_scorer(model, X, y):
    assert X.dtype == np.uint8
    return model.score(X, y) + model.predict(X[:5]).mean()


@pytest.mark.parametrize(
    ("make", "scoring"),
    [
        (Classifier, "roc_auc"),
        (Classifier, None),
        (Regressor, make_scorer(mean_absolute_error, greater_is_better=False)),
        (Regressor, own_scorer),
    ],
)
def test_a_scorer_gives_sklearns_scores_and_makes_no_calls_of_its_own(make, scoring, backend):
    model = make(scoring=scoring, early_stopping=True)
    pair = fit_and_use(model, backend, *problem(model))
    assert len(pair.gpu.validation_score_) == 4
    with profile(mode="predict") as result:
        pickle.loads(pickle.dumps(pair.gpu)).predict(problem(model)[0])
    assert result.pct == 100


@since("1.7")
@pytest.mark.parametrize("early_stopping", [True, "auto"])
def test_given_validation_rows_give_sklearns_scores(early_stopping, backend):
    model = Classifier(early_stopping=early_stopping, categorical_features=[1])
    X_val, y_val = problem(model, 70, seed=1)
    given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": weights_for(y_val)}
    fit_and_use(model, backend, *problem(model), **given)


def test_a_warm_start_adds_sklearns_trees_and_leaves_the_old_state_alone(backend):
    model = Classifier(warm_start=True, early_stopping=True, max_features=0.5)
    X, y = problem(model, classes=3)
    pair = fit_and_use(model.set_params(max_iter=1, categorical_features=[1]), backend, X, y)
    old = dict(vars(pair.gpu))
    before = pickle.dumps(old)
    pair.gpu.max_iter = pair.cpu.max_iter = 2
    pair.call("fit", X[50:], y[50:])
    assert (pair.gpu.n_iter_, pickle.dumps(old)) == (2, before)


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (Regressor(loss="poisson"), {"y": -np.ones(400)}),
        (Regressor(loss="quantile"), {}),
        (Regressor(categorical_features=[0]), {}),
        (Regressor(categorical_features=[1], monotonic_cst=[0, 1, 0, 0]), {}),
        (Regressor(interaction_cst=[[4]]), {}),
        (Regressor(), {"sample_weight": np.zeros(400)}),
        (Regressor(), {"X_val": np.zeros((3, 4))}),
        (Classifier(early_stopping=True), {"y": np.arange(400) // 399}),
        (Classifier(monotonic_cst=[1, 0, 0, 0]), {"y": np.arange(400) % 3}),
        (Classifier(), {"y": np.arange(400) / 7}),
    ],
)
def test_a_bad_fit_raises_sklearns_exception(model, arguments, backend):
    arguments = dict(zip("Xy", problem(model), strict=True)) | arguments
    expected, _ = outcome(lambda: clone(model).fit(**arguments))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: clone(model).fit(**arguments))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


def test_a_loss_object_keeps_the_model_on_the_cpu(backend):
    X, y = problem(Regressor())
    with profile(mode="gpu", backend=backend) as result:
        Regressor(loss=HalfSquaredError()).fit(X, y).predict(X)
    assert {key.split()[1] for key in records(result)} == {"cpu:unsupported-parameter"}


@pytest.mark.parametrize(("field", "value"), [("left", 0), ("right", 99), ("feature_idx", -1)])
def test_a_tree_that_points_out_of_range_never_reaches_a_kernel(field, value, device):
    model = Regressor().fit(*problem(Regressor()))
    model._predictors[1][0].nodes[field][0] = value
    with pytest.raises(RefusedInput):
        DeviceBooster(device, model)


def test_stages_that_the_gpu_fails_to_give_come_from_the_cpu_and_count_there(
    backend, device, monkeypatch
):
    X, y = problem(Regressor())
    model = Regressor().fit(X, y)

    def fail(*arguments):
        raise DeviceMemoryError

    with profile(mode="gpu", backend=backend) as result:
        stages = model.staged_predict(X)
        first = next(stages)
        monkeypatch.setattr(device, "launch", fail)
        found = [first, *stages]
    assert_same(found, list(model.staged_predict(X)), 0)
    name = "HistGradientBoostingRegressor.staged_predict"
    assert records(result) == {f"{name} gpu": 1, f"{name} cpu:out-of-memory": 1}


def test_verbose_prints_sklearns_line_for_each_iteration(backend, capsys):
    model = Classifier(verbose=2, early_stopping=True)
    Pair(model, backend, 1e-9).call("fit", *problem(model))
    lines = [
        line.split(", in ")[0] for line in capsys.readouterr().out.splitlines() if "/3]" in line
    ]
    assert lines[:3] == lines[3:] != []


def change_the_last_bin(nodes):
    nodes["bin"][0] += 1


def halve_the_values(nodes):
    nodes["value"] /= 2


def split_on_noise(nodes):
    nodes["feature"] = 3


@pytest.mark.parametrize(
    ("damage", "verdict"),
    [
        (change_the_last_bin, "miscounts"),
        (halve_the_values, "values that its rows do not give"),
        (split_on_noise, "miscounts"),
    ],
)
def test_verify_fails_a_fit_with_wrong_nodes(damage, verdict, backend, monkeypatch):
    build = predictors.PredictorBuilder.build
    monkeypatch.setattr(
        predictors.PredictorBuilder,
        "build",
        lambda self, nodes, values: damage(nodes) or build(self, nodes, values),
    )
    with verifying(backend) as ledger:
        Classifier().fit(*problem(Classifier(), 2000))
    assert verdict in str(ledger.differences)


def test_verify_passes_other_trees_only_if_they_diverge_at_a_tie():
    X = np.random.default_rng(0).integers(9, size=(300, 4)).astype(float)
    X[:, 1], y = X[:, 0], X[:, 0] + X[:, 2] + X[:, 3] / 3
    theirs = Regressor(max_iter=3, random_state=0).fit(X, y)

    def outcome_without(feature):
        ours = copy.copy(theirs)
        ours._predictors = clone(theirs).fit(X * (np.arange(4) != feature), y)._predictors
        return judged(ours, theirs, X, y)

    # scikit-learn takes one of the two equal columns, and the other does as well.
    assert {outcome_without(duplicate).outcome for duplicate in (0, 1)} == {"same", "unverifiable"}
    assert "no tie" in outcome_without(2).cause


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("make", "parameters"),
    [
        (Regressor, {}),
        (Regressor, {"loss": "absolute_error"}),
        (Regressor, {"max_leaf_nodes": None, "max_iter": 2, "min_samples_leaf": 100}),
        (Classifier, {"categorical_features": [1], "max_features": 0.5}),
        (Classifier, {"class_weight": "balanced", "scoring": "accuracy"}),
    ],
)
def test_a_large_fit_agrees_with_sklearn_and_repeats_exactly(make, parameters):
    model = make(**{"max_iter": 8, "max_leaf_nodes": 31} | parameters)
    X, y = problem(model, 260_000, 13, classes=3)
    with agreeing_on_the_gpu("cupy"):
        first = clone(model).fit(X, y)
        first.predict(X)
    with profile(mode="gpu"):
        assert_same(model.fit(X, y), first, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("categorical", [None, [1]])
def test_cupy_rows_give_cupy_stages(categorical):
    cupy = pytest.importorskip("cupy")
    model = Classifier(categorical_features=categorical)
    X, y = problem(model)
    expected = list(clone(model).fit(X, y).staged_predict_proba(X))
    with profile(mode="gpu") as result:
        stages = list(model.fit(cupy.asarray(X), y).staged_predict_proba(cupy.asarray(X)))
    assert_same([stage.get() for stage in stages], expected, 1e-9)
    assert result.pct == 100


@pytest.mark.parametrize(("columns", "share"), [(9, 0.5), (10_020, 0.01), (10_020, 0.03)])
def test_max_features_draws_as_numpy_does_on_either_side_of_its_change_of_method(
    columns, share, backend
):
    model = Regressor(max_features=share, max_iter=1, max_leaf_nodes=3, max_bins=2)
    X, y = problem(model, rows=24, columns=columns, gaps=0)
    pair = Pair(model, backend, 1e-9)
    pair.call("fit", X * (np.arange(columns) % 40 < 9), y)


def test_of_equal_splits_that_send_missing_values_left_scikit_learns_is_kept(backend):
    """Each branch has empty bins, across which the gain does not change."""
    rng = np.random.default_rng(0)
    side = rng.integers(0, 2, 400)
    x = rng.integers(0, 4, 400) * 4.0 + side * rng.integers(1, 4, 400)
    x[rng.random(400) < 0.2] = np.nan
    X, y = np.column_stack([side, x]), 8.0 * side + (x > 7)
    pair = fit_and_use(Regressor(max_iter=1, max_leaf_nodes=4), backend, X, y)
    nodes = pair.gpu._predictors[0][0].nodes
    assert nodes["missing_go_to_left"][nodes["feature_idx"] == 1].any()


@since("1.7")
def test_validation_rows_with_automatic_early_stopping_do_as_in_scikit_learn(backend):
    X, y = problem(Regressor())
    given = X[:300], y[:300]
    held_out = {"X_val": X[300:], "y_val": y[300:]}
    pair = fit_and_use(Regressor(), backend, *given, **held_out)
    assert pair.gpu.do_early_stopping_ == pair.cpu.do_early_stopping_ == (RELEASE >= (1, 10))
