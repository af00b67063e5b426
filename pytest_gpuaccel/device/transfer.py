"""Large copies between ordinary host memory and the GPU.

The bus is fast only from pinned memory, and one core cannot fill pinned memory as fast as the bus
empties it. So several threads each copy chunks through a pinned buffer of their own.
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
_MAX_THREADS = 14


class _PinnedBuffer:
    """A pinned buffer and a stream. A batch is host arrays that are adjacent on the GPU."""

    def __init__(self) -> None:
        self._memory = cupy.cuda.alloc_pinned_memory(CHUNK_BYTES)
        self._buffer = np.frombuffer(self._memory, np.uint8, CHUNK_BYTES)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def upload(self, batch: Sequence[HostArray], address: int) -> None:
        for piece, staged in self._staging_views(batch):
            staged[...] = piece
        self._copy(address, self._memory.ptr, sum(piece.nbytes for piece in batch))

    def download(self, batch: Sequence[HostArray], address: int) -> None:
        self._copy(self._memory.ptr, address, sum(piece.nbytes for piece in batch))
        for piece, staged in self._staging_views(batch):
            piece[...] = staged

    def _staging_views(self, batch: Sequence[HostArray]) -> Iterator[tuple[HostArray, HostArray]]:
        offset = 0
        for piece in batch:
            yield piece, np.ndarray(piece.shape, piece.dtype, self._buffer, offset)
            offset += piece.nbytes

    def _copy(self, target: int, source: int, size: int) -> None:
        runtime = cupy.cuda.runtime
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, self._stream.ptr)
        self._stream.synchronize()


class Transfer(NamedTuple):
    """A copy under way. It keeps its device memory from being reused."""

    on_device: DeviceArray
    futures: list[Future[None]]

    def finish(self) -> DeviceArray:
        """Wait for it, raise any error, and return the device's array."""
        try:
            self.wait()
        finally:
            self.wait()  # after Ctrl-C too, no thread may outlive the memory that it uses
        for future in self.futures:
            future.result()
        return self.on_device

    def wait(self) -> None:
        """Wait for it, and raise nothing."""
        wait(self.futures)


class Stager:
    """The threads that copy. They serve transfers in the order in which those were started."""

    def __init__(self, device_id: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._n_threads = min(cores or 1, _MAX_THREADS)
        self._idle: SimpleQueue[_PinnedBuffer] = SimpleQueue()
        for _ in range(self._n_threads):
            self._idle.put(_PinnedBuffer())
        self._threads = ThreadPoolExecutor(
            self._n_threads, "gpuaccel-transfer", cupy.cuda.runtime.setDevice, (device_id,)
        )

    def start_upload(self, parts: Sequence[HostArray], device: DeviceArray) -> Transfer:
        """Start to copy the parts into `device`, one after another."""
        return self._start(_PinnedBuffer.upload, parts, device)

    def start_download(self, device: DeviceArray, host: HostArray) -> Transfer:
        """Start to copy a C-ordered device array into `host`."""
        return self._start(_PinnedBuffer.download, [host], device)

    def _start(
        self,
        copy: Callable[[_PinnedBuffer, Sequence[HostArray], int], None],
        parts: Sequence[HostArray],
        device: DeviceArray,
    ) -> Transfer:
        batches = _batches(parts)
        waiting = iter(batches)

        def drain() -> None:
            buffer = self._idle.get()
            try:
                for offset, batch in waiting:
                    copy(buffer, batch, device.data.ptr + offset)
            finally:
                self._idle.put(buffer)

        # The threads' streams do not wait for work that is still using this memory.
        cupy.cuda.get_current_stream().synchronize()
        n_threads = min(self._n_threads, len(batches))
        started = []
        try:
            for _ in range(n_threads):
                started.append(self._threads.submit(drain))
        except RuntimeError:  # pools take no work once the main thread has ended
            drain()
        return Transfer(device, started)


def _batches(parts: Sequence[HostArray]) -> list[tuple[int, list[HostArray]]]:
    """Return batches with their offsets. Small parts share one, to save waits for the GPU."""
    batches: list[tuple[int, list[HostArray]]] = []
    offset = 0
    for part in parts:
        for chunk in _chunks(part):
            if not batches or offset + chunk.nbytes > batches[-1][0] + CHUNK_BYTES:
                batches.append((offset, []))
            batches[-1][1].append(chunk)
            offset += chunk.nbytes
    return batches


def _chunks(host: HostArray) -> Iterator[HostArray]:
    if host.flags.c_contiguous:
        host = host.reshape(-1)
    elif host[:1].nbytes > CHUNK_BYTES:
        return (chunk for row in host for chunk in _chunks(row))
    step = CHUNK_BYTES // max(host[:1].nbytes, 1)
    return (host[start : start + step] for start in range(0, len(host), step))
