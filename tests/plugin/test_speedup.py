"""`--gpu-report=speedup`. A side is made slow by a sleep, whose length is only a lower bound."""

import json
import sys
import time

import joblib
import pytest
import standin

from pytest_gpuaccel.dispatch import cpu_timing

SPEEDUP = "--gpu-report=speedup", "--gpu-mode=gpu", "--gpu-backend=standin"


@pytest.fixture
def cpu_takes(monkeypatch):
    """Gives a way to set what each repeat, which still runs, is said to have taken."""
    real = cpu_timing._time
    return lambda seconds: monkeypatch.setattr(
        cpu_timing, "_time", lambda prepare: real(prepare) and seconds
    )


def speedups(result, test="test_a"):
    return result.tests[test].get("speedups", [])


def words(result):
    return " ".join(result.stdout.str().split())


def test_it_names_the_calls_that_the_gpu_made_slower(project, monkeypatch, cpu_takes, gpuaccel):
    run = standin.StandinBackend.run

    def slow_on_few_rows(self, call):
        time.sleep(1.1 * (len(call.data) == 2))
        return run(self, call)

    monkeypatch.setattr(standin.StandinBackend, "run", slow_on_few_rows)
    cpu_takes(1.0)
    project.write("""
        def test_a():
            model = gpu()
            for n in (2, 10, 30): model.predict(X[:n])
            cpu()
    """)
    result = project.record(*SPEEDUP, "--gpu-report=html", "--gpu-report=md")
    result.assert_outcomes(passed=1)
    fit, fast, slow = speedups(result)
    assert (fit["call"], fit["site"], fit["shape"]) == ("Ridge.fit", "test_a.py:5", [30, 3])
    assert (fast["slower"], fast["n_calls"], fast["cpu_seconds"]) == (False, 2, 2.0)
    assert (slow["slower"], slow["shape"]) == (True, [2, 3])
    assert slow["gpu_seconds"] >= 1.1
    result.stdout.fnmatch_lines(["Ridge.predict at test_a.py:10 * 2 to 30 x 3 * 3 * 3.00 s *x"])
    result.stdout.fnmatch_lines(
        ["GPU calls: * against 4.00 s on the CPU: *x", "Whole run of the tests, *"]
    )
    named = "Ridge.predict at test_a.py:10: 1 of 3 calls on 2 x 3 took"
    assert f"Slower on the GPU: {named}" in words(result)
    for report in ("gpuaccel.html", "gpuaccel.md"):
        assert named in (project.path / report).read_text()
    assert named in gpuaccel("report", "report.json", "--report=speedup")[1]


def test_the_repeat_is_scikit_learns_own_work_and_changes_nothing(project, backend):
    project.write("""
        from sklearn.cluster import KMeans
        from sklearn.linear_model import RidgeCV
        from sklearn.preprocessing import normalize

        def test_a():
            np.random.seed(0)
            KMeans(2, verbose=1).fit(X)
            after = np.random.rand()
            np.random.seed(0)
            KMeans(2).fit(X)
            assert after == np.random.rand()
            scaler, own = StandardScaler(copy=False).fit(X), X.copy()
            np.testing.assert_allclose(scaler.transform(own).std(axis=0), 1)
            normalize(X)

        def test_once():
            RidgeCV(cv=iter([(np.arange(20), np.arange(20, 30))])).fit(X, y)
    """)
    result = project.record(*SPEEDUP, "--gpu-verify", f"--gpu-backend={backend}")
    result.assert_outcomes(passed=2)
    timed = {(each["call"], each["site"]) for each in speedups(result)}
    calls = result.tests["test_a"]["calls"]
    assert timed == {(f"{each['estimator']}.{each['method']}", each["site"]) for each in calls}
    assert len(timed) == result.tests["test_a"]["checks_by_outcome"]["same"] == 5
    assert all(each["cpu_seconds"] > 0 for each in speedups(result))
    assert not speedups(result, "test_once")
    assert "taken to gain nothing: RidgeCV.fit at test_a.py:" in words(result)


def test_the_repeats_are_no_part_of_any_time(project, monkeypatch):
    real = cpu_timing._time
    monkeypatch.setattr(cpu_timing, "_time", lambda p: real(lambda: lambda: time.sleep(1.5)))
    project.write("def test_a(): gpu()")
    result = project.record(*SPEEDUP)
    (timed,) = speedups(result)
    assert timed["gpu_seconds"] <= result.report["totals"]["wall"]["seconds"] < 1.5
    assert timed["cpu_seconds"] >= 1.5


@pytest.mark.parametrize(("n_jobs", "side_by_side"), [(None, 1), (2, 2), (-1, 3)])
def test_the_cpu_is_credited_with_the_workers_of_n_jobs(
    n_jobs, side_by_side, project, monkeypatch, cpu_takes
):
    monkeypatch.setattr(standin.NumpyDevice, "n_gpus", 1)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    cpu_takes(60.0)
    project.write(f"""
        import warnings
        from sklearn.model_selection import GridSearchCV
        def test_a():
            warnings.resetwarnings()  # an error filter keeps the workers of older releases
            GridSearchCV(Ridge(), dict(alpha=[1]), cv=3, n_jobs={n_jobs}).fit(X, y)
    """)
    result = project.record(*SPEEDUP)
    fit, score = speedups(result)
    assert (fit["n_calls"], fit["cpu_seconds"]) == (4, 180 / side_by_side + 60)  # with the refit
    assert (score["n_calls"], score["cpu_seconds"]) == (3, 180 / side_by_side)
    assert ("n_jobs would run 6 calls side by side" in words(result)) == (side_by_side > 1)


def test_calls_in_workers_are_timed_and_leave_the_whole_run_unknown(project):
    project.write("""
        import subprocess, sys, threading
        from sklearn.model_selection import cross_val_score
        def test_a():
            cross_val_score(Ridge(), X, y, cv=2, n_jobs=2)
            subprocess.run([sys.executable, "-c", "import test_a; test_a.gpu()"], check=True)
            thread = threading.Thread(target=gpu); thread.start(); thread.join()
            gpu()
    """)
    result = project.record(*SPEEDUP)
    assert sum(each["n_calls"] for each in speedups(result)) == 7
    assert "Whole run: unknown, since it waited for the repeats of 6 calls" in words(result)


def test_a_script_gets_it_from_the_command(project, gpuaccel, cpu_takes):
    cpu_takes(100.0)
    project.write("gpu()", "train.py")
    options = "--mode=gpu", "--backend=standin", "--report=speedup:gain.txt", "--report=json"
    assert gpuaccel("run", *options, "train.py")[0] == 0
    report = json.loads((project.path / "gpuaccel.json").read_text())
    (timed,) = report["tests"][0]["speedups"]
    shared = report["import_seconds"] + report["totals"]["wall"]["seconds"]
    without_gpu = shared + 100 - timed["gpu_seconds"]
    *_, whole_run = (project.path / "gain.txt").read_text().splitlines()
    assert whole_run.startswith("Whole run, with")
    assert f"against {without_gpu:.1f} s on the CPU" in whole_run


def test_a_scripts_whole_run_holds_the_imports_and_our_own_set_up(project):
    project.write("gpu()", "train.py")
    slow = "import sklearn_slowly; from pytest_gpuaccel.cli import main; main(ARGUMENTS)"
    project.write(SLOW_IMPORTS, "sklearn_slowly.py", prelude="")
    arguments = ["run", "--mode=gpu", "--backend=standin", "--report=json", "train.py"]
    project.pytester.run(sys.executable, "-c", slow.replace("ARGUMENTS", str(arguments)))
    report = json.loads((project.path / "gpuaccel.json").read_text())
    assert min(report["import_seconds"], report["startup_seconds"]) >= 0.5


SLOW_IMPORTS = """
import sys, time
class Finder:
    def find_spec(name, *_):
        time.sleep(0.5 * (name in ("sklearn", "pytest_gpuaccel.engine")))
sys.meta_path.insert(0, Finder)
"""


def test_without_a_gpu_it_is_a_usage_error(project, gpuaccel):
    project.write("def test_a(): gpu()")
    result = project.run("--gpu-report=speedup")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--gpu-report=speedup needs a GPU to compare with*"])
    code, output = gpuaccel("run", "--report=speedup", "test_a.py")
    assert (code, "--report=speedup needs a GPU" in output) == (4, True)
    project.record()
    code, output = gpuaccel("report", "report.json", "--report=speedup")
    assert (code, "holds no CPU times" in output) == (4, True)
