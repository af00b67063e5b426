"""Time each estimator on the GPU beside stock scikit-learn and its array API on CuPy.

Every time is from host data to host result. Needs a GPU. Prints a Markdown table.
"""

from __future__ import annotations

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's array API needs it before SciPy loads

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import cupy
import numpy as np
import sklearn
from workloads import WORKLOADS, Workload

import pytest_gpuaccel

# The largest difference from stock, as a share of the largest value, that counts as agreement.
AGREEMENT = 0.02


class Timing(NamedTuple):
    seconds: float
    answer: Any


def measure(call: Callable[[], Any], budget: float = 3.0) -> Timing:
    """The median of up to nine warm runs. A first run of over `budget` seconds is the only one."""
    times: list[float] = []
    while len(times) < 10 and (sum(times) < budget or (len(times) == 1 and times[0] < 2 * budget)):
        answer = None  # free the last result outside the timing
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
    return Timing(statistics.median(times[1:] or times), answer)


def timed_call(
    workload: Workload, data: tuple[Any, ...], move: Callable[[Any], Any], **parameters: Any
) -> Callable[[], Any]:
    model = workload.model(data[0]).set_params(**parameters)
    if workload.answer:
        return lambda: cupy.asnumpy(getattr(model.fit(*map(move, data)), workload.answer))
    model.fit(*(move(array[:10_000]) for array in data))
    return lambda: cupy.asnumpy(getattr(model, workload.method)(move(data[0])))


def on_our_gpu(workload: Workload, data: tuple[Any, ...]) -> Timing:
    with pytest_gpuaccel.profile(mode="gpu") as result:
        call = timed_call(workload, data, np.asarray)
        call()  # compiles
        timing = measure(call)
    if result.pct != 100:
        sys.exit(f"{workload.title} left the GPU:\n{result}")
    return timing


def on_array_api(workload: Workload, data: tuple[Any, ...]) -> Timing | None:
    if workload.array_api is None:
        return None
    with sklearn.config_context(array_api_dispatch=True):
        call = timed_call(workload, data, cupy.asarray, **workload.array_api)
        call()
        return measure(call)


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(workload: Workload, scale: float) -> tuple[str, bool]:
    data = workload.data(scale)
    ours = on_our_gpu(workload, data)
    peer = on_array_api(workload, data)
    stock = measure(timed_call(workload, data, np.asarray))
    difference = np.abs(ours.answer - stock.answer).max() / np.abs(stock.answer).max()
    cells = [
        f"`{workload.title}`",
        "{:,} x {}".format(*data[0].shape),
        shown(ours.seconds),
        shown(stock.seconds),
        f"{stock.seconds / ours.seconds:.1f}x",
        shown(peer.seconds) if peer else "",
        f"{peer.seconds / ours.seconds:.1f}x" if peer else "",
        f"{difference:.0e}",
    ]
    cupy.get_default_memory_pool().free_all_blocks()
    return f"| {' | '.join(cells)} |", difference <= AGREEMENT


def main() -> int:
    keys = [workload.key for workload in WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=keys, default=keys, help="which to run")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the data's rows")
    options = parser.parse_args()
    with pytest_gpuaccel.profile(mode="gpu") as result:
        device = result.to_dict()["device"]
    print(f"{device}, {os.cpu_count()} cores, scikit-learn {sklearn.__version__}\n")
    print("| Call | Data | GPU | scikit-learn | Ratio | Array API | Ratio | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    agreed = True
    for workload in WORKLOADS:
        if workload.key in options.rows:
            text, agrees = row(workload, options.scale)
            print(text if agrees else f"{text} DISAGREES", flush=True)
            agreed &= agrees
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
