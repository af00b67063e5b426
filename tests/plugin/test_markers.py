import pytest

SEES_DISPATCH = """
from unittest import mock
from pytest_gpuaccel.backends.registry import find_backend
def dispatched():
    device = find_backend("standin")._started_device()
    with mock.patch.object(device, "launch", wraps=device.launch) as kernel:
        gpu()
    return kernel.called
"""


def test_the_closest_marker_wins(project):
    project.write(
        """
        pytestmark = pytest.mark.require_gpu(10)
        def test_module(): gpu()

        @pytest.mark.require_gpu(20)
        @pytest.mark.parametrize("n", [
            0,
            pytest.param(1, marks=pytest.mark.require_gpu(30)),
            pytest.param(2, marks=pytest.mark.no_gpu_accel),
        ])
        def test_function(n): gpu()

        @pytest.mark.require_gpu(40)
        class Base: pass
        class TestInherits(Base):
            def test_base(self): gpu()
        @pytest.mark.require_gpu(50)
        class TestOverrides(Base):
            def test_subclass(self): gpu()
        @pytest.mark.no_gpu_accel
        class TestExempt(Base):
            def test_exempt(self): gpu()
            @pytest.mark.require_gpu(60)
            def test_method(self): gpu()
        """
    )
    assert {name: test["gate"]["min_pct"] for name, test in project.record().tests.items()} == {
        "test_module": 10,
        "test_function[0]": 20,
        "test_function[1]": 30,
        "test_function[2]": None,
        "test_base": 40,
        "test_subclass": 50,
        "test_exempt": None,
        "test_method": 60,
    }


@pytest.mark.parametrize(
    ("marks", "named"),
    [
        ("require_gpu(101)", "min_pct: expected a number from 0 to 100, got 101"),
        ("require_gpu(min_pct=-1)", "got -1"),
        ("require_gpu(float('nan'))", "got nan"),
        ("require_gpu('80')", "got '80'"),
        ("require_gpu(True)", "got True"),
        ("require_gpu(None)", "got None"),
        ("require_gpu(minpct=80)", "'minpct'"),
        ("require_gpu(80, 'fits')", "it takes min_pct, metric, only, allow"),
        (
            "require_gpu(metric='lines')",
            "metric: expected one of calls, fits, time, wall, got 'lines'",
        ),
        ("require_gpu(allow=[Ridge])", "allow: expected a pattern"),
        ("no_gpu_accel(reason='slow')", "'reason'"),
        ("require_gpu\n@pytest.mark.no_gpu_accel", "contradict each other"),
    ],
)
def test_a_bad_marker_is_a_one_line_usage_error_before_any_test(marks, named, project):
    project.write(f"def test_first(): pass\n@pytest.mark.{marks}\ndef test_a(): gpu()")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    (line,) = filter(None, result.errlines)
    assert line.startswith("ERROR: test_a.py::test_a: ")
    assert named in line
    result.assert_outcomes()


def test_a_bad_marker_is_a_usage_error_under_xdist_too(project):
    project.write("def test_first(): pass\n@pytest.mark.require_gpu(101)\ndef test_a(): gpu()")
    result = project.run("-n2")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: test_a.py::test_a: require_gpu: min_pct*"])
    result.assert_outcomes()


def test_a_marker_alone_dispatches_its_own_test_only(project):
    project.write(
        SEES_DISPATCH
        + "def test_before(): assert not dispatched()\n"
        + "@pytest.mark.require_gpu\ndef test_marked(): assert dispatched()\n"
        + "def test_after(): assert not dispatched()\n"
    )
    result = project.run("--gpu-mode=gpu", "--gpu-backend=standin")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["Total on GPU: 100% of calls (1 of 1)*"])


@pytest.mark.parametrize("args", [[], ["--gpu-accel"]])
def test_no_gpu_accel_runs_sklearn_even_after_install(args, project):
    project.write(
        SEES_DISPATCH
        + "import pytest_gpuaccel; pytest_gpuaccel.install(mode='gpu', backend='standin')\n"
        + "@pytest.fixture\ndef in_fixture(): return dispatched()\n"
        + "@pytest.mark.no_gpu_accel\n"
        + "def test_exempt(in_fixture): assert not in_fixture and not dispatched()\n"
        + "def test_other(in_fixture): assert in_fixture and dispatched()\n"
    )
    project.run("--gpu-mode=gpu", "--gpu-backend=standin", *args).assert_outcomes(passed=2)


def test_a_marker_added_during_collection_is_obeyed(project):
    project.write(
        """
        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(items):
            items[0].add_marker("require_gpu")
        """,
        "conftest.py",
    )
    project.write("def test_a(): cpu()")
    project.run().assert_outcomes(failed=1)


def test_a_marker_added_at_run_time_is_never_silently_ignored(project):
    project.write("def test_a(request): request.applymarker(pytest.mark.require_gpu); cpu()")
    project.run().stdout.fnmatch_lines(["require_gpu was added after this test began*"])
    project.run("--gpu-accel").stdout.fnmatch_lines(
        ["*0% of calls (0 of 1) on the GPU, needs 100%"]
    )
