"""What `predict` mode costs a whole suite, and how that grows with its size. Needs no GPU."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SKLEARN_TESTS = ["--pyargs", "sklearn.tests.test_pipeline", "sklearn.preprocessing"]
PREDICT = ["--gpu-accel", "--gpu-mode=predict"]
GENERATED_TEST = """
import numpy as np, pytest
from sklearn.preprocessing import StandardScaler

X = np.eye(3)

@pytest.mark.parametrize("n", range(100))
def test_it(n):
    StandardScaler().fit(X)
"""


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    outcomes: list[str]


def run_pytest(folder: str, *arguments: str) -> Run:
    # One thread, since idle BLAS threads spin, and add more noise than the plugin adds time.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pytest", "-v", "-pno:cacheprovider", *arguments]
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        lines = output.readlines()
    if process.returncode not in (0, 1):
        sys.exit("".join(lines[-20:]))
    outcomes = [line.rpartition("[")[0].strip() for line in lines if line.endswith("%]\n")]
    return Run(seconds, usage.ru_maxrss / 1024, outcomes)


def sklearn_suite(pairs: int) -> None:
    without, with_plugin = [], []
    with tempfile.TemporaryDirectory() as folder:
        run_pytest(folder, *SKLEARN_TESTS, "--collect-only")  # fills the bytecode cache
        for pair in range(pairs):
            sides = [(without, ["-pno:gpuaccel"]), (with_plugin, PREDICT)]
            for runs, options in sides[:: 1 if pair % 2 else -1]:
                runs.append(run_pytest(folder, *SKLEARN_TESTS, *options))
    if any(run.outcomes != without[0].outcomes for run in with_plugin) or not without[0].outcomes:
        sys.exit("the plugin changed an outcome")
    added = sorted(b.seconds / a.seconds - 1 for a, b in zip(without, with_plugin, strict=True))
    stock = statistics.median(run.seconds for run in without)
    print(
        f"{len(without[0].outcomes):,} of scikit-learn's tests take {stock:.1f} s, with the same "
        f"outcomes. The plugin adds a median of {statistics.median(added):+.1%} "
        f"(from {added[0]:+.1%} to {added[-1]:+.1%} over {pairs} pairs)."
    )


def growth() -> None:
    runs = []
    print("| Tests | Time | Peak memory | Time without the plugin | Memory without it |")
    print("|--:|--:|--:|--:|--:|")
    for tests in (5000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            for module in range(tests // 100):
                Path(folder, f"test_{module}.py").write_text(GENERATED_TEST)
            ours = run_pytest(folder, *PREDICT, "--gpu-min-pct=100", "--gpu-report=json")
            stock = run_pytest(folder, "-pno:gpuaccel")
        if sum(outcome.endswith("PASSED") for outcome in ours.outcomes) != tests:
            sys.exit("a generated test did not pass")
        runs.append([*ours[:2], *stock[:2]])
        print("| {:,} | {:.1f} s | {:.0f} MB | {:.1f} s | {:.0f} MB |".format(tests, *runs[-1]))
    print("| Ratio |", *(f"{large / small:.1f}x |" for small, large in zip(*runs, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["sklearn", "growth"])
    parser.add_argument("--pairs", type=int, default=9, help="runs with and without, for sklearn")
    options = parser.parse_args()
    if options.which == "sklearn":
        sklearn_suite(options.pairs)
    else:
        growth()
