"""Time estimators on large data on the GPU, beside scikit-learn, its array API and cuml.accel.

Every time is from host data to host result. It needs Linux and a GPU, and prints a Markdown table.
cuml.accel runs only if cuML is installed.
"""

from __future__ import annotations

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's array API needs it before SciPy loads

import argparse
import importlib.util
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sklearn
import slow_calls
from scipy import sparse
from timing import median_of, once, print_row, shown, times_as_long
from workloads import WORKLOADS, Data, Workload

import pytest_gpuaccel
from pytest_gpuaccel.backends.registry import find_backend

# The largest difference from scikit-learn, as a share of the largest value, that is accepted.
MAX_DIFFERENCE = 0.01
BY_KEY = {workload.key: workload for workload in (*WORKLOADS, *slow_calls.WORKLOADS)}


class OnGpu(NamedTuple):
    seconds: float
    answer: Any
    # The model that a prediction was timed on.
    fitted: Any
    transfer_seconds: float


class Costs(NamedTuple):
    """The costs of one call, beyond its time when warm."""

    cold: float
    warm: float
    # Warm, on a tenth of the rows.
    tenth: float
    peak_bytes: int
    output_bytes: int


def timed_call(
    workload: Workload,
    data: Data,
    fitted: Any,
    move: Callable[[Any], Any] = lambda array: array,
    **parameters: Any,
) -> Callable[[], Any]:
    if workload.use and workload.with_fit:
        return lambda: workload.use(workload.model(data[0]).fit(*data), data[0])
    if workload.use:
        return lambda: workload.use(fitted, move(data[0]))

    def fit() -> Any:
        model = workload.model(data[0]).set_params(**parameters)
        return getattr(model, workload.fit_method)(*map(move, data))

    return fit


@contextmanager
def on_the_gpu() -> Iterator[None]:
    with pytest_gpuaccel.profile(mode="gpu") as result:
        yield
    if result.cpu_calls:
        raise RuntimeError(f"a call left the GPU:\n{result}")


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """A fork shares the data, and starts CUDA afresh so long as this process has not."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()


def fitted_models(keys: list[str]) -> dict[str, tuple[Any, Any]]:
    """Fit the models that predictions are timed on: to all the rows, and to a tenth."""
    workloads = [BY_KEY[key] for key in keys if BY_KEY[key].use]
    with on_the_gpu():
        return {
            each.key: tuple(
                each.model(data[0]).fit(*data) for data in (each.data(), a_tenth(each.data()))
            )
            for each in workloads
        }


def a_tenth(data: Data) -> Data:
    return tuple(array[: len(array) // 10] for array in data)


def measure_costs(key: str, fitted: Any, fitted_on_tenth: Any) -> Costs:
    workload = BY_KEY[key]
    call = timed_call(workload, workload.data(), fitted)

    def from_nothing() -> None:
        with on_the_gpu():
            call()

    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(CUPY_CACHE_DIR=f"{cache}/cupy", CUDA_CACHE_PATH=f"{cache}/cuda")
        cold = once(from_nothing).seconds
        with on_the_gpu():
            warm, returned = median_of(call)
            tenth = median_of(timed_call(workload, a_tenth(workload.data()), fitted_on_tenth))
            peak = peak_gpu_bytes(call)
    output_bytes = sum(each.nbytes for each in arrays_of(returned))
    return Costs(cold, warm, tenth.seconds, peak, output_bytes)


def peak_gpu_bytes(call: Callable[[], Any]) -> int:
    """The most that CuPy's pool took from the driver at once, in use or not."""
    import cupy

    pool, sizes = cupy.get_default_memory_pool(), []

    class Watch(cupy.cuda.MemoryHook):
        name = "peak"

        def malloc_postprocess(self, **_: Any) -> None:
            sizes.append(pool.total_bytes())

    pool.free_all_blocks()
    with Watch():
        call()
    return max(sizes)


def bus_bytes_per_second() -> float:
    """From pinned memory, which is the most that the bus carries."""
    import cupy
    import cupyx

    host = cupyx.zeros_pinned(256 << 20, np.uint8)
    device = cupy.empty(host.shape, host.dtype)
    return (
        host.nbytes
        / median_of(lambda: (device.set(host), cupy.cuda.Device().synchronize())).seconds
    )


def on_array_api(workload: Workload) -> float | None:
    import cupy

    if workload.array_api is None:
        return None
    data, fitted = workload.data(), None
    with sklearn.config_context(array_api_dispatch=True):
        if workload.use:
            model = workload.model(data[0]).set_params(**workload.array_api)
            fitted = model.fit(*(cupy.asarray(array[:10_000]) for array in data))
        call = timed_call(workload, data, fitted, cupy.asarray, **workload.array_api)

        def to_host() -> Any:
            results = [call()] if workload.use else vars(call()).values()
            return [each.get() for each in results if isinstance(each, cupy.ndarray)]

        to_host()
        seconds = median_of(to_host, most=3).seconds
    cupy.get_default_memory_pool().free_all_blocks()
    return seconds


def measure_speed(workload: Workload) -> OnGpu:
    data = workload.data()
    with on_the_gpu():
        # Both sides use this fit, so that their answers can agree.
        fitted = workload.model(data[0]).fit(*data) if workload.use else None
        call = timed_call(workload, data, fitted)
        call()
        seconds, returned = median_of(call)
    # Outside, so that scikit-learn's own code judges the result.
    return OnGpu(seconds, workload.answer(returned), fitted, transfer_seconds(data, returned))


def transfer_seconds(data: Data, returned: Any) -> float:
    """The time that our own transfers take to upload the input, and then to download the output."""
    device = find_backend("cupy")._started_device()
    inputs = [array for each in data for array in arrays_of(each)]
    with device.session():
        outputs = [device.upload(array) for array in arrays_of(returned)]
        return median_of(
            lambda: ([*map(device.upload, inputs)], [*map(device.download, outputs)]), most=3
        ).seconds


def arrays_of(value: Any) -> list[Any]:
    """Those that make up an array, a sparse matrix or a tuple. A fitted model has none."""
    if isinstance(value, tuple):
        return [array for each in value for array in arrays_of(each)]
    if sparse.issparse(value):
        return [value.data, value.indices, value.indptr]
    return [value] if isinstance(value, np.ndarray) else []


def cuml_seconds(keys: list[str]) -> dict[str, float]:
    """In a process of its own, where cuml.accel starts before scikit-learn is imported."""
    command = sys.executable, Path(__file__).with_name("with_cuml.py"), *keys
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])  # after cuML's own log


def compare(workload: Workload, ours: OnGpu, by_cuml: float | None) -> bool:
    """Print the row, and tell whether the answers agree."""
    on_cpu, returned = median_of(timed_call(workload, workload.data(), ours.fitted), most=5)
    expected = workload.answer(returned)
    difference = np.abs(ours.answer - expected).max() / np.abs(expected).max()
    peer = on_array_api(workload)
    print_row(
        f"`{workload.title}`",
        " x ".join(f"{size:,}" for size in workload.data()[0].shape),
        *(shown(ours.seconds), shown(on_cpu), times_as_long(on_cpu, ours.seconds)),
        f"{workload.target}x" if workload.target else "",
        shown(ours.transfer_seconds),
        *(times_as_long(each, ours.seconds) if each else "" for each in (peer, by_cuml)),
        f"{difference:.0e}" if difference <= MAX_DIFFERENCE else f"DISAGREES by {difference:.0e}",
    )
    return difference <= MAX_DIFFERENCE


def describe(workload: Workload, ours: Costs, bus: float) -> None:
    input_bytes = sum(array.nbytes for array in workload.data()[: 1 if workload.use else None])
    print_row(
        f"`{workload.key}`",
        *(shown(ours.cold), shown(ours.warm), shown(max(input_bytes, ours.output_bytes) / bus)),
        f"{ours.warm / ours.tenth:.1f}x",
        f"{ours.peak_bytes / 1e6:,.0f} MB",
        f"{ours.peak_bytes / (input_bytes + ours.output_bytes):.2f}x",
    )


def print_machine() -> None:
    with pytest_gpuaccel.profile(mode="gpu") as result:
        device = result.to_dict()["device"]
    print(f"{device}, {os.cpu_count()} cores, scikit-learn {sklearn.__version__}\n")


def print_speed(keys: list[str]) -> bool:
    """The GPU goes first, since the host's BLAS threads spin for a while after their work."""
    print_machine()
    ours = {}
    for key in keys:
        ours[key] = measure_speed(BY_KEY[key])
        print(f"ours, {key}: {shown(ours[key].seconds)}", file=sys.stderr, flush=True)
    peers = cuml_seconds(keys) if importlib.util.find_spec("cuml") else {}
    print_row(
        "Call",
        "Data",
        "GPU",
        "scikit-learn",
        "Ratio",
        "Target",
        "Transfers",
        "Array API",
        "cuml.accel",
        "Difference",
    )
    print_row("---", "---", *["--:"] * 8)
    agreements = [compare(BY_KEY[key], measured, peers.get(key)) for key, measured in ours.items()]
    return all(agreements)


def print_costs(keys: list[str]) -> None:
    fitted = dict.fromkeys(keys, (None, None)) | in_new_process(fitted_models, keys)
    ours = {key: in_new_process(measure_costs, key, *fitted[key]) for key in keys}
    print_machine()
    bus = bus_bytes_per_second()
    print_row(
        *("Row", "Cold", "Warm", f"Transfer at {bus / 1e9:.0f} GB/s"),
        *("Over a tenth of the rows", "Peak GPU memory", "Over input and output"),
    )
    print_row("---", *["--:"] * 6)
    for key, measured in ours.items():
        describe(BY_KEY[key], measured, bus)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=BY_KEY, default=list(BY_KEY))
    parser.add_argument("--costs", action="store_true", help="show first calls and memory instead")
    options = parser.parse_args()
    for key in options.rows:
        BY_KEY[key].data()
    if options.costs:
        print_costs(options.rows)
        return 0
    return 0 if print_speed(options.rows) else 1


if __name__ == "__main__":
    sys.exit(main())
