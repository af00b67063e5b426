import json
import subprocess
import sys

import pytest


@pytest.fixture
def project(project):
    project.write("def test_a(): gpu(); cpu()")
    return project


def assert_usage_error(result, *named):
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    (line,) = filter(None, result.errlines)
    assert all(word in line for word in named), line
    assert "passed" not in result.stdout.str()


BAD = [
    *(
        (key, value)
        for key in ("min-pct", "fail-under")
        for value in ("101", "-1", "nan", "inf", "most")
    ),
    ("mode", "fast"),
    ("metric", "lines"),
    ("backend", "other"),
    ("report", "pdf"),
    ("report", "json:"),
    ("allow", "a.b.c"),
    ("only", "Ridge,PCA"),
]


@pytest.mark.parametrize(("key", "value"), BAD)
def test_a_bad_value_is_a_one_line_usage_error_that_names_it(key, value, project):
    assert_usage_error(project.run("--gpu-accel", f"--gpu-{key}={value}"), f"--gpu-{key}", value)
    key = key.replace("-", "_")
    project.pytester.makeini(f"[pytest]\ngpu_accel = true\ngpu_{key} = {value}")
    assert_usage_error(project.run(), key, value)


def test_a_bad_environment_variable_or_flag_key_is_named(project, monkeypatch):
    monkeypatch.setenv("GPUACCEL_MODE", "fast")
    assert_usage_error(project.run(), "GPUACCEL_MODE", "fast")
    monkeypatch.delenv("GPUACCEL_MODE")
    project.pytester.makeini("[pytest]\ngpu_accel = maybe")
    assert_usage_error(project.run(), "gpu_accel", "maybe")


@pytest.mark.parametrize("path", ["test_a.py/report.json", ".", "/proc/report.json"])
def test_an_unwritable_report_path_is_found_before_tests_run(path, project):
    assert_usage_error(project.run(f"--gpu-report=json:{path}"), "--gpu-report: cannot write")


def test_a_report_path_lost_during_the_run_is_an_error(project):
    project.write("def test_a(): gpu(); open('out', 'w').close()")
    result = project.run("--gpu-report=json:out/report.json")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stdout.fnmatch_lines(["ERROR: --gpu-report: cannot write*"])


def test_two_reports_cannot_share_a_file(project):
    assert_usage_error(
        project.run("--gpu-report=json:a", "--gpu-report=term:a"), "another option uses that file"
    )


@pytest.mark.parametrize(
    ("option", "active"),
    [
        ("--gpu-accel", True),
        ("--gpu-min-pct=0", True),
        ("--gpu-fail-under=0", True),
        ("--gpu-report=term", True),
        ("--gpu-report-only", True),
        ("--gpu-mode=predict", False),
        ("-ogpu_min_pct=100", False),
        ("-ogpu_accel=true", True),
    ],
)
def test_what_switches_it_on(option, active, project):
    result = project.run(option)
    result.assert_outcomes(passed=1)
    assert ("GPU coverage" in result.stdout.str()) == active


def test_the_command_line_wins_over_the_environment_and_that_over_the_ini(project, monkeypatch):
    project.pytester.makeini("[pytest]\ngpu_mode = gpu\ngpu_backend = standin\ngpu_min_pct = 90")
    assert project.record().report["mode"] == "predict"
    result = project.record("--gpu-mode=gpu", "--gpu-min-pct=0")
    assert (result.report["mode"], result.ret) == ("gpu", 0)
    monkeypatch.delenv("GPUACCEL_MODE")
    result = project.record()
    assert (result.report["mode"], result.ret) == ("gpu", 1)


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", "tool.pytest"])
def test_every_ini_key_in_toml(table, project, monkeypatch):
    if table == "tool.pytest" and pytest.version_tuple < (9,):
        pytest.skip("native TOML came with pytest 9")
    project.pytester.makepyprojecttoml(
        f"""
        [{table}]
        gpu_accel = true
        gpu_mode = "predict"
        gpu_metric = "fits"
        gpu_min_pct = 80
        gpu_fail_under = 99.5
        gpu_report_only = true
        gpu_allow = ["PCA"]
        gpu_only = ["Ridge"]
        gpu_report = ["json:out/from ini.json"]
        """
    )
    monkeypatch.chdir(project.pytester.mkdir("elsewhere"))
    assert project.run("..", "--gpu-allow=KMeans").ret == 0
    report = json.loads((project.path / "out" / "from ini.json").read_text())
    assert report["gate"] | {"needs_calls": None} == {
        "min_pct": 99.5,
        "metric": "fits",
        "only": ["Ridge"],
        "allow": ["PCA", "KMeans"],
        "needs_calls": None,
    }
    assert (report["tests"][0]["gate"]["min_pct"], report["totals"]["miss"]) == (80, "below")


def test_idle_it_imports_nothing_heavy_and_prints_nothing(project):
    project.write(
        """
        import sys
        def test_a():
            assert not {"numpy", "sklearn", "cupy", "scipy", "joblib", "jinja2"} & set(sys.modules)
            ours = {name for name in sys.modules if name.startswith("pytest_gpuaccel.")}
            assert "pytest_gpuaccel.plugin" in ours and len(ours) <= 5, ours
        """,
        prelude="",
    )
    result = project.run(fresh=True)
    result.assert_outcomes(passed=1)
    assert "GPU" not in result.stdout.str()


def test_our_modules_skip_assertion_rewriting_with_no_finder_of_ours(project):
    # As pytest marks a package that was installed from a wheel.
    project.write("import pytest; pytest.register_assert_rewrite('pytest_gpuaccel')", "mark.py", "")
    project.write(
        """
        import sys
        from importlib.machinery import SourceFileLoader
        def test_a():
            import pytest_gpuaccel.clock
            for name in ("plugin.activation", "settings", "clock"):
                assert type(sys.modules[f"pytest_gpuaccel.{name}"].__loader__) is SourceFileLoader
            assert not any("pytest_gpuaccel." in repr(finder) for finder in sys.meta_path)
        """,
        prelude="",
    )
    project.run("-p", "mark", fresh=True).assert_outcomes(passed=1)


def test_importing_the_package_before_pytest_gives_no_warning(project):
    code = "import pytest, sys, pytest_gpuaccel as g; g.install(); sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, "-Werror", "-pno:asyncio"]
    assert subprocess.run(command, cwd=project.path, check=False).returncode == 0
