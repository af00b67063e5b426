import numpy as np
import pandas as pd
import pytest
import sklearn
from parity import Pair, assert_same, outcome, records
from releases import since
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from sklearn.utils import get_tags
from tree_checks import (
    KINDS,
    assert_describes_its_rows,
    assert_same_exception,
    assert_sklearns_trees,
    drawn_weights,
    every_kind,
    fit_on_gpu,
    rows_reaching,
    sample,
    seeded,
    trees_of,
)

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.tree import growth
from pytest_gpuaccel.engine.tree._sklearn import get_nodes
from pytest_gpuaccel.engine.tree.layout import FlatTree
from pytest_gpuaccel.engine.tree.sampling import Sampling, Seeds
from pytest_gpuaccel.engine.tree.structs import TreeParameters
from pytest_gpuaccel.engine.tree.traversal import DeviceForest


def with_gaps(X):
    X = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    X[:, -1] = np.nan
    return X


# scikit-learn's own trees


@every_kind
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"max_depth": 2, "max_features": 1},
        {"min_samples_leaf": 5, "max_features": 0.6},
        {"min_samples_leaf": 0.1, "min_samples_split": 0.3, "max_features": "log2"},
        {"min_samples_split": 12, "min_weight_fraction_leaf": 0.08},
        {"min_samples_leaf": 1000},
        {"min_impurity_decrease": 0.021},
        {"ccp_alpha": 0.021},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_a_seed_gives_sklearns_trees(kind, parameters, backend):
    X, y = sample(kind)
    pair = Pair(seeded(kind, **parameters), backend, 1e-12)
    pair.call("fit", X, y)
    pair.call("predict", sample(kind, seed=1)[0])
    assert_same(pair.gpu.feature_importances_, pair.cpu.feature_importances_, 1e-9)
    assert export_text(trees_of(pair.gpu)[0]) == export_text(trees_of(pair.cpu)[0])


@every_kind
def test_criteria_with_a_logarithm_give_sklearns_trees(kind, backend):
    model = seeded(kind, criterion="log_loss" if is_classifier(kind) else "poisson")
    assert_sklearns_trees(model, backend, *sample(kind))
    assert_sklearns_trees(model.set_params(min_impurity_decrease=0.01), backend, *sample(kind))


@pytest.mark.parametrize("kind", KINDS[1::2], ids=str)
@pytest.mark.parametrize("weights", [None, np.arange(60) % 4], ids=["even", "weighted"])
def test_absolute_error_gives_sklearns_trees(kind, weights, backend):
    if weights is not None and sklearn.__version__.startswith(("1.6", "1.7")):
        pytest.skip("this scikit-learn misses the best split with weights")
    model = seeded(kind, criterion="absolute_error", min_impurity_decrease=0.11)
    Pair(model, backend, 1e-12).call("fit", *sample(kind), sample_weight=weights)


def test_a_median_is_exactly_a_target(backend):
    y = np.repeat(np.arange(1, 9) / 10, [3, 5, 6, 7, 3, 5, 6, 7])
    tree = fit_on_gpu(DecisionTreeRegressor(criterion="absolute_error"), backend, y[:, None], y)
    np.testing.assert_array_equal(tree.predict(y[:, None]), y)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_a_tree_that_draws_no_row_of_any_weight_is_one_leaf(criterion, device):
    data = growth.TrainingSet(device.upload(np.eye(3, dtype="float32")), False, np.eye(3)[:, :1], 1)
    parameters = TreeParameters(
        max_features=3,
        max_depth=3,
        max_leaf_nodes=0,
        min_samples_split=2,
        min_samples_leaf=1,
        min_weight_fraction_leaf=0.0,
        min_impurity_decrease=0.0,
        feature_threshold=0.0,
        draws_missing_side_first=0,
    )
    splitter = growth.Splitter(criterion, is_random=False)
    (tree,) = growth.grow(device, data, splitter, parameters, Sampling(np.zeros(3)), [Seeds(0, 0)])
    assert tree.nodes["n_node_samples"].tolist() == [0]
    np.testing.assert_array_equal(tree.values, np.nan if criterion == "squared_error" else 0)


def test_absolute_error_far_from_zero_gives_medians_and_the_best_split(backend):
    X, y = sample(KINDS[1], 500)
    tree = seeded(KINDS[1], criterion="absolute_error", max_depth=2)
    X[y > 30, 3] = np.nan if get_tags(tree).input_tags.allow_nan else 99
    y = y / 7 + 1e6
    fit_on_gpu(tree, backend, X, y)
    groups = [y[rows] for rows in rows_reaching(tree, X).toarray().astype(bool)]
    np.testing.assert_allclose(tree.tree_.value.ravel(), list(map(np.median, groups)), rtol=1e-14)
    errors = [np.abs(group - np.median(group)).mean() for group in groups]
    np.testing.assert_allclose(tree.tree_.impurity, errors, rtol=1e-8)
    expected = clone(tree).fit(np.nan_to_num(X, nan=99), y)
    assert first_gain(tree) >= (1 - 1e-6) * first_gain(expected)


def first_gain(model):
    nodes = trees_of(model)[0].tree_
    losses = nodes.impurity * nodes.weighted_n_node_samples
    return losses[0] - losses[nodes.children_left[0]] - losses[nodes.children_right[0]]


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_absolute_error_with_several_targets_falls_back(form, predicted):
    X, y = sample(KINDS[1], outputs=2)
    seeded(KINDS[1], criterion="absolute_error").fit(X, form(y)).fit(X, y=form(y[:, :1]))
    assert records(predicted) == {
        "DecisionTreeRegressor.fit cpu:unsupported-input": 1,
        "DecisionTreeRegressor.fit gpu": 1,
    }


@every_kind
def test_integer_weights_give_sklearns_trees(kind, backend):
    model = seeded(kind, **{"class_weight": {0: 3, 1: 1, 2: 2}} if is_classifier(kind) else {})
    Pair(model, backend, 1e-12).call("fit", *sample(kind), sample_weight=np.arange(60) % 4)


@pytest.mark.parametrize("kind", [*KINDS[::2], RandomForestClassifier(2, max_samples=0.5)], ids=str)
def test_balanced_classes_weigh_as_in_sklearn(kind, backend):
    X, y = sample(kind, 300)
    for preset in ["balanced", "balanced_subsample"][: 1 + hasattr(kind, "bootstrap")]:
        Pair(seeded(kind, class_weight=preset, max_depth=2), backend, 1e-12).call("fit", X, y)


@every_kind
def test_several_outputs(kind, backend):
    X, y = sample(kind, outputs=3)
    y[:, 1] = y[:, 1] > 0
    pair = Pair(seeded(kind, max_depth=3), backend, 1e-12)
    pair.call("fit", X, y)
    for method in ("predict", "predict_proba", "predict_log_proba")[: 1 + 2 * is_classifier(kind)]:
        pair.call(method, X)


@pytest.mark.parametrize("kind", KINDS[::2], ids=str)
@pytest.mark.parametrize("labels", [["cat", "dog", "eel"], [-7, 2, 40], [True] * 3], ids=str)
def test_any_labels(kind, labels, backend):
    X, y = sample(kind)
    pair = Pair(seeded(kind, max_depth=2), backend, 1e-12)
    pair.call("fit", X, np.take(labels, y))
    pair.call("predict", X)


@every_kind
def test_missing_values_go_to_the_better_side(kind, backend):
    X, y = sample(kind, 150)
    X[y > np.median(y), 0] = np.nan
    model = fit_on_gpu(seeded(kind, max_depth=4, max_features=None), backend, with_gaps(X), y)
    expected = clone(model).fit(with_gaps(X), y)
    assert model.score(with_gaps(X), y) > expected.score(with_gaps(X), y) - 0.05
    for tree, rows in zip(trees_of(model), drawn_weights(model, len(X)), strict=True):
        assert_describes_its_rows(tree, with_gaps(X), y, rows)


@since("1.9")
@every_kind
def test_missing_values_give_sklearns_trees(kind, backend):
    X, y = sample(kind, 150)
    assert_sklearns_trees(seeded(kind), backend, with_gaps(X), y)


@every_kind
@pytest.mark.parametrize("leaves", [2, 30, 1000])
def test_max_leaf_nodes_gives_sklearns_trees(kind, leaves, backend):
    model = seeded(kind, max_leaf_nodes=leaves, max_features=2)
    Pair(model, backend, 1e-12).call("fit", *sample(kind, 90))


def test_a_split_of_no_gain_is_made_where_sklearn_makes_it(backend):
    """Rounding makes some of these a loss, which scikit-learn refuses."""
    X, rng = np.repeat([[0.0], [1.0]], 3, axis=0), np.random.default_rng(0)
    targets = np.tile(rng.integers(1000, size=(12, 3)), 2) + np.array([0, 0, 0, 0, 7, -7])
    trees = [assert_sklearns_trees(seeded(KINDS[1]), backend, X, y) for y in targets]
    assert {tree.tree_.node_count for tree in trees} == {1, 3}


def test_fractional_targets_far_from_zero_are_split_as_by_sklearn(backend):
    X, y = sample(KINDS[1], 200)
    Pair(DecisionTreeRegressor(max_depth=3, random_state=0), backend, 1e-7).call(
        "fit", X, y / 7 + 1e3
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeClassifier(class_weight={5: 1}), [0, 1, 0]),
        (DecisionTreeRegressor(criterion="poisson"), [0, 0, 0]),
        (DecisionTreeRegressor(), [0, np.nan, 0]),
        (DecisionTreeRegressor(), None),
    ],
    ids=str,
)
def test_a_bad_fit_raises_sklearns_exception(model, y, backend):
    assert_same_exception(model, y, backend)


def test_a_shared_generator_is_left_where_sklearn_leaves_it(backend):
    for kind in KINDS[:3]:
        model = seeded(kind, max_depth=1, random_state=np.random.RandomState(0))
        Pair(model, backend, 1e-12).call("fit", *sample(kind))


def test_trees_inside_another_ensemble_run_on_the_gpu(backend):
    X, y = sample(KINDS[0], 200)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=3, random_state=0)
    with profile(mode="gpu", backend=backend) as result:
        ours = clone(model).fit(X, y).predict(X)
    assert result.pct == 100
    np.testing.assert_array_equal(ours, model.fit(X, y).predict(X))


# Prediction


@every_kind
def test_a_model_fitted_on_the_cpu_predicts_the_very_same(kind, backend):
    X, y = sample(kind, 500)
    model = seeded(kind, **{"n_estimators": 11} if hasattr(kind, "bootstrap") else {})
    model.fit(with_gaps(X), y if is_classifier(kind) else y / 7)
    pair = Pair(model, backend, 0)
    pair.gpu = pair.cpu = model
    # The float32 values on either side of each threshold.
    edges = trees_of(model)[0].tree_.threshold.clip(-9, 9).astype(np.float32)
    edges = np.r_[edges, np.nextafter(edges, 9), np.nextafter(edges, -9)]
    edges = edges[np.abs(edges) > 1e-30]  # the GPU takes subnormals for zero
    rows = np.r_[with_gaps(sample(kind, seed=1)[0]), np.tile(edges[:, None], 5)]
    for method in ("apply", "predict", "predict_proba")[: 2 + is_classifier(kind)]:
        pair.call(method, rows)


@pytest.mark.parametrize(
    ("field", "value"), [("children_left", 0), ("children_right", 999), ("feature", 5)]
)
def test_a_damaged_tree_is_never_traversed(field, value, device):
    tree = seeded(KINDS[0]).fit(*sample(KINDS[0]))
    getattr(tree.tree_, field)[0] = value
    with pytest.raises(RefusedInput):
        DeviceForest(device, [FlatTree(*get_nodes(tree))], 5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "parameters",
    [
        {"monotonic_cst": [1, 0, 0, 0, 0]},
        {"criterion": "friedman_mse", "min_impurity_decrease": 1},
    ],
    ids=str,
)
def test_what_the_engine_lacks_is_a_fallback(parameters):
    X, y = sample(KINDS[1])
    model = seeded(KINDS[1], **parameters)
    if isinstance(outcome(lambda: model.fit(X, y))[0], ValueError):
        pytest.skip("this scikit-learn has retired it")
    with profile(mode="predict") as predicted:
        model.fit(X, y).predict(X)
    assert records(predicted).keys() == {
        f"DecisionTreeRegressor.{method} cpu:unsupported-parameter" for method in ("fit", "predict")
    }


# Little to split on


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_node_looks_past_constant_features(splitter, backend):
    X = np.zeros((200, 30))
    X[:, 17] = y = np.arange(200) % 2
    tree = DecisionTreeClassifier(splitter=splitter, max_features=2, random_state=0)
    assert fit_on_gpu(tree, backend, X, y).tree_.feature[0] == 17
    assert fit_on_gpu(tree, backend, X * 0, y).tree_.node_count == 1


# Seeded properties


def random_problem(seed):
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    X, y = sample(kind, int(rng.integers(2, 260)), int(rng.integers(4, 20)), seed=seed)
    X *= (10.0 ** rng.integers(-3, 20, X.shape[1])).astype(X.dtype)
    model = seeded(
        kind,
        random_state=seed,
        max_depth=int(rng.integers(1, 6)),
        max_features=int(rng.integers(1, X.shape[1] + 1)),
        min_samples_leaf=int(rng.integers(1, 5)),
    )
    return model, X, y


@pytest.mark.parametrize("seed", range(12))
def test_any_small_problem_gives_sklearns_trees(seed, backend):
    model, X, y = random_problem(seed)
    Pair(model, backend, 1e-12).call("fit", X, y)


@pytest.mark.parametrize("seed", range(12))
def test_any_tree_describes_its_rows(seed, backend):
    model, X, y = random_problem(seed)
    X = with_gaps(X) if seed % 4 == 0 else X
    fit_on_gpu(model, backend, X, y)
    for tree, weights in zip(trees_of(model), drawn_weights(model, len(X)), strict=True):
        assert_describes_its_rows(tree, X, y, weights)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_poisson_tree_has_no_leaf_of_zeros(splitter, backend):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.maximum(-X[:, 0] * 7.1, 0)
    with profile(mode="gpu", backend=backend):
        tree = DecisionTreeRegressor(criterion="poisson", splitter=splitter, random_state=0).fit(
            X, y
        )
    assert tree.tree_.value.min() > 0


@since("1.10")
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # scikit-learn's forests
@every_kind
@pytest.mark.parametrize("chosen", [[0], [True, False], ["kind"], "from_dtype"], ids=str)
@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_categorical_features_are_never_ignored(kind, chosen, mode, backend):
    codes = np.arange(60) % 6
    X = pd.DataFrame({"kind": pd.Categorical(codes), "size": np.arange(60.0) % 7})
    y = codes % 2
    model = seeded(kind, categorical_features=chosen, max_depth=1, max_features=None)
    expected = clone(model).fit(X, y).predict(X)
    with profile(mode=mode, backend=backend) as result:
        assert_same(model.fit(X, y).predict(X), expected, 0)
    assert records(result).keys() == {
        f"{type(kind).__name__}.{method} cpu:unsupported-parameter" for method in ("fit", "predict")
    }


@since("1.10")
@every_kind
def test_from_dtype_without_categorical_columns_runs_on_the_gpu(kind, backend):
    X, y = sample(kind)
    X = pd.DataFrame(X, columns=list("abcde"))
    pair = Pair(seeded(kind, categorical_features="from_dtype", max_depth=2), backend, 1e-9)
    pair.call("fit", X, y)
    pair.call("predict", X)
