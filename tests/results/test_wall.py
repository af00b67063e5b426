"""Wall time, on a clock that only the tests move."""

import random

import numpy as np
import pytest

from pytest_gpuaccel.results import wall
from pytest_gpuaccel.results.wall import WallClock


@pytest.mark.parametrize("seed", range(20))
def test_overlapping_calls_count_once(seed):
    rng, clock, covered = random.Random(seed), WallClock(), np.zeros(300, bool)
    for _ in range(rng.randrange(30)):
        began, length = rng.randrange(280), rng.randrange(1, 20)
        covered[began : began + length] = True
        clock.add(began, began + length, length, length)
    assert clock.read() == (covered.sum(),) * 3


def test_memory_is_bounded_and_the_union_is_never_overstated(monkeypatch):
    monkeypatch.setattr(wall, "_MAX_INTERVALS", 64)
    first, second = WallClock(), WallClock()
    for step in range(5000):
        first.add(4 * step, 4 * step + 2, 2, 2)
        second.add(4 * step + 1, 4 * step + 3, 2, 2)
    assert (len(first.on_gpu) <= 64, first.read().gpu_seconds) == (True, pytest.approx(10_000))
    first.merge_from(second)
    assert 10_000 - 1e-6 <= first.read().gpu_seconds <= 15_000


SUITE = """
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from conftest import wait
import sklearn.linear_model._ridge as ridge

@pytest.fixture(autouse=True)
def slow_ridge(monkeypatch):
    solve = ridge._ridge_regression
    monkeypatch.setattr(ridge, "_ridge_regression", lambda *a, **k: wait(6) or solve(*a, **k))

@pytest.fixture(scope="session")
def data():
    wait(3)
    yield
    wait(100)

@pytest.fixture
def prepared(): wait(1)

@pytest.mark.require_gpu(50, metric="wall")
def test_first(data, prepared): gpu(); wait(2)

@pytest.mark.require_gpu(51, metric="wall")
def test_second(data, prepared): gpu(); wait(2)

@pytest.mark.require_gpu(75, metric="wall", allow="*:host-only")
def test_allowed():
    make_pipeline(FunctionTransformer(lambda X: wait(10) or X), Ridge()).fit(X, y)
    wait(2)

def test_no_call(): wait(5)
"""
CLOCK = """
import pytest_gpuaccel.dispatch.calls.active, pytest_gpuaccel.dispatch.dispatcher
time = [0]
def wait(seconds): time[0] += seconds
def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for module in (pytest_gpuaccel.dispatch.calls.active, pytest_gpuaccel.dispatch.dispatcher):
        patch.setattr(module, "now", lambda: time[0])
"""


def test_the_share_covers_the_whole_setup_and_body_and_every_report_accounts_for_it(
    project, gpuaccel
):
    project.write(CLOCK, "conftest.py")
    project.write(SUITE)
    options = "--gpu-metric=wall", "--gpu-min-pct=99", "--gpu-report=md", "--gpu-report=html"
    result = project.record(*options)
    result.assert_outcomes(passed=3, failed=1)
    assert {name: (test["pct"], test["miss"]) for name, test in result.tests.items()} == {
        "test_first": (50, None),
        "test_second": (50, "below"),
        "test_allowed": (75, None),
        "test_no_call": (None, None),
    }
    assert result.report["totals"]["wall"] == {
        "seconds": 44,
        "gpu_seconds": 18,
        "cpu_seconds": 10,
        "raised_seconds": 0,
        "containers": {"Pipeline": 0},
        "outside_seconds": 16,
    }
    line = (
        "Wall time 44.0 s: GPU calls 18.0 s, CPU calls 10.0 s, Pipeline 0.0 ms, "
        "outside any call 16.0 s"
    )
    files = [(project.path / f"gpuaccel.{kind}").read_text() for kind in ("md", "html")]
    for text in (result.stdout.str(), gpuaccel("report", "report.json")[1], *files):
        assert line in " ".join(text.split())
        assert "of time in counted calls" in " ".join(text.split())


def test_calls_that_overlap_in_workers_count_once(project):
    project.write(
        """
        import joblib, time
        from sklearn.base import BaseEstimator
        class Slow(BaseEstimator):
            def fit(self): time.sleep(0.3)
        def test_a():
            pool = joblib.Parallel(2, backend="multiprocessing")
            pool(joblib.delayed(Slow().fit)() for _ in "1234")
        """
    )
    test = project.record().tests["test_a"]
    in_calls = sum(call["seconds"] for call in test["calls"])
    assert in_calls / 2 - 0.01 <= test["wall"]["call_seconds"] < in_calls


def test_a_report_with_no_wall_time_cannot_be_gated_on_it(gpuaccel, request):
    stored = request.path.parents[1] / "reports" / "stored" / "format-1.json"
    code, printed = gpuaccel("report", str(stored), "--metric=wall", "--fail-under=1")
    assert (code, "holds no wall time" in printed) == (4, True)
    assert "wall" not in gpuaccel("report", str(stored))[1].lower()


def test_a_faked_clock_is_not_read(project):
    pytest.importorskip("freezegun")
    project.write(
        """
        import datetime, freezegun
        def test_a():
            with freezegun.freeze_time("2020-01-01", auto_tick_seconds=15):
                before = datetime.datetime.now()
                gpu()
                assert (datetime.datetime.now() - before).seconds == 15
        """
    )
    result = project.record(fresh=True)
    assert (result.ret, 0 < result.report["totals"]["wall"]["seconds"] < 15) == (0, True)
