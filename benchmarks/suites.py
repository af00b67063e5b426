"""What `predict` mode costs a whole suite, and how that grows with its size. Needs Linux."""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

SKLEARN_TESTS = ["--pyargs", "sklearn.tests.test_pipeline", "sklearn.preprocessing"]
EXAMPLES = str(Path(__file__).parents[1] / "examples")
PREDICT = ["--gpu-accel", "--gpu-mode=predict"]
OUTCOME = re.compile(r" (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b.*%\]$")
GENERATED_TEST = """
import numpy as np, pytest
from sklearn.preprocessing import StandardScaler

X = np.eye(3)

@pytest.mark.parametrize("n", range(100))
def test_it(n):
    StandardScaler().fit(X)
"""
DURATIONS = """
from pathlib import Path

seconds = []

def pytest_runtest_logreport(report):
    if report.when != "teardown":
        seconds.append(report.duration)

def pytest_sessionfinish():
    Path(__file__).with_name("seconds").write_text(str(sum(seconds)))
"""


class Run(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float
    outcomes: list[str]


def run_pytest(folder: str, *arguments: str) -> Run:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pytest", "-v", "-pno:cacheprovider", *arguments]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        lines = output.readlines()
    if process.returncode not in (0, 1):
        sys.exit("".join(lines[-20:]))
    outcomes = [found[1] for line in lines if (found := OUTCOME.search(line))]
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, outcomes)


def with_and_without(
    folder: str, tests: list[str], options: list[str], without: Sequence[str] = ("-pno:gpuaccel",)
) -> tuple[Run, Run]:
    """Both at once on one core, so that whatever slows the machine slows them alike."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with ThreadPoolExecutor() as threads:
        ours = threads.submit(run_pytest, folder, *tests, *PREDICT, *options)
        plain = threads.submit(run_pytest, folder, *tests, *without)
    if ours.result().outcomes != plain.result().outcomes or not plain.result().outcomes:
        sys.exit("the plugin changed an outcome")
    return ours.result(), plain.result()


def sklearn_suite(pairs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_pytest(folder, *SKLEARN_TESTS, "--collect-only")  # fills the bytecode cache
        for _ in range(pairs):
            ours, plain = with_and_without(folder, SKLEARN_TESTS, [])
            print(
                f"{len(plain.outcomes):,} tests, the same outcomes: {plain.cpu_seconds:.1f} s "
                f"without the plugin, {ours.cpu_seconds / plain.cpu_seconds - 1:+.1%} with it"
            )


def project(folder: str, tests: list[str]) -> None:
    """Another project's suite: its outcomes, and `wall` beside the durations that pytest takes."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "durations.py").write_text(DURATIONS)
        os.environ["PYTHONPATH"] = os.pathsep.join([scratch, os.environ.get("PYTHONPATH", "")])
        report = Path(scratch, "report.json")
        ours, _ = with_and_without(folder, tests, [f"--gpu-report=json:{report}", "-pdurations"])
        totals = json.loads(report.read_text())["totals"]
        by_pytest = float(Path(scratch, "seconds").read_text())
    wall = totals["wall"]["seconds"]
    print(
        f"{len(ours.outcomes):,} tests, the same outcomes {dict(Counter(ours.outcomes))}; "
        f"{totals['gpu_calls']:,} GPU calls and {totals['cpu_calls']:,} CPU calls; wall time "
        f"{wall:.2f} s, {wall / by_pytest - 1:+.1%} from pytest's {by_pytest:.2f} s"
    )


def lines(pairs: int) -> None:
    """What the line profiler adds to the examples, beside the same gated run without it."""
    run_pytest(EXAMPLES, *PREDICT, "--gpu-report=lines")  # fills the bytecode cache
    runs = [with_and_without(EXAMPLES, [], ["--gpu-report=lines"], PREDICT) for _ in range(pairs)]
    added = sorted(ours.cpu_seconds / plain.cpu_seconds - 1 for ours, plain in runs)
    plain_seconds = statistics.median(plain.cpu_seconds for _, plain in runs)
    print(
        f"Python {sys.version.split()[0]}: {plain_seconds:.2f} s without the line profiler, "
        f"{statistics.median(added):+.1%} with it (from {added[0]:+.1%} to {added[-1]:+.1%})"
    )


def growth() -> None:
    runs = []
    print("| Tests | CPU time | Peak memory | CPU time without the plugin | Memory without it |")
    print("|--:|--:|--:|--:|--:|")
    for tests in (5000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            for module in range(tests // 100):
                Path(folder, f"test_{module}.py").write_text(GENERATED_TEST)
            ours, plain = with_and_without(folder, [], ["--gpu-min-pct=100", "--gpu-report=json"])
        if ours.outcomes != ["PASSED"] * tests:
            sys.exit("a generated test did not pass")
        runs.append([*ours[:2], *plain[:2]])
        print("| {:,} | {:.1f} s | {:.0f} MB | {:.1f} s | {:.0f} MB |".format(tests, *runs[-1]))
    print("| Ratio |", *(f"{large / small:.1f}x |" for small, large in zip(*runs, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["sklearn", "lines", "growth", "project"])
    parser.add_argument("paths", nargs="*", help="for `project`: its folder, then its tests")
    parser.add_argument("--pairs", type=int, default=3, help="runs with and without")
    options = parser.parse_args()
    if options.which == "growth":
        growth()
    elif options.which == "project":
        project(options.paths[0], options.paths[1:])
    else:
        {"sklearn": sklearn_suite, "lines": lines}[options.which](options.pairs)
