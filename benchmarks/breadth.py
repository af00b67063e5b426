"""Time every estimator's fit and everyday use on the GPU, beside scikit-learn. Needs a GPU.

Each input is 100 MB, or as much smaller as still takes scikit-learn a second. It exits 1 if a call
on such an input is slower on the GPU, or falls back.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import sklearn
from timing import median_of, print_row, shown

from pytest_gpuaccel.backends.cupy.support import supported_estimators
from pytest_gpuaccel.benchmarking.sweep import Sweep
from pytest_gpuaccel.dispatch import switch
from pytest_gpuaccel.results.run import Origin

LARGE = 400_000, 64
# Of float32 values, by how a class's name begins.
SHAPES = {
    "DBSCAN": (60_000, 32),
    "DecisionTree": (60_000, 64),
    "ExtraTreesClassifier": (200_000, 64),
    "ExtraTreesRegressor": (100_000, 64),
    "GaussianMixture": (50_000, 32),
    "HDBSCAN": (10_000, 32),
    "LinearSVC": (100_000, 64),
    "LinearSVR": (20_000, 64),
    "PolynomialFeatures": (3_200_000, 8),
    "RandomForestClassifier": (40_000, 64),
    "RandomForestRegressor": (10_000, 64),
    "SV": (10_000, 32),
    "TSNE": (2000, 32),
}


def seconds_of(call: Callable[[], object]) -> float:
    # After a host product, OpenBLAS's idle threads spin for a while on every core.
    time.sleep(0.3)
    return median_of(call, 5, 0.5).seconds


def main() -> int:
    names = sorted(supported_estimators())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=names, default=names, metavar="NAME")
    engine = switch.prepare(Origin("gpu", "cupy"), Path.cwd())
    wanted = parser.parse_args().estimators
    print(
        f"{engine.backend.start(0)}, {os.cpu_count()} cores, scikit-learn {sklearn.__version__}\n"
    )
    print_row("Call", "Data", "GPU", "scikit-learn", "Ratio")
    print_row("---", "---", *["--:"] * 3)
    losses = 0
    for name in wanted:
        rows, columns = next((s for start, s in SHAPES.items() if name.startswith(start)), LARGE)
        sweep = Sweep(engine, seconds_of, columns, float("inf"))
        (timings,) = sweep.over(name, "float32", [rows])
        for each in timings:
            counts = 4 * rows * columns >= 1e8 or each.cpu_seconds >= 1
            losses += bool(each.problem) or (counts and each.gpu_seconds > each.cpu_seconds)
            print_row(
                f"`{each.call}`",
                f"{rows:,} x {columns}",
                *(shown(each.gpu_seconds), shown(each.cpu_seconds)),
                each.problem or f"{each.cpu_seconds / each.gpu_seconds:.1f}x",
            )
    return int(losses > 0)


if __name__ == "__main__":
    sys.exit(main())
