"""A bug of ours costs the user no result, and cannot be hidden."""

import pytest

from pytest_gpuaccel.backends import array_api
from pytest_gpuaccel.backends.boosters.library import BoosterLibrary
from pytest_gpuaccel.dispatch import logs
from pytest_gpuaccel.engine import job, planner

SUITE = """
@pytest.mark.no_gpu_accel
def test_expected(): gpu.expected = gpu().coef_
def test_a(): assert (gpu().coef_ == gpu.expected).all()
"""
ERROR = "NameError: name 'mistyped' is not defined"
UPDATE = "--gpu-baseline=base.txt", "--gpu-baseline-update"


def buggy(*args, **kwargs):
    return mistyped  # noqa: F821


@pytest.fixture(
    params=[
        (job.Job, "load", "gpu", "standin"),
        (planner, "_check_input", "gpu", "standin"),
        (planner, "_check_input", "predict", "cupy"),
        (array_api, "_lack_of_support", "predict", "array-api"),
        (array_api, "_lack_of_support", "gpu", "standin-array-api"),
    ],
    ids=["engine", "planner", "prediction", "another planner", "a watch"],
)
def broken(request, monkeypatch, project):
    """The options of a run that meets the bug."""
    owner, name, mode, backend = request.param
    monkeypatch.setattr(owner, name, buggy)
    monkeypatch.setattr(logs, "_internal_errors", set())
    project.write(SUITE)
    return f"--gpu-mode={mode}", f"--gpu-backend={backend}"


def test_the_call_gives_scikit_learns_result_and_reports_keep_the_traceback(
    broken, project, gpuaccel
):
    result = project.record(*broken, "--gpu-report=term-full", "--gpu-report=html:report.html")
    result.assert_outcomes(passed=2)
    assert result.calls["test_a"] == {"Ridge.fit cpu:internal-error": 1}
    traceback = result.tests["test_a"]["calls"][0]["reason"]["traceback"]
    assert "in buggy" in traceback
    assert traceback.endswith(ERROR)
    assert "in buggy" in result.stdout.str()
    assert "in buggy" in (project.path / "report.html").read_text()
    brief = project.run(*broken, "--gpu-accel").stdout.str()
    assert ("[internal-error]" in brief, "in buggy" in brief) == (True, False)
    assert "in buggy" in gpuaccel("report", "report.json", "--report=term-full")[1]


def test_a_baseline_neither_gains_one_nor_loses_a_line_to_one(broken, project):
    lines = ["gpuaccel-baseline 1", "test_a.py  Ridge.fit:out-of-place"]
    (project.path / "base.txt").write_text("\n".join(lines))
    result = project.run(*broken, *UPDATE)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["FAILED: 1 internal error, which no baseline accepts*"])
    assert (project.path / "base.txt").read_text().splitlines() == lines


def test_an_allowed_one_passes_and_still_costs_the_baseline_no_line(broken, project):
    text = "gpuaccel-baseline 1\ntest_a.py  Ridge.fit:out-of-place\n"
    (project.path / "base.txt").write_text(text)
    assert project.run(*broken, *UPDATE, "--gpu-allow=*:internal-error").ret == 0
    assert (project.path / "base.txt").read_text() == text


def test_a_baseline_line_that_somebody_typed_does_not_accept_one(broken, project):
    (project.path / "base.txt").write_text(
        "gpuaccel-baseline 1\ntest_a.py Ridge.fit:internal-error"
    )
    assert project.run(*broken, UPDATE[0]).ret == pytest.ExitCode.TESTS_FAILED


def test_combined_reports_of_an_update_still_fail(broken, project, gpuaccel):
    project.record(*broken, *UPDATE)
    (project.path / "report.json").rename(project.path / "first.json")
    project.write("def test_b(): pass")
    project.record(*broken, *UPDATE)
    assert gpuaccel("combine", "first.json", "report.json", "-o", "both.json")[0] == 0
    code, text = gpuaccel("report", "both.json", "--check")
    assert (code, "no baseline accepts" in text) == (1, True)


def test_it_is_logged_once(broken, project, caplog):
    project.write("def test_a(caplog): gpu(), gpu(); assert caplog.text.count('mistyped') == 1")
    project.run(*broken, "--gpu-accel").assert_outcomes(passed=1)


def test_a_bug_in_placing_a_boosters_call_is_one_too(project, monkeypatch):
    pytest.importorskip("lightgbm")
    monkeypatch.setattr(BoosterLibrary, "plan", buggy)
    project.write("import lightgbm\ndef test_a(): lightgbm.LGBMRegressor(n_estimators=1).fit(X, y)")
    assert project.record().calls["test_a"] == {"LGBMRegressor.fit cpu:internal-error": 1}


def test_bad_input_is_no_internal_error(project):
    project.write("def test_a():\n with pytest.raises(ValueError): Ridge().fit(X, y[1:])")
    result = project.record("--gpu-mode=gpu", "--gpu-backend=standin")
    assert (result.ret, "internal-error" in str(result.report)) == (0, False)
