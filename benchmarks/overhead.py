"""What the plugin costs: idle at pytest's start, for each call, and in memory. Needs no GPU."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import pytest_gpuaccel
from pytest_gpuaccel.dispatch import router

TIME_PYTEST = """
import sys, time, pytest
began = time.perf_counter()
pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]])
print(time.perf_counter() - began)
"""


def idle_start(pairs: int = 60) -> tuple[float, float]:
    """The median time of a one-test run without the plugin, and the median that it adds."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_nothing.py").write_text("def test_nothing(): pass\n")

        def run(*args: str) -> float:
            command = [sys.executable, "-c", TIME_PYTEST, *args]
            return float(subprocess.check_output(command, cwd=folder).split()[-1])

        runs = [(run("-p", "no:gpuaccel"), run()) for _ in range(pairs)]
    return statistics.median(a for a, _ in runs), statistics.median(b - a for a, b in runs)


def seconds_per_call(call: Callable[[], object], repeats: int = 20_000) -> float:
    def batch() -> float:
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - began) / repeats

    return statistics.median(batch() for _ in range(5))


def recording_call(model: Any, X: Any) -> Callable[[], None]:
    """All that a wrapper does for `predict` but the method itself, whose noise would drown it."""
    plain = type(model).predict.__wrapped__

    def wrapper() -> None:
        call = router.enter(plain, "predict", model, (X,), {})
        with call:
            call.finish(call.intercept())

    return wrapper


def memory_after(call: Callable[[], object], repeats: int) -> int:
    tracemalloc.start()
    with pytest_gpuaccel.profile(mode="predict"):
        for _ in range(repeats):
            call()
        held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held


def main() -> None:
    import pandas as pd

    X = np.random.default_rng(0).normal(size=(100, 5))
    model, refused = Ridge().fit(X, X[:, 0]), Ridge(positive=True).fit(X, X[:, 0])
    plain = seconds_per_call(lambda: model.predict(X), 2000)
    print("| Cost | Added | Beside |\n|---|--:|---|")
    without, added = idle_start()
    print(
        f"| Idle, at pytest's start | {added * 1e3:.1f} ms "
        f"| {without * 1e3:.0f} ms for a one-test run without it |"
    )
    cases = {
        "an array": (model, X),
        "a data frame": (model, pd.DataFrame(X)),
        "a fallback": (refused, X),
        "a forest of 100 trees": (RandomForestRegressor().fit(X, X[:, 0]), X),
    }
    with pytest_gpuaccel.profile(mode="predict"):
        for name, case in cases.items():
            added = seconds_per_call(recording_call(*case))
            print(
                f"| Planning and recording, {name} | {added * 1e6:.1f} µs "
                f"| {added / plain:.0%} of a {plain * 1e6:.0f} µs `Ridge.predict` |"
            )
    few, many = (memory_after(recording_call(model, X), count) for count in (1000, 1_000_000))
    print(
        f"| Memory held after 1,000,000 calls from one line | {many:,} B | {few:,} B after 1,000 |"
    )


if __name__ == "__main__":
    main()
