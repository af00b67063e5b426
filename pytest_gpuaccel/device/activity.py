"""What the GPU really ran in this process, from CUPTI: NVIDIA's profiling interface."""

from __future__ import annotations

import ctypes
import importlib
import os
import platform
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from pytest_gpuaccel.device import discovery
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.results.detail import Activity

_BUFFER_BYTES = 1 << 20
_KINDS = ("CONCURRENT_KERNEL", "MEMCPY", "MEMSET")
_COPIES = {"HTOD": "host to device", "DTOH": "device to host", "DTOD": "device to device"}


class Event(NamedTuple):
    """One kernel or copy that CUPTI saw."""

    activity: Activity
    # By `perf_counter`.
    began: float
    seconds: float
    bytes: int
    track: str


class Batch(NamedTuple):
    """The events that CUPTI delivered at once."""

    events: list[Event]
    # How many records CUPTI had no room for, or could not time.
    dropped: int = 0


Receiver = Callable[[Batch], None]

_lock = threading.Lock()
# CUPTI has one pair of callbacks for the whole process.
_listeners: dict[object, Receiver] = {}
if hasattr(os, "register_at_fork"):  # a fork must leave CUDA alone
    os.register_at_fork(after_in_child=_listeners.clear)


def load_cupti() -> Any:
    """Import NVIDIA's bindings, or raise an error that says what to install."""
    try:
        return importlib.import_module("cupti.cupti")
    except ImportError:
        problem = f"kernel times need NVIDIA's CUPTI bindings: {_how_to_install()}"
        raise GpuAccelError(problem) from None


def _how_to_install() -> str:
    """The extra alone brings the newest bindings, and with them cuda-bindings for CUDA 13."""
    if platform.system() != "Linux":
        return "they are not available on this system, only on Linux"
    if discovery.cuda_for_wheels() >= 13:
        return "pip install 'pytest-gpuaccel[cupti]'"
    # 12.8.0, the last release for CUDA 12, has no other wheels.
    if sys.version_info[:2] <= (3, 12) and platform.machine() == "x86_64":
        return "pip install 'pytest-gpuaccel[cupti]' 'cupti-python<13'"
    return "for CUDA 12 they are not available here, only on x86-64 with Python 3.11 or 3.12"


@contextmanager
def delivering_to(receiver: Receiver) -> Iterator[None]:
    """Send events to `receiver` inside the block. They arrive in batches, on any thread."""
    cupti, listener = load_cupti(), object()
    with _lock:
        if _listeners:
            flush()  # what has run is not the newcomer's
        else:
            _enable(cupti)
        _listeners[listener] = receiver
    try:
        yield
    finally:
        if listener in _listeners:
            with _lock:
                flush()
                del _listeners[listener]
                if not _listeners:
                    _disable(cupti)


def flush() -> None:
    """Deliver the events that are still in CUPTI's buffers."""
    if not _listeners:
        return
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    try:
        if cupy:
            cupy.cuda.runtime.deviceSynchronize()
        elif torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return  # a broken GPU has no more to tell, and its calls' records say why
    cupti = load_cupti()
    cupti.activity_flush_all(1)
    dropped = ctypes.c_size_t()
    # No context and no stream stand for the process's one queue. Reading resets the count.
    cupti.activity_get_num_dropped_records(0, 0, ctypes.addressof(dropped))
    if dropped.value:
        _deliver(Batch([], dropped.value))


def _enable(cupti: Any) -> None:
    try:
        cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), _receive)
        for kind in _KINDS:
            cupti.activity_enable(cupti.ActivityKind[kind])
    except Exception as error:
        with suppress(Exception):
            _disable(cupti)
        raise GpuAccelError(
            f"CUPTI did not start ({' '.join(str(error).split())}): close any other GPU profiler, "
            "and install the cupti-python that matches the CUDA version"
        ) from error


def _disable(cupti: Any) -> None:
    for kind in _KINDS:
        cupti.activity_disable(cupti.ActivityKind[kind])


def _receive(records: Iterable[Any]) -> None:
    cupti = load_cupti()
    offset = time.perf_counter() - cupti.get_timestamp() / 1e9
    # Another tool can have asked for more kinds.
    ours = [record for record in records if cupti.ActivityKind(record.kind).name in _KINDS]
    events = [
        Event(
            _activity_of(record, cupti),
            record.start / 1e9 + offset,
            (record.end - record.start) / 1e9,
            int(getattr(record, "bytes", 0)),
            f"GPU {record.device_id}, stream {record.stream_id}",
        )
        for record in ours
        # The times are 0 if the GPU had no memory for them, or the work has not finished.
        if record.end >= record.start > 0
    ]
    _deliver(Batch(events, len(ours) - len(events)))


def _deliver(batch: Batch) -> None:
    for receiver in set(_listeners.copy().values()):
        receiver(batch)


def _activity_of(record: Any, cupti: Any) -> Activity:
    if record.kind == cupti.ActivityKind.CONCURRENT_KERNEL:
        return Activity("kernel", _demangled(record.name))
    if record.kind == cupti.ActivityKind.MEMSET:
        return Activity("fill", "fill memory")
    direction = cupti.ActivityMemcpyKind(record.copy_kind).name
    return Activity("copy", f"copy {_COPIES.get(direction, direction)}")


@cache
def _demangled(name: str) -> str:
    """cuBLAS and cuSOLVER name their kernels as C++ does."""
    if not name.startswith("_Z"):
        return name
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return name
    demangle.restype = ctypes.c_char_p  # its few bytes are never freed, once for each name
    readable = demangle(name.encode(), None, None, None)
    return readable.decode().removeprefix("void ") if readable else name
