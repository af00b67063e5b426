import json
import subprocess
import sys

import pytest

SUITE = """
@pytest.fixture(scope="session")
def shared(): yield gpu()
def test_a(shared): gpu()
def test_b(shared): cpu()
"""


@pytest.fixture
def stored(project):
    project.write(SUITE)
    project.run("--gpu-report=json")
    return project


@pytest.mark.parametrize("kind", ["term", "term-full", "json", "md", "html"])
def test_a_report_rendered_again_is_the_one_that_pytest_wrote(kind, project, gpuaccel):
    project.write(SUITE)
    project.run("--gpu-min-pct=80", "--gpu-report=json", f"--gpu-report={kind}:first")
    code, output = gpuaccel("report", f"--report={kind}:again")
    assert (project.path / "again").read_text() == (project.path / "first").read_text()
    assert code == 0
    assert "GPU coverage (predicted)" in output


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 0),
        (["--check"], 0),
        (["--fail-under=66"], 0),
        (["--fail-under=67"], 1),
        (["--gpu-fail-under=67"], 1),
        (["--min-pct=50"], 0),
        (["--min-pct=51"], 1),
        (["--min-pct=100", "--fail-under=100", "--allow=*:unsupported-parameter"], 0),
        (["--fail-under=0", "--only=PCA"], 1),
        (["--baseline=empty.txt"], 1),
        (["--baseline=base.txt"], 0),
    ],
    ids=str,
)
def test_report_gates(arguments, code, stored, gpuaccel):
    (stored.path / "empty.txt").touch()
    stored.run("--gpu-baseline=base.txt", "--gpu-baseline-update")
    assert gpuaccel("report", "gpuaccel.json", *arguments)[0] == code


def test_check_applies_the_stored_gates(project, gpuaccel):
    project.write("@pytest.mark.require_gpu\ndef test_a(): cpu()")
    assert project.run("--gpu-report=json", "--gpu-report-only").ret == 0
    assert (gpuaccel("report")[0], gpuaccel("report", "--check")[0]) == (0, 1)


@pytest.mark.parametrize(
    ("body", "option", "why"),
    [
        ("pytest.exit('enough', 0)", "--gpu-accel", "stopped early"),
        ("syntax error", "--gpu-accel", "could not be collected"),
        ("cpu()", "-q", "only marked tests"),
    ],
)
def test_a_report_that_lacks_some_tests_passes_no_gate(body, option, why, stored, gpuaccel):
    stored.write(f"@pytest.mark.require_gpu\ndef test_a(): gpu()\ndef test_b(): {body}")
    stored.run(option, "-ogpu_report=json:part.json")
    assert gpuaccel("combine", "gpuaccel.json", "part.json")[0] == 0
    code, output = gpuaccel("report", "--fail-under=0")
    assert (code, why in output) == (4, True)
    assert gpuaccel("diff", "part.json", "part.json", "--check")[0] == 1


def test_a_crashed_workers_report_passes_no_gate(project, gpuaccel):
    project.write("def test_a(): gpu()\ndef test_b(): __import__('os')._exit(1)")
    project.run("--gpu-report=json", "-n1")
    assert 0 not in (gpuaccel("report", "--check")[0], gpuaccel("report", "--min-pct=0")[0])


def test_a_report_on_standard_output_is_not_overwritten(stored):
    with (stored.path / "log").open("w") as log:
        command = [sys.executable, "-m", "pytest_gpuaccel", "report", "--report=md:/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    text = (stored.path / "log").read_text()
    assert text.index("Predicted on GPU") < text.index("## GPU coverage") < text.index("Wrote")


def test_combined_shards_have_the_whole_runs_totals(stored, gpuaccel):
    for name in "ab":
        stored.run(f"--gpu-report=json:{name}.json", f"test_a.py::test_{name}")
    code, output = gpuaccel("combine", "a.json", "b.json", "a.json", "-o", "all.json")
    assert (code, output.splitlines()[0]) == (0, "Wrote all.json: 2 tests (predicted)")
    assert "1 repeat" in output
    totals = json.loads((stored.path / "all.json").read_text())["totals"]
    assert (totals["gpu_calls"], totals["cpu_calls"]) == (2, 1)
    assert gpuaccel("diff", "gpuaccel.json", "all.json", "--check")[0] == 0


def test_a_prediction_can_be_compared_with_a_measurement_but_not_combined(
    project, gpuaccel, backend
):
    project.write(SUITE)
    for mode in ("predict", "gpu"):
        project.run(
            f"--gpu-report=json:{mode}.json", f"--gpu-mode={mode}", f"--gpu-backend={backend}"
        )
    code, output = gpuaccel("diff", "predict.json", "gpu.json", "--check")
    assert code == 0
    assert all(
        words in output for words in ("predicted", "measured on", "Nothing moved in the 2 tests")
    )
    code, output = gpuaccel("combine", "predict.json", "gpu.json", "-o", "all.json")
    assert (code, (project.path / "all.json").exists()) == (4, False)
    assert "predicted and measured results cannot be combined" in output


def test_diff_shows_what_moved_and_not_moved_lines(stored, gpuaccel):
    swapped = SUITE.replace("a(shared): gpu", "a(shared): cpu").replace(
        "b(shared): cpu", "b(shared): gpu"
    )
    stored.write(f"{swapped}def test_new(): cpu()")
    stored.run("--gpu-report=json:new.json")
    code, output = gpuaccel("diff", "gpuaccel.json", "new.json")
    assert (code, gpuaccel("diff", "gpuaccel.json", "new.json", "--check")[0]) == (0, 1)
    pytest.LineMatcher(output.splitlines()).fnmatch_lines(
        [
            "Moved to the CPU",
            "  test_a.py::test_a: Ridge.fit: GPU 2 -> 1, CPU 0 -> 1",
            "    now: positive=True*",
            "Moved to the GPU",
            "  test_a.py::test_b: Ridge.fit: GPU 1 -> 2, CPU 1 -> 0",
            "1 test only in the new run",
            "2 changes in the 2 tests of both runs",
        ]
    )
    stored.write(SUITE, prelude="\n\n" + (stored.path / "test_a.py").read_text().partition("@")[0])
    stored.run("--gpu-report=json:new.json")
    assert gpuaccel("diff", "gpuaccel.json", "new.json", "--check")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: COMMAND"),
        (["report", "missing.json"], "'missing.json': No such file"),
        (["report", "."], "Is a directory"),
        (["report", "test_a.py"], "not valid JSON"),
        (["report", "--fail-under=nan"], "--fail-under: expected a number"),
        (["report", "--report=pdf"], "--report: expected one of"),
        (["report", "--report=html:gpuaccel.json"], "another option uses that file"),
        (["combine", "gpuaccel.json", "-o", "test_a.py/x"], "cannot write"),
        (["diff", "gpuaccel.json"], "required: new"),
    ],
    ids=str,
)
def test_bad_input_is_one_line_and_exit_4(arguments, message, stored, gpuaccel):
    code, output = gpuaccel(*arguments)
    assert (code, output.count("\n")) == (4, 1)
    assert message in output


def test_it_runs_as_a_module_and_loads_no_scikit_learn(stored):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "pytest_gpuaccel",
        "report",
        "--fail-under=99",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "FAILED" in done.stdout, "numpy" in done.stderr) == (1, True, False)
