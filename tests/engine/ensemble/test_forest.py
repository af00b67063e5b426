"""What a forest adds to its trees. tests/engine/tree/ compares those with scikit-learn's."""

import copy

import numpy as np
import pandas as pd
import pytest
from parity import Pair, records
from releases import since
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeRegressor
from tree_checks import (
    KINDS,
    assert_same_exception,
    fit_on_gpu,
    regression,
    sample,
    seeded,
)
from verified import judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.ensemble.forest.bootstrap import Bootstrap

random_forests = pytest.mark.parametrize("kind", KINDS[2:4], ids=["classifier", "regressor"])


@pytest.mark.parametrize("rows", [1, 2, 257, 1024, 5000])
@pytest.mark.parametrize("weighted", [False, True])
def test_bootstrap_draws_are_numpys(rows, weighted, device):
    weights = np.arange(1.0, rows + 1) % 7 if weighted else None
    seeds, draws = [0, 7, 2**31 - 2], 2 * rows + 1
    counts = device.download(Bootstrap(device, rows, draws, weights).counts(seeds))
    for seed, ours in zip(seeds, counts, strict=True):
        drawn = np.random.RandomState(seed).choice(
            rows, draws, p=weights / weights.sum() if weighted else None
        )
        np.testing.assert_array_equal(ours, np.bincount(drawn, minlength=rows))


@random_forests
@pytest.mark.parametrize("trees", [2, 20])
@pytest.mark.parametrize("outputs", [1, 2])
def test_out_of_bag_scores_and_their_warning_are_sklearns(kind, trees, outputs, backend):
    X, y = sample(kind, 40, outputs=outputs)
    model = seeded(kind, n_estimators=trees, max_depth=2, oob_score=True, max_samples=30)
    Pair(model, backend, 1e-12).call("fit", X, y > 0 if is_classifier(kind) else y)


@random_forests
def test_a_warm_start_adds_the_trees_that_sklearn_adds(kind, backend):
    pair = Pair(seeded(kind, warm_start=True, max_depth=2), backend, 1e-12)
    more = {"oob_score": lambda y, predicted: predicted.sum()}
    for parameters in ({}, {"n_estimators": 5}, more, {"n_estimators": 6}):
        for model in (pair.gpu, pair.cpu):
            model.set_params(**parameters)
        pair.call("fit", *sample(kind))


@random_forests
def test_a_column_of_targets_warns_as_sklearn(kind, backend):
    X, y = sample(kind)
    Pair(seeded(kind, max_depth=1), backend, 1e-12).call("fit", X, y[:, None])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RandomForestClassifier(2, bootstrap=False, oob_score=True), [0, 1, 0]),
        (RandomForestClassifier(2, bootstrap=False, max_samples=2), [0, 1, 0]),
        (RandomForestClassifier(2, oob_score=True), [[0, 1], [1, 2], [2, 0]]),
        (RandomForestClassifier(2), [0.5, 1.5, 0.1]),
        (RandomForestRegressor(2, criterion="poisson"), [1, -1, 2]),
        (RandomForestRegressor(2, n_jobs=0), [0, 1, 0]),
    ],
    ids=str,
)
def test_a_bad_fit_raises_sklearns_exception(model, y, backend):
    assert_same_exception(model, y, backend)


@pytest.mark.parametrize("shape", [(1, 1), (2, 1100), (700, 1)], ids=str)
def test_extreme_shapes(shape, backend):
    X = np.random.default_rng(0).normal(size=shape)
    model = RandomForestClassifier(2, max_depth=3, random_state=0)
    Pair(model, backend, 1e-12).call("fit", X, np.arange(len(X)) % 40)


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
def test_held_out_scores_are_at_most_a_hundredth_under_sklearns(kind, data):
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


@since("1.10")
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_a_forest_that_still_holds_a_categorical_tree_falls_back(mode, backend):
    X, y = pd.DataFrame({"kind": pd.Categorical(np.arange(60) % 6)}), np.arange(60) % 2
    forest = RandomForestClassifier(1, warm_start=True, categorical_features="from_dtype").fit(X, y)
    with profile(mode=mode, backend=backend) as result:
        forest.set_params(n_estimators=2).fit(X.astype(float), y).predict(X.astype(float))
    assert {key.split()[1] for key in records(result)} == {"cpu:unsupported-parameter"}


@pytest.mark.parametrize("name", ["oob_prediction_", "oob_score_"])
def test_out_of_bag_results_must_be_those_of_the_trees(name):
    theirs = RandomForestRegressor(30, max_depth=2, oob_score=True, random_state=0)
    ours = copy.copy(theirs.fit(*regression()))
    setattr(ours, name, getattr(ours, name) * 1.01)
    assert name in judged(ours, theirs, *regression()).cause
