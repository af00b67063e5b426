import copy
import pickle
from unittest import mock

import numpy as np
import pytest
from memory_limit import memory_limit
from parity import JudgedPair, Pair, assert_same, outcome, records
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from verified import judged, verifying

import pytest_gpuaccel
from pytest_gpuaccel.engine.ensemble.gradient_boosting.objective import Objective
from pytest_gpuaccel.engine.tree import growth, inputs

# Leaves of many rows, so that no two features divide a node alike.
SMALL = {"n_estimators": 3, "max_depth": 2, "min_samples_leaf": 15, "random_state": 0}
# The model, and its number of classes.
LOSSES = {
    "binomial": (GradientBoostingClassifier(), 2),
    "multinomial": (GradientBoostingClassifier(), 3),
    "exponential": (GradientBoostingClassifier(loss="exponential"), 2),
    "squared_error": (GradientBoostingRegressor(), 0),
    "absolute_error": (GradientBoostingRegressor(loss="absolute_error"), 0),
    "quantile": (GradientBoostingRegressor(loss="quantile", alpha=0.3), 0),
    "huber": (GradientBoostingRegressor(loss="huber", alpha=0.7), 0),
}


def problem(loss, rows=300, columns=4, **parameters):
    model, n_classes = LOSSES[loss]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return clone(model).set_params(**SMALL | parameters), X, y


def weights_for(y):
    """Fractions, which leave no ties between splits, and some zeros."""
    return np.random.default_rng(1).random(len(y)) * (np.arange(len(y)) % 9 > 0)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_gives_scikit_learns_trees_and_outputs(backend, loss):
    model, X, y = problem(loss, subsample=0.8, max_features=3, learning_rate=0.5)
    pair = Pair(model, backend, 1e-9)
    pair.call("fit", X, y, sample_weight=weights_for(y))
    methods = ["predict", "staged_predict", "apply"]
    if is_classifier(model):
        methods += ["predict_log_proba", "staged_predict_proba", "staged_decision_function"]
    for method in methods:
        pair.call(method, X[:40])


@pytest.mark.parametrize("weight", [None, 0.1])
@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_equal_weights_choose_scikit_learns_side_of_a_quantile(backend, loss, weight):
    model, X, y = problem(loss, learning_rate=1.0)
    JudgedPair(model, backend, 1e-9).call("fit", X, y, sample_weight=weight)


@pytest.mark.parametrize("loss", ["multinomial", "huber"])
def test_early_stopping_holds_out_the_same_rows_and_stops_at_the_same_stage(backend, loss):
    stopping = {"n_iter_no_change": 2, "tol": 0.02, "subsample": 0.9, "min_samples_leaf": 0.06}
    model, X, y = problem(loss, n_estimators=30, learning_rate=0.9, **stopping)
    fitted = Pair(model, backend, 1e-9).call("fit", X, y, sample_weight=weights_for(y))
    assert 2 < fitted.n_estimators_ < 30


@pytest.mark.parametrize("stopping", [{}, {"n_iter_no_change": 1, "tol": 0.05}])
def test_a_warm_start_goes_on_with_the_same_draws(backend, stopping):
    model, X, y = problem("squared_error", warm_start=True, subsample=0.7, **stopping)
    pair = Pair(model.set_params(learning_rate=0.4), backend, 1e-9)
    for pair.gpu.n_estimators, pair.cpu.n_estimators in ((2, 2), (8, 8)):
        pair.call("fit", X, y)


def test_verification_leaves_a_warm_starts_generator_alone(backend):
    model, X, y = problem("squared_error", warm_start=True, subsample=0.7)
    pair = JudgedPair(model, backend, 1e-9)
    for pair.gpu.n_estimators, pair.cpu.n_estimators in ((1, 1), (2, 2), (3, 3)):
        pair.call("fit", X, y)
    assert_same(pair.gpu, pair.cpu, 1e-9)


def test_verification_reports_a_wrong_last_tree_that_the_scores_agree_with(backend):
    model, X, y = problem("binomial", n_estimators=1)
    with mock.patch.object(Objective, "update_leaves"), verifying(backend) as ledger:
        model.fit(X, y)
    assert "tree 0 of stage 0 differs" in str(ledger.differences)


def test_a_warm_start_that_fails_leaves_the_generator_as_it_was(backend):
    model, X, y = problem("squared_error", warm_start=True, subsample=0.7)
    model.fit(X, y).set_params(n_estimators=5)
    expected = copy.deepcopy(model).fit(X, y)
    with (
        mock.patch.object(growth.BatchGrower, "pack", side_effect=MemoryError),
        pytest_gpuaccel.profile(mode="gpu", backend=backend) as result,
    ):
        model.fit(X, y)
    assert result.pct == 0
    assert_same(model, expected, 0)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_leaf_nodes": 4, "max_depth": None},
        {"init": "zero", "min_impurity_decrease": 0.002, "min_weight_fraction_leaf": 0.2},
    ],
)
def test_other_limits_on_the_trees(backend, parameters):
    model, X, y = problem("binomial", **parameters)
    if model.criterion == "friedman_mse":
        model.criterion = "squared_error"
    Pair(model, backend, 1e-9).call("fit", X, y, sample_weight=weights_for(y))


def test_a_stages_trees_grow_in_one_launch_or_in_batches_alike(backend):
    model, X, y = problem("multinomial", max_features=2)
    fitted, grow = [], growth.BatchGrower.grow_on_device
    for batch_bytes, n_batches in ((growth.BATCH_BYTES, 3), (1, 9)):
        with (
            mock.patch.object(growth, "BATCH_BYTES", batch_bytes),
            mock.patch.object(
                growth.BatchGrower, "grow_on_device", autospec=True, side_effect=grow
            ) as spy,
            pytest_gpuaccel.profile(mode="gpu", backend=backend),
        ):
            fitted.append(clone(model).fit(X, y))
        assert spy.call_count == n_batches
    assert_same(*fitted, 0)
    assert b"gpuaccel" not in pickle.dumps(fitted[0])


def test_sparse_rows_that_stay_sparse(backend):
    model, X, y = problem("multinomial", n_estimators=2, n_iter_no_change=2)
    rows, pair = sparse.csr_array(X * (abs(X) > 1)), Pair(model, backend, 1e-9)
    with mock.patch.object(inputs, "dense_within_budget", lambda X, cost: X):
        pair.call("fit", rows, y, sample_weight=weights_for(y))
    pair.call("predict_proba", rows)


def test_a_later_learning_rate_or_initial_constant_shows_in_the_next_prediction(backend):
    model, X, y = problem("squared_error", n_estimators=1)
    pair = Pair(model, backend, 1e-9)
    pair.call("fit", X, y)
    pair.call("predict", X)
    for each in (pair.gpu, pair.cpu):
        each.learning_rate, each.init_.constant_[0] = 0.7, 5
    pair.call("predict", X)


def test_apply_takes_missing_values_and_a_probability_of_zero_warns(backend):
    model, X, y = problem("binomial", n_estimators=1)
    pair = Pair(model, backend, 1e-9)
    pair.call("fit", X, y, sample_weight=weights_for(y))
    pair.call("apply", np.where(X > 1, np.nan, X))
    pair.gpu.learning_rate = pair.cpu.learning_rate = 100
    assert np.isneginf(pair.call("predict_log_proba", X)).any()


def test_verbose_prints_scikit_learns_lines(backend, capsys):
    model, X, y = problem("squared_error", verbose=1, subsample=0.5)
    Pair(model, backend, 1e-9).call("fit", X, y)
    lines = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert (len(lines), lines[:4]) == (8, lines[4:])


@pytest.mark.parametrize(
    ("parameters", "arguments", "hint"),
    [
        ({"init": Ridge()}, {}, "leave init out"),
        ({"ccp_alpha": 0.01}, {}, "limit the trees"),
        ({}, {"monitor": lambda *_: False}, "stop early with n_iter_no_change"),
        ({"learning_rate": 1e200}, {}, "lower learning_rate"),
    ],
)
def test_what_falls_back_has_a_hint(backend, parameters, arguments, hint):
    model, X, y = problem("squared_error", **parameters)
    expected, _ = outcome(lambda: clone(model).fit(X, y, **arguments).predict(X))
    with pytest_gpuaccel.profile(mode="gpu", backend=backend) as result:
        outcome(lambda: model.fit(X, y, **arguments))
    assert [each.hint[: len(hint)] for each in result.fallbacks] == [hint], records(result)
    assert_same(outcome(lambda: model.predict(X))[0], expected, 0)


def _change_a_step(model):
    model.estimators_[-1, 0].tree_.value[-1] *= 1.01


def _change_a_score(model):
    model.oob_improvement_[1] += 0.01


def _drop_a_stage(model):
    model.estimators_, model.n_estimators_ = model.estimators_[:-1], model.n_estimators_ - 1


def _swap_two_stages(model):
    model.estimators_[:2] = model.estimators_[[1, 0]]


@pytest.mark.parametrize(
    "fault", [_change_a_step, _change_a_score, _drop_a_stage, _swap_two_stages]
)
@pytest.mark.parametrize("loss", ["multinomial", "huber"])
def test_verification_catches_a_fault_in_any_part_of_a_stage(loss, fault):
    model, X, y = problem(loss, subsample=0.8)
    ours = copy.deepcopy(model.fit(X, y))
    assert judged(ours, model, X, y).outcome == "same"
    fault(ours)
    assert judged(ours, model, X, y).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("loss", LOSSES)
def test_large_nodes_give_scikit_learns_trees(loss):
    model, X, y = problem(loss, 30_000, 8, max_depth=3, subsample=0.8, min_samples_leaf=200)
    pair = Pair(model, "cupy", 1e-9)
    pair.call("fit", X, y, sample_weight=weights_for(y))
    pair.call("predict", X)


@pytest.mark.gpu
@pytest.mark.parametrize("loss", ["multinomial", "absolute_error"])
def test_default_trees_on_many_features_pass_verification(loss):
    model, X, y = problem(loss, 3000, 100, max_depth=3, min_samples_leaf=1)
    JudgedPair(model, "cupy", 1e-9).call("fit", X, y)


@pytest.mark.parametrize("loss", ["multinomial", "huber"])
def test_with_little_memory_fewer_blocks_grow_the_same_trees(loss, backend, device):
    model, X, y = problem(loss, rows=1000, columns=40, n_estimators=2)
    X = X.astype(np.float32)
    with memory_limit(device, 2.5 * X.nbytes):
        Pair(model, backend, 1e-9).call("fit", X, y)
