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
from shapes import FAMILIES, Family
from timing import median_of, print_row, shown, times_as_long

from pytest_gpuaccel.benchmarking.sweep import Sweep
from pytest_gpuaccel.dispatch import startup
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.engine.registry import supported_estimators
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.timings import Timing


def seconds_of(call: Callable[[], object]) -> float:
    # After a host product, OpenBLAS's idle threads spin for a while on every core.
    time.sleep(0.25)
    return median_of(call, 5, 0.5).seconds


def cells(timing: Timing) -> tuple[str, str]:
    if timing.problem:
        return "", timing.problem
    return shown(timing.gpu_seconds), times_as_long(timing.cpu_seconds, timing.gpu_seconds)


def misses_of(dispatcher: Dispatcher, family: Family, names: list[str]) -> list[str]:
    print_row("Estimator", "Data", "Fit on the GPU", "Ratio", "Use on the GPU", "Ratio")
    print_row("---", "---", *["--:"] * 4)
    misses = []
    for name in names:
        if not (shape := family.shape_for(name)):
            continue
        rows, columns = shape
        sweep = Sweep(dispatcher, seconds_of, columns, float("inf"), family.draw)
        (timings,) = sweep.over(name, "float32", [rows])
        shown_cells = [cell for each in timings for cell in cells(each)]
        print_row(f"`{name}`", f"{rows:,} x {columns:,}", *[*shown_cells, "", ""][:4])
        misses += [
            each.call
            for each in timings
            if each.problem
            or ((family.is_large(shape) or each.cpu_seconds >= 1) and not each.gpu_wins)
        ]
    return misses


def main() -> int:
    names = sorted(supported_estimators())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimators", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--data", nargs="+", choices=FAMILIES, default=["tall"])
    options = parser.parse_args()
    dispatcher = startup.create_dispatcher(Origin("gpu", "cupy"), Path.cwd())
    print(
        f"{dispatcher.backend.start(0)}, {os.cpu_count()} cores, scikit-learn {sklearn.__version__}"
    )
    misses = []
    for kind in options.data:
        print(f"\nOn {kind} data:\n")
        misses += [
            f"{call} ({kind})" for call in misses_of(dispatcher, FAMILIES[kind], options.estimators)
        ]
    print(f"\nMissed: {', '.join(misses) or 'none'}")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
