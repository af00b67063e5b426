"""How fast this GPU and its bus are. Each figure is a median, after warming up."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import cupyx
import cupyx.profiler
import numpy as np

from pytest_gpuaccel.device.discovery import brief
from pytest_gpuaccel.results.serialization import JsonDict

COPY_BYTES = tuple(64 * 4**step for step in range(13))  # up to 1 GiB
_DIRECTIONS = ("host_to_device", "device_to_host", "device_to_device")
# Enough to leave every cache behind.
_ADDED_ELEMENTS = 1 << 26
# Enough to fill a large GPU, and a tenth of a second in a small one's float64.
_PRODUCT_SIDE = 2048


def seconds_of(call: Callable[[], object], *, repeats: int, budget: float, warm: int = 1) -> float:
    """Time a call by the larger of the host's and the device's time, within the budget."""
    times = _times(call, repeats, budget, warm)
    return float(np.median(np.maximum(times.cpu_times, times.gpu_times[0])))


def measure() -> JsonDict:
    """Measure the GPU for `doctor`. A figure that fails is None, with its cause under `errors`."""
    errors: list[str] = []

    def attempt(what: str, measurement: Callable[..., float], *args: object) -> float | None:
        try:
            return measurement(*args)
        except Exception as error:
            errors.append(f"{what}: {brief(error)}")
        finally:
            cupy.get_default_memory_pool().free_all_blocks()
        return None

    figures: JsonDict = {name: attempt(name, each) for name, each in _SINGLE_FIGURES.items()}
    figures["copies"] = []
    for size in COPY_BYTES:
        row: JsonDict = {"bytes": size}
        for direction in _DIRECTIONS:
            seconds = attempt(f"{direction}, {size:,} B", _copy_seconds, direction, size)
            row[direction] = seconds and {"seconds": seconds, "bytes_per_second": size / seconds}
        figures["copies"].append(row)
        cupy.get_default_pinned_memory_pool().free_all_blocks()
    return figures | {"errors": errors}


def _times(call: Callable[[], object], repeats: int, budget: float, warm: int) -> Any:
    return cupyx.profiler.benchmark(
        call, name="", n_repeat=repeats, n_warmup=warm, max_duration=budget
    )


def _device_seconds(call: Callable[[], object]) -> float:
    return float(np.median(_times(call, 500, 0.2, 10).gpu_times))


def _wall_seconds(call: Callable[[], object], budget: float = 0.05) -> float:
    """Until the GPU has finished."""
    synchronize = cupy.cuda.get_current_stream().synchronize
    times: list[float] = []
    while len(times) < 4 or (len(times) < 500 and sum(times[1:]) < budget):
        began = time.perf_counter()
        call()
        synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def _empty_launch() -> Callable[[], object]:
    kernel = cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")
    return lambda: kernel((1,), (1,), ())


def _adds_per_second() -> float:
    values = cupy.zeros(_ADDED_ELEMENTS, np.float32)
    others = cupy.ones_like(values)
    return _ADDED_ELEMENTS / _device_seconds(lambda: cupy.add(values, others, out=values))


def _product_flops(dtype: type) -> float:
    # Not zeros, on which a GPU can run faster.
    square = cupy.asarray(np.random.default_rng(0).random((_PRODUCT_SIDE,) * 2).astype(dtype))
    return (
        2
        * _PRODUCT_SIDE**3
        / float(np.median(_times(lambda: square @ square, 50, 0.2, 2).gpu_times))
    )


def _copy_seconds(direction: str, size: int) -> float:
    on_device = cupy.zeros(size, np.uint8)
    if direction == "device_to_device":
        target = cupy.empty_like(on_device)
        return _wall_seconds(lambda: target.data.copy_from_device_async(on_device.data, size))
    pinned = cupyx.empty_pinned(size, np.uint8)
    if direction == "host_to_device":
        return _wall_seconds(lambda: on_device.data.copy_from_host_async(pinned.ctypes.data, size))
    return _wall_seconds(lambda: on_device.data.copy_to_host_async(pinned.ctypes.data, size))


_SINGLE_FIGURES: dict[str, Callable[[], float]] = {
    "launch_latency_seconds": lambda: _wall_seconds(_empty_launch()),
    "timing_overhead_seconds": lambda: _device_seconds(lambda: None),
    "empty_kernel_seconds": lambda: _device_seconds(_empty_launch()),
    "float32_adds_per_second": _adds_per_second,
    "float32_flops": lambda: _product_flops(np.float32),
    "float64_flops": lambda: _product_flops(np.float64),
}
