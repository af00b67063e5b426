"""LogisticRegressionCV: its paths in lockstep, and their scores."""

import threading

import numpy as np
import pytest
from families import traits_of
from parity import Pair, assert_same, outcome, records
from releases import RELEASE, before
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.engine.linear_model.cv import _sklearn, logistic_paths
from pytest_gpuaccel.engine.linear_model.cv.lockstep import run_in_lockstep


def problem(n_classes, rows=60, columns=4):
    """Rows that repeat, so that scores tie."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X[1::4] = X[::4]
    return X, (X[:, :n_classes] + rng.normal(size=(rows, n_classes))).argmax(axis=1)


def make(**settings):
    return LogisticRegressionCV(**traits_of("LogisticRegressionCV").parameters | settings)


WEIGHTS = np.random.default_rng(1).uniform(0, 2, 60)
ELASTIC = {"l1_ratios": [0.3, 1]} | ({"penalty": "elasticnet"} if RELEASE < (1, 8) else {})


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [
        *((2, name) for name in (None, "neg_log_loss", "roc_auc", "f1", "neg_brier_score")),
        *((3, name) for name in ("accuracy", "neg_log_loss", "roc_auc_ovr")),
        pytest.param(3, make_scorer(fbeta_score, beta=2, average="macro"), id="make_scorer"),
    ],
)
def test_every_score_is_sklearns(n_classes, scoring, weights, backend):
    pair, data = Pair(make(scoring=scoring), backend, 1e-8), problem(n_classes)
    pair.call("fit", *data, sample_weight=weights)
    pair.call("score", *data, sample_weight=weights)


@pytest.mark.parametrize(
    "settings",
    [
        {"refit": False} | ({"use_legacy_attributes": True} if RELEASE == (1, 8) else {}),
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {"b": 3}},
        {"max_iter": 2},
        {"cv": KFold(3, shuffle=True, random_state=0)},
    ],
    ids=lambda settings: str(settings)[:30],
)
def test_lbfgs_takes_sklearns_steps(settings, backend, monkeypatch):
    monkeypatch.setattr(logistic_paths, "_LOCKSTEP_WIDTH", 2)
    X, y = problem(3)
    pair = Pair(make(**settings), backend, 1e-8, ignore=("cv",))
    pair.call("fit", X, np.array(["a", "b", "c"])[y], sample_weight=WEIGHTS)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (3, {"solver": "saga", **ELASTIC}),
        (2, {"solver": "newton-cholesky"}),
        (2, {"solver": "liblinear", "intercept_scaling": 3}),
        pytest.param(3, {"solver": "liblinear", "class_weight": {1: 2}}, marks=before("1.8")),
    ],
    ids=str,
)
def test_other_solvers_end_at_each_folds_optimum(n_classes, settings, backend):
    grid = {"alphas": [3.0, 1.0]} if RELEASE >= (1, 10) else {"Cs": [0.3, 1.0]}
    model = make(**settings, **grid, scoring="neg_log_loss", tol=1e-8, max_iter=10_000)
    ours, theirs = (clone(model).set_params(random_state=np.random.RandomState(0)) for _ in "ab")
    with profile(mode="gpu", backend=backend) as result:
        ours.fit(*problem(n_classes))
    assert result.pct == 100
    theirs.fit(*problem(n_classes))
    assert_same(_sklearn.path_table(ours)[1], _sklearn.path_table(theirs)[1], 1e-5)
    assert_same((ours.coef_, ours.random_state), (theirs.coef_, theirs.random_state), 1e-5)


def test_a_function_that_scores_the_model_falls_back_but_for_predictions(backend):
    X, y = problem(2)
    with profile(mode="gpu", backend=backend) as result:
        make(scoring=lambda model, X, y: -abs(model.coef_).sum()).fit(X, y).predict(X)
    assert records(result) == {
        "LogisticRegressionCV.fit cpu:unsupported-parameter": 1,
        "LogisticRegressionCV.predict gpu": 1,
    }


def test_a_fold_that_lacks_a_class_gets_sklearns_outcome(backend):
    X, y = problem(3)
    model = make(cv=[(np.flatnonzero(y < 2), np.arange(9))], solver="newton-cg")
    expected, _ = outcome(lambda: clone(model).fit(X, y).coef_)
    with profile(mode="gpu", backend=backend) as result:
        found, _ = outcome(lambda: clone(model).fit(X, y).coef_)
    assert (repr(found), result.gpu_calls) == (repr(expected), 0)


def test_splits_from_a_generator_outlast_a_first_attempt_that_cannot_load_the_data(
    backend, device, never_alone, monkeypatch
):
    X, y = problem(2)
    upload, failures = device.upload, [DeviceMemoryError("simulated")]

    def failing_once(array):
        if failures:
            raise failures.pop()
        return upload(array)

    monkeypatch.setattr(device, "upload", failing_once)
    with profile(mode="gpu", backend=backend) as result:
        model = make(cv=KFold(2).split(X)).fit(X, y)
    assert (result.pct, failures) == (100, [])
    assert_same(model.coef_, make(cv=KFold(2)).fit(X, y).coef_, 1e-8)


def test_verification_catches_wrong_scores():
    ours, theirs = (make(scoring="neg_log_loss").fit(*problem(2)) for _ in range(2))
    _sklearn.path_table(ours)[1][...] *= 1.5
    found = judged(ours, theirs, *problem(2))
    assert (found.outcome, "scores_" in found.cause) == ("differs", True)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_verification_catches_wrong_paths(n_classes):
    ours, theirs = (make().fit(*problem(n_classes)) for _ in range(2))
    paths = ours.coefs_paths_
    for each in paths.values() if isinstance(paths, dict) else [paths]:
        each[...] = 0
    found = judged(ours, theirs, *problem(n_classes))
    assert (found.outcome, "coefs_paths_" in found.cause) == ("differs", True)


def test_groups_are_routed_to_the_splitter(backend):
    with config_context(enable_metadata_routing=True), agreeing_on_the_gpu(backend):
        make(cv=GroupKFold(2)).fit(*problem(2), groups=np.arange(60) % 5)


def counting_to(limit):
    return lambda ask: [ask(number) for number in range(limit)]


def test_tasks_in_lockstep_are_answered_together_until_each_ends():
    rounds = []

    def answer(asked):
        rounds.append(asked)
        return {task: 10 * task + number for task, number in asked.items()}

    assert run_in_lockstep([*map(counting_to, (2, 0, 1))], answer) == [[0, 1], [], [20]]
    assert rounds == [{0: 0, 2: 0}, {0: 1}]


@pytest.mark.parametrize("culprit", ["task", "answer"])
def test_an_error_in_lockstep_is_raised_and_leaves_no_thread(culprit):
    def fail(_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    tasks = [counting_to(3), fail if culprit == "task" else counting_to(3)]
    with pytest.raises(KeyboardInterrupt):
        run_in_lockstep(tasks, fail if culprit == "answer" else dict)
    assert set(threading.enumerate()) <= before


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("n_classes", "scoring", "form"),
    [(2, "roc_auc", np.asarray), (4, "neg_log_loss", np.float32), (3, None, sparse.csr_array)],
)
def test_whole_paths_pass_verification(n_classes, scoring, form):
    X, y = problem(n_classes, 30_000, 20)
    with agreeing_on_the_gpu("cupy"):
        LogisticRegressionCV(scoring=scoring).fit(form(X), y)
