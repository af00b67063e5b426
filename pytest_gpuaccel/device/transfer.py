"""Large copies between ordinary host memory and the GPU.

The bus is fast only from pinned memory, and one core cannot fill pinned memory as fast as the bus
empties it. So several threads each carry chunks through a pinned buffer of their own.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import accumulate
from queue import SimpleQueue
from typing import NamedTuple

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


class Transfer(NamedTuple):
    """A copy under way. It keeps its device memory from being reused."""

    on_device: DeviceArray
    lanes: list[Future[None]]

    def finish(self) -> DeviceArray:
        try:
            self.wait()
        finally:
            self.wait()  # after Ctrl-C too, no lane may outlive the memory that it uses
        for lane in self.lanes:
            lane.result()
        return self.on_device

    def wait(self) -> None:
        wait(self.lanes)


class Stager:
    """Transfers are served in the order in which they were started."""

    def __init__(self, device_id: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._lane_count = min(cores or 1, _MOST_LANES)
        self._idle: SimpleQueue[_Lane] = SimpleQueue()
        for _ in range(self._lane_count):
            self._idle.put(_Lane())
        self._threads = ThreadPoolExecutor(
            self._lane_count, "gpuaccel-transfer", cupy.cuda.runtime.setDevice, (device_id,)
        )

    def start_upload(self, parts: Sequence[HostArray], device: DeviceArray) -> Transfer:
        """The parts land one after another."""
        return self._start(_Lane.upload, parts, device)

    def start_download(self, device: DeviceArray, host: HostArray) -> Transfer:
        return self._start(_Lane.download, [host], device)

    def _start(
        self,
        carry: Callable[[_Lane, HostArray, int], None],
        parts: Sequence[HostArray],
        device: DeviceArray,
    ) -> Transfer:
        chunks = [chunk for part in parts for chunk in _chunks(part)]
        offsets = accumulate((chunk.nbytes for chunk in chunks), initial=0)
        waiting = iter(list(zip(chunks, offsets, strict=False)))

        def drain() -> None:
            lane = self._idle.get()
            try:
                for chunk, offset in waiting:
                    carry(lane, chunk, device.data.ptr + offset)
            finally:
                self._idle.put(lane)

        # The lanes' streams do not wait for work that is still using this memory.
        cupy.cuda.get_current_stream().synchronize()
        lanes = min(self._lane_count, len(chunks))
        return Transfer(device, [self._threads.submit(drain) for _ in range(lanes)])


def _chunks(host: HostArray) -> Iterator[HostArray]:
    if host.flags.c_contiguous or host[:1].nbytes > CHUNK_BYTES:
        host = host.reshape(-1)
    step = CHUNK_BYTES // max(host[:1].nbytes, 1)
    return (host[start : start + step] for start in range(0, len(host), step))
