"""Import time, equal node ids, reruns and cached steps."""

import pytest

FALLBACK = "Ridge.fit cpu:unsupported-parameter"


def totals(result):
    return result.report["totals"]["gpu_calls"], result.report["totals"]["cpu_calls"]


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_calls_at_import_and_collection_time_count_once_for_the_run(workers, project):
    project.write("cpu()\ndef pytest_generate_tests(metafunc): gpu()", "conftest.py")
    project.write("cpu()", "sub/conftest.py")
    project.write("cpu()\n@pytest.mark.require_gpu\ndef test_a(): gpu()", "sub/test_a.py")
    result = project.record(workers, "--gpu-baseline=base.txt", "--gpu-baseline-update", fresh=True)
    assert (result.ret, totals(result), result.calls) == (
        0,
        (2, 3),
        {"test_a": {"Ridge.fit gpu": 1}},
    )
    files = [entry["file"] for entry in result.report["baseline"]["new"]]
    assert files == ["conftest.py", "sub/conftest.py", "sub/test_a.py"]


@pytest.mark.parametrize(
    "start",
    [
        "import joblib; joblib.Parallel(2)([joblib.delayed(cpu)()])",
        "import subprocess, sys; subprocess.run([sys.executable, 'train.py'])",
    ],
)
def test_work_that_a_conftest_sends_to_another_process_counts(start, project):
    project.write("cpu()", "train.py")
    project.write(
        start.replace("delayed(cpu)", "delayed(lambda: Ridge(positive=True).fit(X, y))"),
        "conftest.py",
    )
    project.write("def test_a(): gpu()")
    assert totals(project.record(fresh=True)) == (1, 1)


def test_a_python_that_cannot_report_is_no_loss_where_it_can_have_loaded_nothing(project):
    project.write(
        """
        import subprocess, sys
        @pytest.mark.require_gpu
        @pytest.mark.parametrize("code", ["pass", "import sys; print(sys.path)", "import runpy"])
        def test_a(code): gpu(); subprocess.run([sys.executable, "-S", "-c", code])
        """
    )
    assert [name for name, test in project.record().tests.items() if test["miss"]] == [
        "test_a[import runpy]"
    ]


def test_a_conftest_can_still_set_variables_before_scikit_learn_and_numpy_load(project):
    project.write(
        "import sys\nassert not {'sklearn', 'numpy'} & set(sys.modules)", "conftest.py", ""
    )
    project.write("def test_a(): gpu()")
    assert totals(project.record(fresh=True)) == (1, 0)


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_tests_with_equal_node_ids_all_count(workers, project):
    project.write("[pytest]", "ci/pytest.ini", prelude="")
    body = """
        @pytest.fixture(scope="module")
        def model(): {0}()
        def test_it(model): {0}()
        """
    project.write(body.format("cpu"), "unit/test_a.py")
    project.write(body.format("gpu"), "integration/test_b.py")
    paths = "unit/test_a.py", "integration/test_b.py"
    result = project.record("-c", "ci/pytest.ini", *paths, workers, "--gpu-fail-under=100")
    assert (result.ret, totals(result), result.report["incomplete"]) == (1, (2, 2), None)
    names = [test["nodeid"] for test in result.report["tests"]]
    assert names == ["../integration/test_b.py::test_it", "../unit/test_a.py::test_it"]
    shard = project.record("-c", "ci/pytest.ini", paths[0])
    assert [test["nodeid"] for test in shard.report["tests"]] == names[1:]


def test_a_file_that_is_given_twice_counts_twice(project):
    project.write("runs = iter([cpu, gpu])\ndef test_it(): next(runs)()")
    assert totals(project.record("--keep-duplicates", "test_a.py", "test_a.py")) == (1, 1)


CACHED = """
import functools
once = functools.cache(cpu)
attempts = iter([False, True])
"""


@pytest.mark.parametrize(
    "test",
    [
        "@pytest.mark.require_gpu\ndef test_a(): gpu(); once()",
        "def test_a(): gpu(); once(); assert next(attempts)",
        "@pytest.fixture\ndef after(): yield; once()\n"
        "def test_a(after): gpu(); assert next(attempts)",
    ],
    ids=["missed", "failed by itself", "in the teardown"],
)
def test_a_fallback_of_an_earlier_attempt_stays(test, project):
    pytest.importorskip("pytest_rerunfailures")
    project.write(CACHED + test)
    result = project.record("--reruns=1", "--gpu-fail-under=100")
    assert (result.ret, totals(result)) == (1, (1, 1))
    (test,) = result.tests.values()
    calls = test["calls"] + test.get("teardown", {"calls": []})["calls"]
    on_cpu = sum(call["seconds"] for call in calls if call["reason"])
    assert result.report["totals"]["wall"]["cpu_seconds"] == pytest.approx(on_cpu)


def test_more_gpu_calls_in_a_rerun_do_not_undo_a_miss(project):
    pytest.importorskip("pytest_rerunfailures")
    test = "@pytest.mark.require_gpu(60)\ndef test_a(): once(); gpu(); next(attempts) and gpu()"
    project.write(CACHED + test)
    project.run("--reruns=1").assert_outcomes(failed=1)


def test_a_healthy_rerun_counts_as_one_attempt(project):
    pytest.importorskip("pytest_rerunfailures")
    project.write(
        CACHED + "@pytest.mark.require_gpu(50)\ndef test_a(): gpu(); cpu(); assert next(attempts)"
    )
    result = project.record("--reruns=1")
    assert (result.ret, totals(result)) == (0, (1, 1))


MEMORY = """
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import SplineTransformer
def test_a():
    inner = Pipeline([("spline", SplineTransformer()), ("scale", StandardScaler())])
    model = Pipeline([("prepare", inner), ("last", Ridge())], memory="cache").fit(X, y)
    assert model["prepare"]["scale"].n_features_in_ == 21
"""


@pytest.mark.parametrize(
    "filled", [[], ["--no-gpu-accel"], ["--gpu-backend=array-api", "--gpu-accel"]]
)
def test_a_cached_step_has_the_verdict_of_the_miss(filled, project):
    project.write(MEMORY)
    if filled:
        project.run(*filled).assert_outcomes(passed=1)
    miss, hit = (project.record("--gpu-min-pct=100").tests["test_a"] for _ in "12")
    assert (miss["gpu_calls"], miss["cpu_calls"], miss["miss"]) == (2, 1, "below")
    assert hit["calls"][:2] == miss["calls"][:2]
    assert (hit["calls"][0]["step"], hit["pct"]) == ("prepare__spline", miss["pct"])


def test_a_users_cached_step_is_never_run_again_and_counts_as_cpu(project):
    project.write(
        """
        from sklearn.pipeline import make_pipeline
        class Noisy(StandardScaler):
            def fit(self, X, y=None):
                open("fits", "a").write("x")
                return super().fit(X)
        def test_a(): make_pipeline(Noisy(), Ridge(), memory="cache").fit(X, y)
        """
    )
    project.run("--no-gpu-accel")
    assert project.record().calls["test_a"] == {
        "Noisy.fit_transform cpu:undecided": 1,
        "Ridge.fit gpu": 1,
    }
    assert (project.path / "fits").read_text() == "x"


def test_damaged_records_beside_a_cached_step_are_made_again(project):
    project.write(MEMORY)
    project.record()
    (stored,) = project.path.glob("cache/**/gpuaccel-*.json")
    stored.write_text("[")
    assert totals(project.record()) == (2, 1)


@pytest.mark.parametrize("comment", ["# but Ridge must stay", "; Ridge isn't allowed"])
def test_a_comment_in_the_ini_file_is_no_value(comment, project):
    project.pytester.makeini(
        f"""
        [pytest]
        gpu_allow = *:host-only  {comment}
            SVC NMF  {comment}
        gpu_metric = fits  {comment}
        """
    )
    project.write("def test_a(): cpu()")
    gate = project.record().report["gate"]
    assert (gate["allow"], gate["metric"]) == (["*:host-only", "SVC", "NMF"], "fits")
