import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_gpuaccel.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(project):
    shutil.copytree(ROOT / "examples", project.path, dirs_exist_ok=True)
    return project


def test_the_example_passes_with_a_real_fallback_and_is_predicted_exactly(example, backend):
    measured, predicted = (
        example.record(f"--gpu-mode={mode}", f"--gpu-backend={backend}")
        for mode in ("gpu", "predict")
    )
    measured.assert_outcomes(passed=6)
    predicted.assert_outcomes(passed=6)
    for ours, theirs in zip(measured.report["tests"], predicted.report["tests"], strict=True):
        assert [c | {"seconds": 0} for c in ours["calls"]] == [
            c | {"seconds": 0} for c in theirs["calls"]
        ]
    assert measured.report["totals"]["cpu_calls"] == 3


def test_the_tabular_example_leaves_nothing_on_the_cpu(example, backend):
    result = example.record("tabular", "--gpu-mode=gpu", f"--gpu-backend={backend}")
    result.assert_outcomes(passed=1)
    (calls,) = result.calls.values()
    assert {call for call in calls if not call.endswith(" gpu")} == set()
    assert calls["OrdinalEncoder.fit_transform gpu"] == 5
    assert calls["HistGradientBoostingClassifier.fit gpu"] == 5


def test_the_readme_shows_the_examples_figures(example):
    (total,) = (
        line for line in example.run("--gpu-accel").outlines if line.startswith("Predicted on")
    )
    assert total.rpartition(",")[0] in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_ci_recipe_works_as_written(example, monkeypatch, backend):
    guide = (ROOT / "docs" / "adoption.md").read_text(encoding="utf-8")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(example.path / "summary.md"))
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--gpu-backend={backend}")
    commands = re.findall(
        r"^(?: +|.*- run: |)((?:pytest|gpuaccel) -?[-a-z].*)$", guide, re.MULTILINE
    )
    assert len(commands) == 10
    # A script needs a process of its own, and on a GPU its share of the wall time is noisy.
    *commands, predicted_script, _ = commands
    script = [
        sys.executable,
        "-m",
        "pytest_gpuaccel",
        *shlex.split(predicted_script, comments=True)[1:],
    ]
    for command in commands:
        program, *arguments = shlex.split(
            os.path.expandvars(command.replace("shard-*", "measured"))
        )
        code = example.run(*arguments).ret if program == "pytest" else main(arguments)
        assert code == 0, command
    assert subprocess.run(script, check=False).returncode == 0
    assert "positive=True" in (example.path / "summary.md").read_text(encoding="utf-8")
