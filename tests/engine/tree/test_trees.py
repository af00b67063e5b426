import numpy as np
import pandas as pd
import pytest
import sklearn
from parity import Pair, assert_same, outcome, records
from releases import since
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from sklearn.utils import get_tags
from tree_checks import (
    assert_describes_its_rows,
    assert_sklearns_trees,
    drawn_weights,
    fit_on_gpu,
    rows_reaching,
    trees_of,
)

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.tree import growth
from pytest_gpuaccel.engine.tree._sklearn import get_nodes
from pytest_gpuaccel.engine.tree.layout import FlatTree
from pytest_gpuaccel.engine.tree.sampling import Bootstrap, Sampling, Seeds
from pytest_gpuaccel.engine.tree.traversal import Woods

KINDS = [
    DecisionTreeClassifier(),
    DecisionTreeRegressor(),
    RandomForestClassifier(2),
    RandomForestRegressor(2),
    ExtraTreesClassifier(2),
    ExtraTreesRegressor(2),
]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)
random_forests = pytest.mark.parametrize("kind", KINDS[2:4], ids=["classifier", "regressor"])


def seeded(kind, **parameters):
    return clone(kind).set_params(**{"random_state": 0} | parameters)


def sample(kind, rows=60, columns=5, outputs=1, seed=0):
    """With a constant column, a discrete one, and whole-number targets, whose sums are exact."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)).astype(np.float32)
    X[:, 1], X[:, 2] = 7, X[:, 2].round()
    signal = X[:, :1] + X[:, 2:3] * X[:, 3:4] + rng.normal(0, 0.4, size=(rows, outputs))
    y = np.digitize(signal, [-0.5, 0.5]) if is_classifier(kind) else np.abs(signal * 20).round()
    return X, y if outputs > 1 else y[:, 0]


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
def test_a_seed_gives_stocks_trees(kind, parameters, backend):
    X, y = sample(kind)
    pair = Pair(seeded(kind, **parameters), backend, 1e-12)
    pair.call("fit", X, y)
    pair.call("predict", sample(kind, seed=1)[0])
    assert_same(pair.gpu.feature_importances_, pair.stock.feature_importances_, 1e-9)
    assert export_text(trees_of(pair.gpu)[0]) == export_text(trees_of(pair.stock)[0])


@every_kind
def test_criteria_with_a_logarithm_give_stocks_trees(kind, backend):
    model = seeded(kind, criterion="log_loss" if is_classifier(kind) else "poisson")
    assert_sklearns_trees(model, backend, *sample(kind))
    assert_sklearns_trees(model.set_params(min_impurity_decrease=0.01), backend, *sample(kind))


@pytest.mark.parametrize("kind", KINDS[1::2], ids=str)
@pytest.mark.parametrize("weights", [None, np.arange(60) % 4], ids=["even", "weighted"])
def test_absolute_error_gives_stocks_trees(kind, weights, backend):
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
    rules = growth.Rules(criterion, False, 3, 3, 0, 2, 1, 0.0, 0.0, 0.0, False)
    (tree,) = growth.grow(device, data, rules, Sampling(np.zeros(3)), [Seeds(0, 0)])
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
    stock = clone(tree).fit(np.nan_to_num(X, nan=99), y)
    assert first_gain(tree) >= (1 - 1e-6) * first_gain(stock)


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
def test_whole_number_weights_give_stocks_trees(kind, backend):
    model = seeded(kind, **{"class_weight": {0: 3, 1: 1, 2: 2}} if is_classifier(kind) else {})
    Pair(model, backend, 1e-12).call("fit", *sample(kind), sample_weight=np.arange(60) % 4)


@pytest.mark.parametrize("kind", [*KINDS[::2], RandomForestClassifier(2, max_samples=0.5)], ids=str)
def test_balanced_classes_weigh_as_in_stock(kind, backend):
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


@pytest.mark.parametrize("shape", [(1, 1), (2, 1100), (700, 1)], ids=str)
def test_extreme_shapes(shape, backend):
    X = np.random.default_rng(0).normal(size=shape)
    model = RandomForestClassifier(2, max_depth=3, random_state=0)
    Pair(model, backend, 1e-12).call("fit", X, np.arange(len(X)) % 40)


@every_kind
def test_missing_values_go_to_the_better_side(kind, backend):
    X, y = sample(kind, 150)
    X[y > np.median(y), 0] = np.nan
    model = fit_on_gpu(seeded(kind, max_depth=4, max_features=None), backend, with_gaps(X), y)
    stock = clone(model).fit(with_gaps(X), y)
    assert model.score(with_gaps(X), y) > stock.score(with_gaps(X), y) - 0.05
    for tree, rows in zip(trees_of(model), drawn_weights(model, len(X)), strict=True):
        assert_describes_its_rows(tree, with_gaps(X), y, rows)


@since("1.9")
@every_kind
def test_missing_values_give_stocks_trees(kind, backend):
    X, y = sample(kind, 150)
    assert_sklearns_trees(seeded(kind), backend, with_gaps(X), y)


@every_kind
@pytest.mark.parametrize("leaves", [2, 30, 1000])
def test_max_leaf_nodes_gives_stocks_trees(kind, leaves, backend):
    model = seeded(kind, max_leaf_nodes=leaves, max_features=2)
    Pair(model, backend, 1e-12).call("fit", *sample(kind, 90))


def test_a_split_of_no_gain_is_made_where_stock_makes_it(backend):
    """Rounding makes some of these a loss, which scikit-learn refuses."""
    X, rng = np.repeat([[0.0], [1.0]], 3, axis=0), np.random.default_rng(0)
    targets = np.tile(rng.integers(1000, size=(12, 3)), 2) + np.array([0, 0, 0, 0, 7, -7])
    trees = [assert_sklearns_trees(seeded(KINDS[1]), backend, X, y) for y in targets]
    assert {tree.tree_.node_count for tree in trees} == {1, 3}


def test_fractional_targets_far_from_zero_are_split_as_by_stock(backend):
    X, y = sample(KINDS[1], 200)
    Pair(DecisionTreeRegressor(max_depth=3, random_state=0), backend, 1e-7).call(
        "fit", X, y / 7 + 1e3
    )


# What a forest promises beyond its trees


@pytest.mark.parametrize("rows", [1, 2, 257, 1024, 5000])
@pytest.mark.parametrize("weighted", [False, True])
def test_bootstrap_draws_are_numpys(rows, weighted, device):
    odds = np.arange(1.0, rows + 1) % 7 if weighted else None
    seeds, draws = [0, 7, 2**31 - 2], 2 * rows + 1
    counts = device.download(Bootstrap(device, rows, draws, odds).counts(seeds))
    for seed, ours in zip(seeds, counts, strict=True):
        drawn = np.random.RandomState(seed).choice(
            rows, draws, p=odds / odds.sum() if weighted else None
        )
        np.testing.assert_array_equal(ours, np.bincount(drawn, minlength=rows))


@random_forests
@pytest.mark.parametrize("trees", [2, 20])
@pytest.mark.parametrize("outputs", [1, 2])
def test_out_of_bag_scores_and_their_warning_are_stocks(kind, trees, outputs, backend):
    X, y = sample(kind, 40, outputs=outputs)
    model = seeded(kind, n_estimators=trees, max_depth=2, oob_score=True, max_samples=30)
    Pair(model, backend, 1e-12).call("fit", X, y > 0 if is_classifier(kind) else y)


@random_forests
def test_a_warm_start_adds_the_trees_that_stock_adds(kind, backend):
    pair = Pair(seeded(kind, warm_start=True, max_depth=2), backend, 1e-12)
    more = {"oob_score": lambda y, predicted: predicted.sum()}
    for parameters in ({}, {"n_estimators": 5}, more, {"n_estimators": 6}):
        for model in (pair.gpu, pair.stock):
            model.set_params(**parameters)
        pair.call("fit", *sample(kind))


@random_forests
def test_a_column_of_targets_warns_as_stock(kind, backend):
    X, y = sample(kind)
    Pair(seeded(kind, max_depth=1), backend, 1e-12).call("fit", X, y[:, None])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RandomForestClassifier(2, bootstrap=False, oob_score=True), [0, 1, 0]),
        (RandomForestClassifier(2, bootstrap=False, max_samples=2), [0, 1, 0]),
        (RandomForestClassifier(2, oob_score=True), [[0, 1], [1, 2], [2, 0]]),
        (RandomForestClassifier(2), [0.5, 1.5, 0.1]),
        (DecisionTreeClassifier(class_weight={5: 1}), [0, 1, 0]),
        (RandomForestRegressor(2, criterion="poisson"), [1, -1, 2]),
        (DecisionTreeRegressor(criterion="poisson"), [0, 0, 0]),
        (DecisionTreeRegressor(), [0, np.nan, 0]),
        (DecisionTreeRegressor(), None),
        (RandomForestRegressor(2, n_jobs=0), [0, 1, 0]),
    ],
    ids=str,
)
def test_a_clash_gets_the_stock_exception(model, y, backend):
    expected, _ = outcome(lambda: clone(model).fit(np.eye(3), y))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: clone(model).fit(np.eye(3), y))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


def test_a_shared_generator_is_left_where_stock_leaves_it(backend):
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
    pair.gpu = pair.stock = model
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
def test_a_damaged_tree_is_never_walked(field, value, device):
    tree = seeded(KINDS[0]).fit(*sample(KINDS[0]))
    getattr(tree.tree_, field)[0] = value
    with pytest.raises(RefusedInput):
        Woods(device, [FlatTree(*get_nodes(tree))], 5)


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


class Shifted(DecisionTreeRegressor):
    def predict(self, X, check_input=True):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    "alter",
    [
        lambda forest, patch: patch.setattr(
            DecisionTreeRegressor, "predict", lambda _, X, **k: X[:, 0]
        ),
        lambda forest, patch: patch.setattr(
            forest.estimators_[1], "predict", lambda X, **k: X[:, 0]
        ),
        lambda forest, patch: patch.setattr(forest.estimators_[1], "__class__", Shifted),
        lambda forest, patch: patch.setattr(forest.estimators_[0], "__class__", Shifted),
    ],
    ids=["class", "instance", "subclass", "first is a subclass"],
)
def test_a_forest_of_altered_trees_is_left_to_them(alter, backend, monkeypatch):
    X, y = sample(KINDS[3])
    forest = seeded(KINDS[3]).fit(X, y)
    with profile(mode="gpu", backend=backend) as result:
        alter(forest, monkeypatch)
        ours = forest.predict(X)
    assert records(result)["RandomForestRegressor.predict cpu:subclass"] == 1
    np.testing.assert_array_equal(ours, forest.predict(X))


def test_a_patched_predict_proba_is_not_skipped(predicted, monkeypatch):
    X, y = sample(KINDS[2])
    model = seeded(KINDS[2]).fit(X, y)
    monkeypatch.setattr(model, "predict_proba", lambda X: np.eye(3)[[0] * len(X)])
    model.predict(X)
    assert records(predicted)["RandomForestClassifier.predict cpu:subclass"] == 1


# Little memory, and little to split on


def test_a_forest_too_large_for_memory_is_grown_in_smaller_batches(backend, device, monkeypatch):
    launch = device.launch

    def room_for_two(kernel, dtype, threads, *args):
        if kernel.name == "pack_nodes" and len(args[0]) > 2:
            raise MemoryError
        launch(kernel, dtype, threads, *args)

    monkeypatch.setattr(device, "launch", room_for_two)
    Pair(seeded(KINDS[2], n_estimators=7, max_depth=1), backend, 1e-12).call(
        "fit", *sample(KINDS[2])
    )


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_node_looks_past_constant_features(splitter, backend):
    X = np.zeros((200, 30))
    X[:, 17] = y = np.arange(200) % 2
    tree = DecisionTreeClassifier(splitter=splitter, max_features=2, random_state=0)
    assert fit_on_gpu(tree, backend, X, y).tree_.feature[0] == 17
    assert fit_on_gpu(tree, backend, X * 0, y).tree_.node_count == 1


def awkward_data(name, rows=24_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, rows)
    if name == "skewed":
        return np.exp(2 * X), np.exp(signal / 3), signal > 0
    if name == "discrete":
        return (
            np.c_[(2 * X[:, :3]).round(), X[:, 3:] > 2.5],
            signal,
            np.digitize(signal, [-1, 0, 1]),
        )
    return X, np.maximum(signal - 2, 0), signal > 3.5  # imbalanced


def held_out_score(model, X, y, seeds, fit):
    order = np.random.default_rng(0).permutation(len(X))
    new, old = np.split(order, [len(X) // 4])
    return np.mean(
        [fit(seeded(model, random_state=s), X[old], y[old]).score(X[new], y[new]) for s in seeds]
    )


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS[2:], ids=lambda kind: type(kind).__name__)
@pytest.mark.parametrize("data", ["skewed", "discrete", "imbalanced", "bundled"])
def test_held_out_scores_are_at_most_a_hundredth_under_stocks(kind, data):
    if data != "bundled":
        X, values, labels = awkward_data(data)
        problems = [(X, labels if is_classifier(kind) else values, 3)]
    elif is_classifier(kind):
        loaders = datasets.load_digits, datasets.load_breast_cancer, datasets.load_wine
        problems = [(*load(return_X_y=True), 3) for load in loaders]
    else:
        X, y = datasets.load_diabetes(return_X_y=True)
        problems = [(X, y, 3), (X, np.log(y), 10)]
    model = clone(kind).set_params(n_estimators=30, n_jobs=4)
    for X, y, seeds in problems:
        ours = held_out_score(model, X, y, range(seeds), lambda m, *a: fit_on_gpu(m, "cupy", *a))
        assert ours > held_out_score(model, X, y, range(seeds), type(model).fit) - 0.01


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
def test_any_small_problem_gives_stocks_trees(seed, backend):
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


@since("1.10")
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_a_forest_that_still_holds_a_categorical_tree_falls_back(mode, backend):
    X, y = pd.DataFrame({"kind": pd.Categorical(np.arange(60) % 6)}), np.arange(60) % 2
    forest = RandomForestClassifier(1, warm_start=True, categorical_features="from_dtype").fit(X, y)
    with profile(mode=mode, backend=backend) as result:
        forest.set_params(n_estimators=2).fit(X.astype(float), y).predict(X.astype(float))
    assert {key.split()[1] for key in records(result)} == {"cpu:unsupported-parameter"}
