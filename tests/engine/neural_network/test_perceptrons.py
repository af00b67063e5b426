import copy
import pickle
from unittest import mock

import numpy as np
import pytest
from parity import Pair, assert_same, outcome, records
from releases import RELEASE
from scipy import sparse
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier, MLPRegressor
from verified import agreeing_on_the_gpu, judged, outcomes

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.engine.neural_network import lbfgs, network, stochastic

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
from_1_7 = pytest.mark.skipif(RELEASE < (1, 7), reason="new in scikit-learn 1.7")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(43, 4))
VALUES = X @ [1.0, -1.0, 0.5, 0.0] + X[:, 0] * X[:, 1]
WEIGHTS = RNG.uniform(0.5, 2, len(X))
TARGETS = {
    "two classes": np.where(VALUES > 0, "yes", "no"),
    "three classes": np.digitize(VALUES, [-0.7, 0.7]),
    "one class": np.ones(len(X), int),
    "a column of classes": (VALUES > 0)[:, None],
    "several labels": (X[:, :3] > 0).astype(int),
    "values": VALUES,
    "several values": np.column_stack([VALUES, X[:, 2]]),
}


def model_for(targets, **parameters):
    kind = MLPRegressor if "values" in targets else MLPClassifier
    usual = {"hidden_layer_sizes": (5, 3), "batch_size": 18, "max_iter": 3, "random_state": 0}
    return kind(**usual | {"learning_rate_init": 0.05, "alpha": 0.1} | parameters)


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_each_kind_of_target_gives_sklearns_fit_and_predictions(targets, early_stopping, backend):
    model = model_for(targets, early_stopping=early_stopping, validation_fraction=0.3)
    pair, y = Pair(model, backend, 1e-9), TARGETS[targets]
    if RELEASE < (1, 9) and early_stopping and y.dtype.kind == "U":  # it would raise
        y = y == "yes"
    pair.call("fit", X, y, **({"sample_weight": WEIGHTS} if RELEASE >= (1, 7) else {}))
    pair.call("score", X, y)
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            pair.call(method, X)


@pytest.mark.parametrize(
    "parameters",
    [
        {"activation": "identity", "hidden_layer_sizes": ()},
        {"activation": "logistic", "shuffle": False},
        {"activation": "tanh", "batch_size": 100, "beta_1": 0.5, "beta_2": 0.9, "epsilon": 0.01},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "max_iter": 30, "batch_size": 40},
        {"tol": 9, "max_iter": 30},
        {"tol": 9, "max_iter": 30, "early_stopping": True},
        {"solver": "lbfgs", "max_iter": 4},
        pytest.param({"loss": "poisson"}, marks=from_1_7),
    ],
    ids=str,
)
def test_each_setting_gives_sklearns_steps_draws_and_lines(parameters, backend, capsys):
    is_verbose = parameters.get("solver") != "lbfgs"
    model = model_for("values", n_iter_no_change=1, verbose=is_verbose, **parameters)
    pair = Pair(model.set_params(random_state=np.random.RandomState(0)), backend, 1e-9)
    pair.call("fit", X, VALUES.clip(0))
    lines = capsys.readouterr().out.splitlines()
    assert lines[: len(lines) // 2] == lines[len(lines) // 2 :]
    assert bool(lines) == is_verbose


@pytest.mark.parametrize("parameters", [{}, {"solver": "lbfgs"}, {"early_stopping": True}], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_warm_start_goes_on_as_sklearns_does(parameters, dtype, backend):
    model = model_for("values", warm_start=True, **parameters)
    pair = Pair(model, backend, 1e-9 if dtype is np.float64 else 1e-3, ("_optimizer",))
    pair.call("fit", X.astype(dtype), VALUES)
    pair.call("fit", X, -VALUES)  # on which no epoch has the best score


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fits_can_alternate_between_the_gpu_and_a_pickle_on_the_cpu(solver, backend):
    pair, y = Pair(model_for("classes", solver=solver), backend, 1e-9), TARGETS["three classes"]
    pair.call("partial_fit", X[y < 2], y[y < 2], classes=[0, 1, 2])
    pair.gpu = pickle.loads(pickle.dumps(pair.gpu)).partial_fit(X, y)
    pair.cpu.partial_fit(X, y)
    pair.call("partial_fit", sparse.csc_array(X), y)


def test_a_model_that_was_built_by_hand_can_be_trained(backend):
    pair = Pair(model_for("values"), backend, 1e-9)
    for model in (pair.gpu, pair.cpu):
        del model.fit(X, VALUES)._best_coefs, model._best_intercepts, model._optimizer
    pair.call("partial_fit", X, VALUES)


def test_an_epoch_or_a_gradient_in_several_launches_is_the_same(backend, monkeypatch):
    monkeypatch.setattr(network, "_MAX_LAUNCH_STEPS", 2)
    monkeypatch.setattr(lbfgs, "_MAX_BATCH_ROWS", 10)
    for solver in ("adam", "lbfgs"):
        model = model_for("classes", solver=solver, batch_size=9)
        Pair(model, backend, 1e-9).call("fit", X, TARGETS["three classes"])


def test_the_host_does_not_wait_for_each_step(backend, device):
    def n_downloads(batch_size):
        with (
            mock.patch.object(device, "download", wraps=device.download) as download,
            mock.patch.object(device, "launch", wraps=device.launch) as launch,
            profile(mode="gpu", backend=backend),
        ):
            model_for("values", batch_size=batch_size).fit(X, VALUES)
        return download.call_count, launch.call_count

    assert n_downloads(4) == n_downloads(43) != (0, 0)


@pytest.mark.parametrize(
    ("parameters", "method", "weights"),
    [
        ({"solver": "sgd", "learning_rate_init": 1e200}, "fit", None),
        ({"early_stopping": True, "validation_fraction": 0.01}, "fit", None),
        ({"early_stopping": True}, "partial_fit", None),
        ({"hidden_layer_sizes": (3, 0)}, "fit", None),
        pytest.param({"batch_size": 2}, "fit", np.arange(43) == 0, marks=from_1_7),
    ],
    ids=["divergence", "few held out", "partial early stopping", "no units", "a weightless batch"],
)
def test_a_fit_that_cannot_work_raises_sklearns_error(parameters, method, weights, backend):
    def fit():
        given = () if weights is None else (weights,)
        return getattr(model_for("values", **parameters), method)(X, VALUES, *given)

    with profile(mode="gpu", backend=backend) as result:
        actual, _ = outcome(fit)
    expected, _ = outcome(fit)
    if RELEASE < (1, 7) and not isinstance(expected, Exception):
        pytest.skip("this release accepts it")
    assert (type(actual), str(actual), records(result)) == (type(expected), str(expected), {})


def test_ctrl_c_keeps_the_epochs_so_far(backend):
    model = model_for("values", max_iter=9)
    with (
        mock.patch.object(stochastic, "_stops", side_effect=[False, KeyboardInterrupt]),
        pytest.warns(UserWarning, match="interrupted by user"),
        profile(mode="gpu", backend=backend),
    ):
        model.fit(X, VALUES)
    assert_same(model.coefs_, clone(model).set_params(max_iter=2).fit(X, VALUES).coefs_, 1e-9)


def test_a_further_fit_leaves_the_arrays_and_curves_of_a_copy_alone(backend):
    model = model_for("values").fit(X, VALUES)
    shallow, before = copy.copy(model), pickle.dumps(model)
    with agreeing_on_the_gpu(backend) as ledger:
        model.partial_fit(X, VALUES)
    assert (outcomes(ledger), pickle.dumps(shallow)) == (["same"], before)


def forget_the_moments(model):
    model._optimizer.ms = [each * 0 for each in model._optimizer.ms]


def halve(name):
    return lambda model: setattr(model, name, [each / 2 for each in getattr(model, name)])


@pytest.mark.parametrize(
    "spoil", [forget_the_moments, *map(halve, ("loss_curve_", "validation_scores_", "_best_coefs"))]
)
def test_wrong_progress_beside_the_right_weights_is_a_difference(spoil):
    theirs = model_for("values", early_stopping=True).fit(X, VALUES)
    ours = copy.deepcopy(theirs)
    assert judged(ours, theirs, X, VALUES).outcome == "same"
    spoil(ours)
    assert judged(ours, theirs, X, VALUES).outcome == "differs"


def test_64_hidden_layers_fall_back():
    verdicts = [
        explain(MLPRegressor(hidden_layer_sizes=[2] * n), X, VALUES).on_gpu for n in (63, 64)
    ]
    assert verdicts == [True, False]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("columns", "sizes", "batch_size"), [(20, 100, "auto"), (300, (520, 270), 1500), (5, 9, 1)]
)
def test_many_blocks_side_by_side_take_sklearns_steps(columns, sizes, batch_size):
    rows = np.random.default_rng(0).normal(size=(6001, columns))
    model = MLPClassifier(sizes, "tanh", batch_size=batch_size, max_iter=2, random_state=0)
    Pair(model, "cupy", 1e-7).call("fit", rows, rows[:, :3].argmax(axis=1))
