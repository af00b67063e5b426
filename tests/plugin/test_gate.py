"""Verdicts on tests and on the run."""

from xml.etree import ElementTree

import pytest

MISS = "@pytest.mark.require_gpu(min_pct=80)\ndef test_a(): cpu()\n"


def test_a_miss_names_its_share_threshold_reason_line_and_hint(project):
    project.write(MISS)
    result = project.run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "*_ test_a _*",
            "GPU coverage (predicted): 0% of calls (0 of 1) on the GPU, needs 80%",
            "  Ridge: positive=True is not supported on the GPU [[]unsupported-parameter[]]",
            "    1 call (fit), * at test_a.py:6",
            "    hint: use positive=False*",
        ],
        consecutive=True,
    )


@pytest.mark.parametrize(
    ("marker", "body", "passes"),
    [
        ("", "gpu()", True),
        ("", "gpu(); cpu()", False),
        ("50", "gpu(); cpu()", True),
        ("66.67", "gpu(); gpu(); cpu()", False),
        ("66.66", "gpu(); gpu(); cpu()", True),
        ("0", "cpu()", True),
        ("0", "pass", False),
        ("", "from sklearn.metrics import f1_score; f1_score([0, 1], [0, 1])", False),
        ("", "gpu(); pytest.raises(ValueError, Ridge(positive=True).fit, X, [])", True),
        ("metric='fits'", "FITTED.predict(X)", False),
        ("50, metric='time'", "[gpu() for _ in range(3)]; Slow().fit()", False),
        ("allow='Ridge.fit:unsupported-*'", "gpu(); cpu()", True),
        ("allow=['*:host-only']", "gpu(); cpu()", False),
        ("allow=['Ridge']", "cpu()", True),
        ("only='Standard*'", "cpu(); StandardScaler().fit(X)", True),
        ("only='KMeans'", "gpu()", False),
    ],
)
def test_the_markers_verdict(marker, body, passes, project):
    project.write(
        f"""
        import time, sklearn.base
        FITTED = gpu()
        class Slow(sklearn.base.BaseEstimator):
            def fit(self): time.sleep(1)

        @pytest.mark.require_gpu({marker})
        def test_a(): {body}
        """
    )
    result = project.run()
    result.assert_outcomes(passed=passes, failed=not passes)
    assert ("GPU coverage (predicted): " in result.stdout.str()) != passes


def test_many_predictions_cannot_hide_a_cpu_fit(project):
    project.write(
        """
        def test_a():
            model = Ridge().fit(X.astype(np.float16), y)
            for _ in range(99): model.predict(X)
        """
    )
    result = project.run("--gpu-min-pct=99")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*99% of calls (99 of 100), 0% of fits (0 of 1)*"])
    project.run("--gpu-min-pct=99", "--gpu-metric=fits").assert_outcomes(failed=1)


def test_min_pct_gates_unmarked_tests_that_call_an_estimator(project):
    project.write(
        """
        def test_gpu(): gpu()
        def test_cpu(): cpu()
        def test_nothing(): pass
        @pytest.mark.require_gpu(0)
        def test_marked(): cpu()
        @pytest.mark.no_gpu_accel
        def test_exempt(): cpu()
        """
    )
    result = project.record("--gpu-min-pct=50")
    result.assert_outcomes(passed=4, failed=1)
    assert [name for name, test in result.tests.items() if test["miss"]] == ["test_cpu"]
    assert result.calls["test_exempt"] == {}


@pytest.mark.parametrize(
    ("body", "args", "code"),
    [
        ("gpu(); cpu()", ["--gpu-fail-under=50"], 0),
        ("gpu(); cpu()", ["--gpu-fail-under=50.001"], 1),
        ("pass", ["--gpu-fail-under=0"], 1),
        ("cpu()", ["--gpu-fail-under=50", "--gpu-report-only"], 0),
        ("cpu()", ["--gpu-fail-under=50", "--no-gpu-accel"], 0),
        ("cpu()", ["--gpu-fail-under=50", "--collect-only"], 0),
        ("cpu()", ["--gpu-fail-under=50", "--setup-only"], 0),
        ("cpu()", ["--gpu-fail-under=50", "--setup-plan"], 0),
        ("cpu()", ["--gpu-fail-under=50", "-k", "nothing"], 5),
        ("cpu()", ["--gpu-fail-under=50", "-p", "no:terminal"], 1),
        ("cpu(); raise KeyboardInterrupt", ["--gpu-fail-under=50"], 2),
        ("gpu(); cpu()", ["--gpu-fail-under=100", "--gpu-allow=*:unsupported-parameter"], 0),
        ("gpu()", ["--gpu-fail-under=1", "--gpu-only=Typo"], 1),
        ("gpu()", ["--gpu-min-pct=1", "--gpu-only=Typo"], 1),
    ],
)
def test_the_exit_code(body, args, code, project):
    project.write(f"def test_a(): {body}")
    assert project.pytester.inline_run(*args, no_reraise_ctrlc=True).ret == code


def test_report_only_lists_the_miss(project):
    project.write(MISS)
    result = project.run("--gpu-report-only")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(
        ["1 test under threshold (report only)", "  test_a.py::test_a: 0%*"]
    )


def test_no_gpu_accel_says_how_many_markers_it_disabled(project):
    project.write(MISS + MISS.replace("test_a", "test_b"))
    for workers in ("-n0", "-n2"):
        result = project.run("--no-gpu-accel", "--gpu-accel", workers)
        result.assert_outcomes(passed=2)
        result.stdout.fnmatch_lines(["--no-gpu-accel disabled 2 require_gpu markers"])


def test_a_miss_is_an_ordinary_failure(project):
    project.write(
        MISS + "def test_b(): pass\n@pytest.mark.xfail(strict=True)\n" + MISS.replace("_a", "_c")
    )
    project.run("-x").assert_outcomes(failed=1)
    project.run("--junitxml=junit.xml").assert_outcomes(failed=1, passed=1, xfailed=1)
    project.run("--lf").assert_outcomes(failed=1)
    assert project.run("-k", "test_c").ret == 0
    (failure,) = ElementTree.parse(project.path / "junit.xml").iter("failure")
    assert "positive=True" in failure.text


def test_a_test_that_fails_or_skips_by_itself_is_not_judged(project):
    project.write(
        """
        import unittest
        pytestmark = pytest.mark.require_gpu
        def test_fails(): cpu(); assert 1 == 2
        def test_skips(): pytest.skip()
        class TestOld(unittest.TestCase):
            def test_fails_too(self): cpu(); self.fail("its own")
            def test_skips_too(self): self.skipTest("no")
            def test_misses(self): cpu()
        """
    )
    result = project.record()
    result.assert_outcomes(failed=3, skipped=2)
    assert [name for name, test in result.tests.items() if test["miss"]] == ["test_misses"]


def test_a_profile_or_uninstall_in_a_test_hides_nothing_from_the_gate(project):
    project.write(
        """
        import pytest_gpuaccel
        @pytest.mark.require_gpu
        def test_a():
            pytest_gpuaccel.uninstall()
            with pytest_gpuaccel.profile() as result: cpu()
            assert result.cpu_calls == 1
        """
    )
    project.run().stdout.fnmatch_lines(["GPU coverage (predicted): 0% of calls (0 of 1)*"])


def test_gpu_mode_and_predict_mode_give_the_same_records(project, backend):
    project.write("def test_a(): gpu().score(X, y); cpu().predict(X)")
    measured, predicted = (
        project.record(f"--gpu-mode={mode}", f"--gpu-backend={backend}")
        for mode in ("gpu", "predict")
    )
    assert measured.calls == predicted.calls
    assert (measured.report["mode"], measured.report["totals"]["pct"]) == ("gpu", 50)
    assert "predicted" not in measured.stdout.str().lower()
