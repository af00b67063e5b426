"""`install(on_fallback=..., allow=..., baseline=...)` and `stats()`."""

import asyncio
import json
import operator
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import nullcontext, suppress

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import mutual_info_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import (
    FallbackError,
    FallbackWarning,
    GpuAccelError,
    install,
    profile,
    stats,
    uninstall,
)
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.device.interface import DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.dispatch import acceptance
from pytest_gpuaccel.dispatch.acceptance import Acceptance
from pytest_gpuaccel.dispatch.policy import Policy, unpack

X = np.random.default_rng(0).normal(size=(30, 3))
y = X.sum(axis=1)
ON_DEVICE = {"mode": "gpu", "backend": "standin"}
in_both_modes = pytest.mark.parametrize(
    "mode", [ON_DEVICE, {"mode": "predict"}], ids=["gpu", "predict"]
)


def cpu():
    return Ridge(positive=True).fit(X, y)


def warned_by(function):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function()
    return [each for each in caught if each.category is FallbackWarning]


class Wrapper(BaseEstimator):
    def __init__(self, calls=True):
        self.calls = calls

    def fit(self, X, y):
        self.model_ = Ridge().fit(X, y) if self.calls else None
        return self


@pytest.fixture
def failing(monkeypatch):
    """Gives a function that makes every upload raise."""
    engine = find_backend("standin")
    device = engine._started_device()
    monkeypatch.setattr(device, "session", lambda alone=False, real=device.session: real())
    monkeypatch.setattr(engine, "_is_lost", False)

    def fail_with(error, *, is_lost=False):
        def upload(array):
            raise error

        monkeypatch.setattr(device, "upload", upload)
        monkeypatch.setattr(device, "upload_blocks", upload)
        monkeypatch.setattr(device, "is_lost", lambda: is_lost)

    return fail_with


@in_both_modes
def test_raise_stops_a_fallback_before_its_work_and_leaves_the_model(mode):
    model = Ridge(positive=True)
    install(**mode, on_fallback="raise")
    Ridge().fit(X, y)
    with pytest.raises(
        FallbackError, match=r"Ridge.fit at .*test_policy.py:\d+ .*positive"
    ) as info:
        model.fit(X, y)
    assert vars(model) == vars(Ridge(positive=True))
    assert pickle.loads(pickle.dumps(info.value)).fallback.code == "unsupported-parameter"
    with pytest.raises(FallbackError, match="mutual_info_regression"):
        mutual_info_regression(X, y)
    assert (stats().gpu_calls, stats().cpu_calls) == (1, 0)


@in_both_modes
def test_warn_warns_once_for_each_line_and_points_at_it(mode):
    install(**mode, on_fallback="warn")
    (warning,) = warned_by(lambda: [cpu() for _ in range(3)])
    assert (warning.filename, warning.lineno) == (__file__, cpu.__code__.co_firstlineno + 1)
    assert len(warned_by(lambda: Ridge(positive=True).fit(X, y))) == 1
    assert [(each.code, each.count) for each in stats().fallbacks if each.count > 1] == [
        ("unsupported-parameter", 3)
    ]


def test_a_warning_that_a_filter_makes_an_error_is_one_every_time():
    install(mode="predict", on_fallback="warn")
    for _ in range(2):
        with warnings.catch_warnings(action="error"), pytest.raises(FallbackWarning):
            cpu()


@in_both_modes
def test_a_callback_gets_every_fallback_and_its_own_calls_are_no_calls(mode):
    seen = []
    install(**mode, on_fallback=lambda fallback: seen.append((fallback, cpu())))
    cpu(), cpu(), Ridge().fit(X, y)
    assert [(each.estimator, each.method, each.count) for each, _ in seen] == [
        ("Ridge", "fit", 1)
    ] * 2
    assert (stats().gpu_calls, stats().cpu_calls) == (1, 2)


def refuse(fallback):
    raise KeyError(fallback.code)


@pytest.mark.parametrize("jobs", ["in turn", "threading", "loky"])
# The second is a function that a worker can import, and that raises for any fallback.
@pytest.mark.parametrize(
    ("action", "error"), [("raise", FallbackError), (operator.index, TypeError)]
)
def test_a_search_does_not_swallow_the_policys_error(action, error, jobs):
    install(mode="predict", on_fallback=action)
    model = make_pipeline(StandardScaler(), Ridge())
    search = GridSearchCV(model, {"ridge__positive": [False, True]}, cv=2)
    with joblib.parallel_config(jobs.replace("in turn", "sequential"), n_jobs=2):
        with pytest.raises(error):
            search.fit(X, y)
        with pytest.raises(error):
            cross_val_score(search, X, y, cv=2)
        assert not hasattr(search, "best_estimator_")
        assert np.isfinite(cross_val_score(model, X, y, cv=2)).all()
    assert stats().fallbacks == []


def test_a_worker_that_cannot_have_the_callback_warns():
    own = Policy(lambda fallback: None, Acceptance(("Lars",)))
    own.process = 0  # as in a fork
    assert (unpack(own.packed, None).action, unpack(own.packed, own).action) == ("warn", own.action)
    assert unpack(own.packed, None).acceptance == own.acceptance


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (DeviceFaultError("an illegal address"), "device-error"),
        (DeviceMemoryError(), "out-of-memory"),
        (ZeroDivisionError(), "internal-error"),
    ],
)
def test_by_default_only_what_no_gate_foresees_warns_and_only_once(error, code, failing):
    install(**ON_DEVICE)
    assert not warned_by(cpu)
    failing(error)
    (warning,) = warned_by(lambda: [Ridge().fit(X, y), StandardScaler().fit(X)])
    assert warning.message.fallback.code == code
    for options in ({"on_fallback": "ignore"}, {"allow": f"*:{code}"}):
        install(**ON_DEVICE, **options)
        assert not warned_by(lambda: Ridge().fit(X, y))
    install(**ON_DEVICE, on_fallback="raise")
    model = Ridge()
    with pytest.raises(FallbackError, match=code):
        model.fit(X, y)
    assert not hasattr(model, "coef_")


def test_a_lost_gpu_is_told_apart_from_the_error_that_lost_it(failing):
    install(**ON_DEVICE)
    failing(DeviceFaultError("an illegal address"), is_lost=True)
    first, later = warned_by(lambda: [Ridge().fit(X, y) for _ in range(4)])
    assert ("illegal" in str(first.message), "unusable" in str(later.message)) == (True, True)


@pytest.mark.parametrize("action", [None, "warn", "raise", refuse])
def test_bad_input_gets_sklearns_error_and_no_word_of_a_fallback(action):
    install(**ON_DEVICE, on_fallback=action)
    with warnings.catch_warnings(action="error"):
        with pytest.raises(ValueError, match="NaN"):
            Ridge().fit(X * np.nan, y)
        with pytest.raises(NotFittedError):
            Ridge().predict(X)
        with pytest.raises(ValueError, match="alpha"):
            Ridge(alpha=-1).fit(X, y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_warns_once_and_counts_only_its_own_calls():
    install(**ON_DEVICE)
    Ridge().fit(X, y)
    if (pid := os.fork()) == 0:
        code = 1
        try:
            (warning,) = warned_by(lambda: [Ridge().fit(X, y) for _ in range(2)])
            found = warning.message.fallback.code, stats().gpu_calls, stats().cpu_calls
            code = int(found != ("forked-process", 0, 2))
        finally:
            os._exit(code)
    assert os.waitpid(pid, 0)[1] == 0
    assert (stats().gpu_calls, stats().cpu_calls) == (1, 0)


def test_a_wrapper_is_judged_by_what_it_turns_out_to_be():
    install(mode="predict", on_fallback="raise", allow="Wrapper:own-code")
    Wrapper().fit(X, y)
    with pytest.raises(FallbackError, match="no-implementation"):
        Wrapper(calls=False).fit(X, y)
    install(mode="predict", on_fallback="raise")
    wrapper = Wrapper()
    with pytest.raises(FallbackError):
        wrapper.fit(X, y)
    assert not hasattr(wrapper, "model_")
    seen = []
    install(mode="predict", on_fallback=seen.append)
    wrapper.fit(X, y)
    assert [each.code for each in seen] == ["own-code"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"on_fallback": "error"}, "on_fallback: expected one of warn, raise, ignore, got 'error'"),
        ({"on_fallback": True}, "on_fallback"),
        ({"on_fallback": asyncio.sleep}, "await"),
        ({"allow": ["Ridge fit"]}, "allow: expected a pattern"),
        ({"baseline": "nowhere.txt"}, "nowhere.txt"),
        ({"baseline": __file__}, "not a baseline"),
        ({"baseline": 3}, "baseline: expected a path"),
    ],
)
def test_a_bad_value_raises_at_install_and_changes_nothing(options, words):
    install(mode="predict", on_fallback="raise")
    with pytest.raises(GpuAccelError, match=words):
        install(mode="predict", **options)
    with pytest.raises(FallbackError):
        cpu()


def test_stats_start_at_install_and_never_mix_predictions_with_measurements():
    assert stats().gpu_calls == 0
    install(**ON_DEVICE)
    before = stats()
    Ridge().fit(X, y)
    with profile():
        Ridge().fit(X, y)
    with profile(mode="predict"):
        Ridge().fit(X, y)
    assert (before.gpu_calls, stats().gpu_calls, stats().predicted) == (0, 2, False)
    install(mode="predict")
    assert (stats().gpu_calls, stats().predicted) == (0, True)
    uninstall()
    cpu()
    assert stats().cpu_calls == 0


EVER_NEW_FALLBACKS = """
import gc, tracemalloc, warnings
from pytest_gpuaccel import install, stats
from pytest_gpuaccel.dispatch import policy
from pytest_gpuaccel.results import totals
totals._MAX_ROWS = policy._MAX_WARNED = 5
warnings.showwarning = lambda *_: None
model = cpu()
install(mode="predict", on_fallback="warn")
def held_after(lines):
    for line in lines:
        eval(compile("model.predict(X)", __file__, "eval").replace(co_firstlineno=line))
    gc.collect()
    return tracemalloc.get_traced_memory()[0]
tracemalloc.start()
first, second = held_after(range(1, 200)), held_after(range(200, 800))
print(second - first, stats().cpu_calls, len(stats().fallbacks))
"""


def test_memory_stays_flat_even_where_every_fallback_is_new(project):
    """In a process of its own, since coverage.py keeps every code object that has run."""
    project.write(EVER_NEW_FALLBACKS, "service.py")
    (line,) = project.pytester.run(sys.executable, "service.py").outlines
    growth, *counts = map(int, line.split())
    assert growth < 30_000
    assert counts == [799, 6]


MODEL = """
import numpy as np
from sklearn.linear_model import Ridge
def train(dtype=float, **options): return Ridge(**options).fit(np.eye(3, dtype=dtype), [1, 2, 3])
"""
SERVICE = """
import sys, joblib, pytest_gpuaccel
from shop.model import train
from sklearn.linear_model import Ridge
pytest_gpuaccel.install(on_fallback="raise", baseline=sys.argv[1])
train(positive=True)
for refused in (lambda: train("float16"), lambda: Ridge(positive=True).fit([[1], [2]], [1, 2])):
    try: refused()
    except pytest_gpuaccel.FallbackError as error: print(error.fallback.site.partition(":")[0])
"""


@pytest.mark.parametrize("place", ["the checkout", "a wheel"])
def test_the_baseline_that_gates_the_tests_guards_production(place, project, tmp_path):
    project.write(MODEL, "src/shop/model.py", prelude="")
    project.write("", "src/shop/__init__.py", prelude="")
    project.write("from shop.model import train\ndef test_a(): train(positive=True)", prelude="")
    project.run("-opythonpath=src", "--gpu-baseline=accepted.txt", "--gpu-baseline-update")
    baseline, source, folder = project.path / "accepted.txt", project.path / "src", project.path
    assert "src/shop/model.py  Ridge.fit" in baseline.read_text()
    if place == "a wheel":
        folder = tmp_path / "app"
        folder.mkdir()
        source = source.rename(tmp_path / "site-packages")
    (folder / "serve.py").write_text(SERVICE)
    done = subprocess.run(
        [sys.executable, "serve.py", baseline],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
        check=False,
    )
    name = ".../shop/model.py" if place == "a wheel" else "src/shop/model.py"
    assert (done.stdout.split(), done.returncode) == ([name, "serve.py"], 0), done.stderr


def test_the_command_has_the_policy_in_child_processes_and_reports_on_sigterm(project):
    project.write(
        "from sklearn.linear_model import LassoLars\nLassoLars().fit(X, y), cpu()", "child.py"
    )
    source = """
        import os, signal, subprocess, sys, time
        from sklearn.linear_model import Lars
        Lars().fit(X, y)
        import pytest_gpuaccel
        pytest_gpuaccel.install()  # which must not undo the command's policy
        if (pid := os.fork()) == 0: os._exit(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
        assert os.waitpid(pid, 0)[1] == 0
        ours = signal.signal(signal.SIGTERM, lambda *given: ours(*given))
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, ours)
        print(subprocess.run([sys.executable, "child.py"], capture_output=True).stderr.decode())
        try:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)
        except BaseException:
            print("swallowed")
    """
    project.write(source, "serve.py")
    options = "--on-fallback=raise", "--allow=*Lars", "--report=json"
    command = [sys.executable, "-m", "pytest_gpuaccel", "run", *options, "serve.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == -signal.SIGTERM
    assert "FallbackError: Ridge.fit" in done.stdout
    assert "swallowed" not in done.stdout
    report = json.loads((project.path / "gpuaccel.json").read_text())
    assert "SIGTERM" in report["incomplete"]
    assert {call["estimator"] for call in report["tests"][0]["calls"]} == {"Lars", "LassoLars"}
    assert "Wrote gpuaccel.json" in done.stderr


def test_a_workers_own_action_wins_and_one_from_a_fork_does_not():
    parents, own, inherited = (Policy(each, Acceptance()) for each in (None, "raise", "raise"))
    inherited.process = 0
    assert [unpack(parents.packed, each).action for each in (own, inherited)] == ["raise", None]


class Around(BaseEstimator):
    def __init__(self, positive=False, catches=False):
        self.positive, self.catches = positive, catches

    def fit(self, X, y):
        with suppress(FallbackError) if self.catches else nullcontext():
            Ridge(positive=self.positive).fit(X, y)
        Ridge().fit(X, y)
        return self

    def score(self, X, y):
        return 1.0


class OwnSearch(GridSearchCV):
    def fit(self, X, y):
        return super().fit(X, y)


@pytest.mark.parametrize("search", [GridSearchCV, OwnSearch])
def test_the_error_passes_through_the_users_classes_unless_they_catch_it(search):
    install(mode="predict", on_fallback="raise", allow=["Around", "OwnSearch"])
    grid = {"positive": [False, True]}
    with pytest.raises(FallbackError, match="positive"):
        search(Around(), grid, cv=2).fit(X, y)
    found = search(Around(catches=True), grid, cv=2).fit(X, y)
    assert found.cv_results_["mean_test_score"].tolist() == [1, 1]


def test_the_trial_on_a_copy_leaves_the_input_alone(failing):
    install(**ON_DEVICE, on_fallback="raise")
    failing(ZeroDivisionError())
    given, locked = X.copy(), Ridge()
    locked.lock = threading.Lock()
    for call in (lambda: StandardScaler(copy=False).fit_transform(given), lambda: locked.fit(X, y)):
        with pytest.raises(FallbackError):
            call()
    assert (given == X).all()


@pytest.mark.parametrize(
    ("listed", "file", "module", "is_same"),
    [
        ("src/shop/model.py", "/app/deps/shop/model.py", "shop.model", True),
        ("src/shop/__init__.py", "/app/deps/shop/__init__.py", "shop", True),
        ("scripts/train.py", "/app/scripts/train.py", "__main__", True),
        ("src/train.py", "/app/train.py", "train", True),
        ("src/shop/model.py", "/app/model.py", "model", False),
        ("src/shop/model.py", "/app/bank/model.py", "bank.model", False),
    ],
)
def test_a_baselines_file_is_known_by_its_module(
    listed, file, module, is_same, tmp_path, monkeypatch
):
    monkeypatch.setattr(acceptance, "module_at", lambda file: module)
    assert acceptance._is_same_module(listed, file, tmp_path) == is_same
