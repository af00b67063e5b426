"""Large copies between ordinary host memory and the GPU.

The bus is fast only from pinned memory, and one core cannot fill pinned memory as fast as the bus
empties it. So several threads each carry chunks through a pinned buffer of their own.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import cupy
import numpy as np

from pytest_gpuaccel.device.interface import DeviceArray, HostArray

CHUNK_BYTES = 4 << 20
# Below this, a plain copy is done before the threads are awake.
STAGED_BYTES = 4 * CHUNK_BYTES
_MOST_LANES = 14


class _Lane:
    """One thread's pinned buffer and stream."""

    def __init__(self) -> None:
        memory = cupy.cuda.alloc_pinned_memory(CHUNK_BYTES)
        self._buffer = np.frombuffer(memory, np.uint8, CHUNK_BYTES)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def upload(self, host: HostArray, address: int) -> None:
        np.copyto(self._shaped_like(host), host)
        self._copy(address, self._buffer.ctypes.data, host.nbytes)

    def download(self, host: HostArray, address: int) -> None:
        self._copy(self._buffer.ctypes.data, address, host.nbytes)
        np.copyto(host, self._shaped_like(host))

    def _shaped_like(self, host: HostArray) -> HostArray:
        return self._buffer[: host.nbytes].view(host.dtype).reshape(host.shape)

    def _copy(self, target: int, source: int, size: int) -> None:
        runtime = cupy.cuda.runtime
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, self._stream.ptr)
        self._stream.synchronize()


class Stager:
    def __init__(self, device_id: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._lanes = [_Lane() for _ in range(min(cores or 1, _MOST_LANES))]
        self._threads = ThreadPoolExecutor(
            len(self._lanes), "gpuaccel-transfer", cupy.cuda.runtime.setDevice, (device_id,)
        )
        self._in_use = threading.Lock()

    def upload(self, host: HostArray, device: DeviceArray) -> None:
        self._move(_Lane.upload, host, device)

    def download(self, device: DeviceArray, host: HostArray) -> None:
        self._move(_Lane.download, host, device)

    def _move(
        self, carry: Callable[[_Lane, HostArray, int], None], host: HostArray, device: DeviceArray
    ) -> None:
        if host.flags.c_contiguous or host[:1].nbytes > CHUNK_BYTES:
            host = host.reshape(-1)
        row_bytes = host[:1].nbytes
        step = CHUNK_BYTES // row_bytes
        starts = iter(range(0, len(host), step))
        address = device.data.ptr

        def drain(lane: _Lane) -> None:
            for start in starts:
                carry(lane, host[start : start + step], address + start * row_bytes)

        # The lanes' streams do not wait for work that is still using this memory.
        cupy.cuda.get_current_stream().synchronize()
        with self._in_use:
            futures: list[Any] = []
            try:
                futures.extend(self._threads.submit(drain, lane) for lane in self._lanes)
                wait(futures)
            finally:
                # After Ctrl-C too, no lane may outlive the device memory that it writes to.
                wait(futures)
        for future in futures:
            future.result()
