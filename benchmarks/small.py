"""What a test suite feels on a GPU: small fits, and starting up. Prints Markdown tables."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from sklearn.utils import all_estimators
from timing import median_of, once, print_row, shown

import pytest_gpuaccel
from pytest_gpuaccel.benchmarking.workloads import data_for, normal
from pytest_gpuaccel.engine.registry import supported_estimators

EXAMPLES = Path(__file__).parents[1] / "examples"


def fits() -> None:
    """Each estimator with its defaults, on 1,000 x 20."""
    X = normal(1000, 20)
    warnings.simplefilter("ignore")  # of convergence, on such data
    print_row("Estimator", "GPU", "scikit-learn", "GPU over scikit-learn")
    print_row("---", *["--:"] * 3)
    for name, cls in all_estimators():
        if name not in supported_estimators():
            continue
        model = cls()
        data = data_for(model, X)

        def fit(model: object = model, data: tuple = data) -> None:
            model.fit(*data)

        plain = median_of(fit, most=41, budget=0.3).seconds
        with pytest_gpuaccel.profile(mode="gpu") as result:
            fit()
            ours = median_of(fit, most=41, budget=0.3).seconds
        if result.pct != 100:
            sys.exit(f"{name} left the GPU:\n{result}")
        print_row(f"`{name}`", shown(ours), shown(plain), f"{ours / plain:.2f}x")


def start() -> None:
    """The examples, in a new process each time."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "CUPY_CACHE_DIR": f"{cache}/cupy",
            "CUDA_CACHE_PATH": f"{cache}/cuda",
        }

        def run(*options: str) -> float:
            command = [sys.executable, "-m", "pytest", "-pno:cacheprovider", EXAMPLES, *options]
            return once(lambda: subprocess.check_output(command, env=environment)).seconds

        run("--no-gpu-accel")  # fills the bytecode cache
        plain = run("--no-gpu-accel")
        cold, warm = (run("--gpu-accel", "--gpu-mode=gpu") for _ in "12")
    print_row("The examples", "Time", "More than on scikit-learn")
    print_row("---", "--:", "--:")
    print_row("scikit-learn", shown(plain), "")
    print_row("GPU, empty kernel cache", shown(cold), f"{cold - plain:.1f} s")
    print_row("GPU, warm kernel cache", shown(warm), f"{warm - plain:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["fits", "start"])
    {"fits": fits, "start": start}[parser.parse_args().which]()
