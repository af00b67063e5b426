import pytest

BASELINE = "--gpu-baseline=base.txt"
UPDATE = (BASELINE, "--gpu-baseline-update")
SUITE = "def test_a(): gpu(); cpu()\ndef test_b(): Ridge().fit(X.astype('f2'), y)\n"
POSITIVE = "test_a.py  Ridge.fit:unsupported-parameter  positive=True"
HALF = "test_a.py  Ridge.fit:unsupported-input  float16"


def listed(project):
    return (project.path / "base.txt").read_text().splitlines()[2:]


@pytest.fixture
def adopted(project):
    project.write(SUITE)
    assert project.run(*UPDATE).ret == 0
    assert listed(project) == [HALF, POSITIVE]
    return project


@pytest.mark.parametrize("mode", ["predict", "gpu"])
def test_only_a_new_fallback_fails_in_either_mode(mode, adopted):
    args = BASELINE, f"--gpu-mode={mode}", "--gpu-backend=standin"
    assert adopted.run(*args).ret == 0
    adopted.write(SUITE + "def test_c(): cpu().predict(X)")
    result = adopted.run(*args)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["FAILED: 1 new fallback not in base.txt*", "  test_a.py *predict*positive=True"]
    )
    assert adopted.run(*args, "--gpu-report-only").ret == 0
    assert adopted.run(*args, "--gpu-allow=Ridge.predict").ret == 0
    assert listed(adopted) == [HALF, POSITIVE]


def test_a_known_fallback_in_another_file_is_new(adopted):
    adopted.write("def test_c(): cpu()", "test_b.py")
    assert adopted.run(BASELINE).ret == 1


def test_a_fallback_in_a_shared_fixtures_teardown_is_new_but_one_that_a_marker_allows_is_not(
    adopted,
):
    new = "cpu().predict(X)"
    adopted.write(SUITE + f"@pytest.mark.require_gpu(allow='Ridge')\ndef test_c(): {new}")
    assert adopted.run(BASELINE).ret == 0
    adopted.write(SUITE + f"@pytest.fixture(scope='session', autouse=True)\ndef f(): yield; {new}")
    assert adopted.run(BASELINE).ret == 1


def test_renaming_a_test_or_its_file_and_moving_lines_disturb_nothing(adopted):
    adopted.write("\n\n\n" + SUITE.replace("test_a", "test_z"))
    assert adopted.run(BASELINE).ret == 0
    adopted.run(*UPDATE)
    assert listed(adopted) == [HALF, POSITIVE]
    (adopted.path / "test_a.py").rename(adopted.path / "test_z.py")
    assert adopted.run(BASELINE).ret == 0
    adopted.run(*UPDATE)
    assert listed(adopted) == [line.replace("test_a", "test_z") for line in (HALF, POSITIVE)]


@pytest.mark.parametrize(
    "args", [[], ["."], ["test_a.py"], ["-n2"], ["--gpu-min-pct=100"]], ids=str
)
def test_a_fixed_fallback_is_listed_and_a_whole_run_removes_it(args, adopted):
    adopted.write("def test_a(): cpu()\n@pytest.mark.xfail\ndef test_known(): assert False")
    result = adopted.run(BASELINE)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["1 baseline line fixed*", "  test_a.py *float16"])
    adopted.run(*UPDATE, *args)
    assert listed(adopted) == [POSITIVE]


SHARD = (
    "def pytest_collection_modifyitems(items): items[:] = [i for i in items if i.name != 'test_b']"
)


@pytest.mark.parametrize(
    ("args", "first_test", "conftest"),
    [
        (["-k", "not test_b"], "pass", ""),
        (["--deselect=test_a.py::test_b"], "pass", ""),
        (["test_a.py::test_first"], "pass", ""),
        (["test_other.py"], "pass", ""),
        (["--ignore=test_a.py"], "pass", ""),
        (["-x"], "assert False", ""),
        (["-x", "--gpu-min-pct=100"], "cpu()", ""),
        ([], "pytest.exit('enough', 0)", ""),
        ([], "raise KeyboardInterrupt", ""),
        (["-n1", "--max-worker-restart=0"], "__import__('os')._exit(1)", ""),
        ([], "globals().update(Ridge=None)", ""),
        ([], "globals().update(Ridge=lambda **_: pytest.skip())", ""),
        ([], "syntax error", ""),
        (["--continue-on-collection-errors"], "syntax error", ""),
        (["--setup-only"], "pass", ""),
        ([], "pass", "collect_ignore = ['test_a.py']"),
        ([], "pass", SHARD),
        (["-n2"], "pass", SHARD),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_update_from_a_partial_run_loses_no_entry(args, first_test, conftest, adopted):
    adopted.write(f"def test_first(): {first_test}\n{SUITE}")
    adopted.write("def test_other(): pass", "test_other.py")
    adopted.write(conftest, "conftest.py")
    adopted.pytester.inline_run(*UPDATE, *args, no_reraise_ctrlc=True)
    assert listed(adopted) == [HALF, POSITIVE]


def test_thresholds_and_lost_records_fail_as_well(adopted):
    assert adopted.run(BASELINE, "--gpu-fail-under=50").ret == 1
    adopted.write(
        "import subprocess, sys\ndef test_a(): subprocess.run([sys.executable, '-S', 'a.py'])"
    )
    assert adopted.run(BASELINE).ret == 1


def test_the_ini_path_starts_at_the_rootdir(adopted, monkeypatch):
    adopted.pytester.makeini("[pytest]\ngpu_baseline = base.txt")
    adopted.write("def test_a(): cpu()")
    monkeypatch.chdir(adopted.pytester.mkdir("elsewhere"))
    assert adopted.run("..", "--gpu-baseline-update").ret == 0
    assert listed(adopted) == [POSITIVE]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--gpu-baseline=missing.txt"], "does not exist: create it with --gpu-baseline-update"),
        (["--gpu-baseline-update"], "name the file with --gpu-baseline"),
        (["--gpu-baseline="], "expected a path"),
        (["--gpu-baseline=test_a.py", "--gpu-baseline-update"], "line 1: not a baseline"),
        ([BASELINE, "--gpu-report=json:base.txt"], "another option uses that file"),
    ],
)
def test_a_bad_baseline_is_a_usage_error_that_overwrites_nothing(args, message, adopted):
    before = {path: path.read_bytes() for path in adopted.path.glob("*.*") if path.is_file()}
    result = adopted.run(*args)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert {path: path.read_bytes() for path in before} == before


def test_unused_patterns_are_named(project):
    project.write("@pytest.mark.require_gpu(allow=['Ridge', 'InMarker'])\ndef test_a(): cpu()")
    result = project.run("--gpu-accel", "--gpu-allow=OnLine", "--gpu-only=Ridge", "--gpu-only=PCA")
    expected = [
        "Unused allow patterns:",
        "  OnLine",
        "  InMarker",
        "Unused only patterns:",
        "  PCA",
    ]
    result.stdout.fnmatch_lines(expected, consecutive=True)
