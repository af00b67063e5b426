"""Large copies between ordinary host memory and the GPU.

The bus is fast only from pinned memory, and one core cannot fill pinned memory as fast as the bus
empties it. So several threads each carry chunks through a pinned buffer of their own.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import NamedTuple

import cupy
import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray

CHUNK_BYTES = 4 << 20
# Below this, a plain copy is done before the threads are awake.
STAGED_BYTES = 4 * CHUNK_BYTES
_MAX_LANES = 14


class _Lane:
    """A pinned buffer and a stream. A load is host arrays that are adjacent on the GPU."""

    def __init__(self) -> None:
        self._memory = cupy.cuda.alloc_pinned_memory(CHUNK_BYTES)
        self._buffer = np.frombuffer(self._memory, np.uint8, CHUNK_BYTES)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def upload(self, load: Sequence[HostArray], address: int) -> None:
        for piece, staged in self._places(load):
            staged[...] = piece
        self._copy(address, self._memory.ptr, sum(piece.nbytes for piece in load))

    def download(self, load: Sequence[HostArray], address: int) -> None:
        self._copy(self._memory.ptr, address, sum(piece.nbytes for piece in load))
        for piece, staged in self._places(load):
            piece[...] = staged

    def _places(self, load: Sequence[HostArray]) -> Iterator[tuple[HostArray, HostArray]]:
        offset = 0
        for piece in load:
            yield piece, np.ndarray(piece.shape, piece.dtype, self._buffer, offset)
            offset += piece.nbytes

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
        self._lane_count = min(cores or 1, _MAX_LANES)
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
        carry: Callable[[_Lane, Sequence[HostArray], int], None],
        parts: Sequence[HostArray],
        device: DeviceArray,
    ) -> Transfer:
        loads = _loads(parts)
        waiting = iter(loads)

        def drain() -> None:
            lane = self._idle.get()
            try:
                for offset, load in waiting:
                    carry(lane, load, device.data.ptr + offset)
            finally:
                self._idle.put(lane)

        # The lanes' streams do not wait for work that is still using this memory.
        cupy.cuda.get_current_stream().synchronize()
        lanes = min(self._lane_count, len(loads))
        started = []
        try:
            for _ in range(lanes):
                started.append(self._threads.submit(drain))
        except RuntimeError:  # pools take no work once the main thread has ended
            drain()
        return Transfer(device, started)


def _loads(parts: Sequence[HostArray]) -> list[tuple[int, list[HostArray]]]:
    """Each with its offset. Small parts share one, since each load costs a wait for the GPU."""
    loads: list[tuple[int, list[HostArray]]] = []
    offset = 0
    for part in parts:
        for chunk in _chunks(part):
            if not loads or offset + chunk.nbytes > loads[-1][0] + CHUNK_BYTES:
                loads.append((offset, []))
            loads[-1][1].append(chunk)
            offset += chunk.nbytes
    return loads


def _chunks(host: HostArray) -> Iterator[HostArray]:
    if host.flags.c_contiguous or host[:1].nbytes > CHUNK_BYTES:
        host = host.reshape(-1)
    step = CHUNK_BYTES // max(host[:1].nbytes, 1)
    return (host[start : start + step] for start in range(0, len(host), step))
