"""The real device: one NVIDIA GPU, through CuPy."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any

import cupy
import cupy.cuda.nvtx
import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device import cusolver, watchdog
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.files import sparing_fake_files
from pytest_gpuaccel.device.interchange import is_out_of_memory
from pytest_gpuaccel.device.interface import DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel, KernelArgument, pack
from pytest_gpuaccel.device.meter import Meter
from pytest_gpuaccel.device.pipeline import (
    PIPELINED_BYTES,
    download_blocks,
    map_blocks,
    upload_blocks,
)
from pytest_gpuaccel.device.sharing import GpuLock
from pytest_gpuaccel.device.startup import StartupClock
from pytest_gpuaccel.device.transfer import STAGED_BYTES, Stager
from pytest_gpuaccel.settings import float64_speed_from_environment

# How the runtime, the driver, cuBLAS and cuSOLVER each say "out of memory".
_MEMORY_STATUSES = ("MemoryAllocation", "OUT_OF_MEMORY", "ALLOC_FAILED")
_FLOAT32_OVER_FLOAT64 = 87  # cudaDevAttrSingleToDoublePrecisionPerfRatio
_HAS_TIMEOUT = 17  # cudaDevAttrKernelExecTimeout
_NOT_READY = 600  # cudaErrorNotReady
# Even the shortest sleep would add a twentieth to a wait of this length.
_SPIN_SECONDS = 0.002
_PEAK_PRECISION = 50
_MAX_CACHED_BYTES = 256 << 20
_RANGE_COLOUR = 0xFF2B9348  # ARGB


def gpu_for(worker_index: int) -> int:
    """Return the number of the GPU that this worker uses. Workers take the GPUs in rotation."""
    return (cupy.cuda.runtime.getDevice() + worker_index) % cupy.cuda.runtime.getDeviceCount()


def avoids_float64(gpu: int) -> bool:
    """Tell whether to work on float32 input in float32, as most GPUs are 32 times faster so."""
    runtime, speed = cupy.cuda.runtime, float64_speed_from_environment()
    ratio = runtime.deviceGetAttribute(_FLOAT32_OVER_FLOAT64, gpu)
    # With this, CuPy's float32 products keep only 11 bits of each value.
    rounds_products = int(os.environ.get("CUPY_TF32", "0")) > 0
    return (ratio > 4 if speed == "auto" else speed == "slow") and not rounds_products


def _address(array: Any) -> int:
    if not array._c_contiguous:  # `flags` takes five times as long
        raise ValueError("a kernel needs C-ordered arrays")
    return array.data.ptr


def _as_argument(argument: Any) -> Any:
    """CuPy passes a NumPy array of one element by value, which makes it a struct."""
    if isinstance(argument, tuple):
        packed = pack(argument, _address)
        return np.frombuffer(packed, _struct_dtype(len(packed)))
    if type(argument) is cupy.ndarray:
        _address(argument)
    return argument


@cache
def _struct_dtype(size: int) -> np.dtype[Any]:
    return np.dtype((np.void, size))


class CudaDevice:
    """The `Device` protocol on one GPU."""

    xp = cupy

    def __init__(self, worker_index: int, began: float) -> None:
        """Prove that the compiler and cuBLAS work. `began` is when start-up began."""
        self.index = gpu_for(worker_index)
        self.n_gpus = cupy.cuda.runtime.getDeviceCount()
        self._bus_id = cupy.cuda.Device(self.index).pci_bus_id
        self._clock, self._compile_clock = StartupClock(), StartupClock()
        self._pool = cupy.get_default_memory_pool()
        self.meter = Meter()
        self._kernels: dict[tuple[Kernel, Any, bool], Any] = {}
        properties = cupy.cuda.runtime.getDeviceProperties(self.index)
        self.description = properties["name"].decode()
        self.has_tensor_cores = (properties["major"], properties["minor"]) >= (7, 5)
        self.has_slow_float64 = avoids_float64(self.index)
        self.has_watchdog = bool(cupy.cuda.runtime.deviceGetAttribute(_HAS_TIMEOUT, self.index))
        self._n_resident_blocks = 4 * properties["multiProcessorCount"]
        self._time_cupys_compiler()
        with cupy.cuda.Device(self.index) as device:
            self._card_bytes = device.mem_info[1]
            self._lasting_stream = cupy.cuda.Stream(non_blocking=True)
            for dtype in (np.float32, np.float64):
                square = self.upload(np.eye(8, dtype=dtype))
                self.download(square @ square + square)
        self.meter.take()
        self._clock.advance_to(time.perf_counter() - began)

    @property
    def total_bytes(self) -> int:
        with cupy.cuda.Device(self.index):  # the pool has a limit for each GPU
            return min(self._card_bytes, self._pool.get_limit() or sys.maxsize)

    @property
    def startup_seconds(self) -> float:
        return self._clock.seconds

    @property
    def own_startup_seconds(self) -> float:
        return self._clock.on_thread.seconds

    @property
    def compile_seconds(self) -> float:
        return self._compile_clock.seconds

    def begin_range(self, name: str) -> int:
        return cupy.cuda.nvtx.RangeStart(name, _RANGE_COLOUR)

    def end_range(self, handle: int) -> None:
        cupy.cuda.nvtx.RangeEnd(handle)

    @cached_property
    def linalg(self) -> Any:
        square = cupy.asarray(np.eye(8))
        for function in (cupy.linalg.eigh, cupy.linalg.qr, cupy.linalg.svd):
            self._clock.timed(function)(square)
        return cupy.linalg

    @contextmanager
    def session(self, *, alone: bool = False) -> Iterator[None]:
        try:
            with (
                GpuLock(self._bus_id, alone=alone),
                cupy.cuda.Device(self.index),
                cupy.cuda.using_allocator(partial(self._allocate, cupy.cuda.get_allocator())),
            ):
                yield
                cupy.cuda.get_current_stream().synchronize()
                self.release_memory()
        except Exception as error:
            if not type(error).__module__.startswith("cupy"):
                raise
            if isinstance(error, MemoryError) or any(s in str(error) for s in _MEMORY_STATUSES):
                raise DeviceMemoryError from error
            raise DeviceFaultError(f"{type(error).__name__}: {error}") from error

    def on_stream(self, handle: int | None) -> AbstractContextManager[None]:
        if handle is None:
            return nullcontext()
        theirs = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        stream = cupy.cuda.Stream.from_external(theirs) if handle else cupy.cuda.Stream.null
        return self._using(stream)

    @contextmanager
    def _using(self, stream: Any) -> Iterator[None]:
        """Leaving `with stream` would forget a stream that the user chose with `use()`."""
        with cupy.cuda.Device(self.index):
            previous = cupy.cuda.get_current_stream()
            stream.use()
        try:
            yield
        finally:
            with cupy.cuda.Device(self.index):
                previous.use()

    def move(self, array: Any, gpu: int) -> DeviceArray:
        if array.device.id == gpu:
            return array
        # A stream waits for no work on another GPU.
        with array.device:
            array = array.astype(array.dtype, order="C", copy=False)
            cupy.cuda.get_current_stream().synchronize()
        with cupy.cuda.Device(gpu):
            copy = array.copy()
            cupy.cuda.get_current_stream().synchronize()
        return copy

    @contextmanager
    def lasting(self) -> Iterator[None]:
        # The pool has an arena for each stream. In the call's own, a small array could be cut from
        # a large cached block, and keep all of that from being given back.
        self.release_memory()
        with self._using(self._lasting_stream):
            try:
                yield
            finally:
                self._lasting_stream.synchronize()

    def wait(self, stop_flag: Any = None) -> None:
        stream, began = cupy.cuda.get_current_stream(), time.perf_counter()
        try:
            while cupy.cuda.runtime.streamQuery(stream.ptr) == _NOT_READY:
                if (waited := time.perf_counter() - began) > _SPIN_SECONDS:
                    time.sleep(min(waited / 50, 0.05))
        except BaseException:
            if stop_flag is not None:
                # A copy, since filling would need a processor that the kernel may hold.
                beside = cupy.cuda.Stream(non_blocking=True)
                stop_flag.set(np.ones(stop_flag.shape, stop_flag.dtype), beside)
                beside.synchronize()
            raise
        finally:
            stream.synchronize()  # its memory must not be reused while it runs

    def is_lost(self) -> bool:
        try:
            with cupy.cuda.Device(self.index):
                cupy.cuda.runtime.deviceSynchronize()
        except cupy.cuda.runtime.CUDARuntimeError:
            return True
        return False

    def release_memory(self) -> None:
        with cupy.cuda.Device(self.index):
            if self._pool.free_bytes() > _MAX_CACHED_BYTES:
                self._pool.free_all_blocks()

    def available_bytes(self) -> int:
        with cupy.cuda.Device(self.index) as device:
            self._pool.free_all_blocks()
            # What is still cached lies in blocks that are partly in use.
            on_card = device.mem_info[0] + self._pool.free_bytes()
            return max(min(on_card, self.total_bytes - self._pool.used_bytes()), 0)

    def upload(self, array: HostArray | DeviceArray) -> DeviceArray:
        if is_cupy_array(array):
            return cupy.array(array, order="C")
        assert isinstance(array, np.ndarray)
        if array.nbytes >= STAGED_BYTES and array.flags.fnc:
            # As in most data frames. The GPU transposes far faster than the host.
            return cupy.ascontiguousarray(self.upload(array.T).T)
        copy = cupy.empty(array.shape, array.dtype)
        self.meter.bytes_to_gpu += array.nbytes
        if array.nbytes >= STAGED_BYTES:
            self._stager.start_upload([array], copy).finish()
        elif array.size:
            copy.set(np.asarray(array, order="C"))
        return copy

    def upload_joined(self, parts: Sequence[HostArray]) -> DeviceArray:
        if sum(part.nbytes for part in parts) < STAGED_BYTES // 4:
            return self.upload(np.concatenate(parts))
        joined = cupy.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
        self.meter.bytes_to_gpu += joined.nbytes
        self._stager.start_upload(parts, joined).finish()
        return joined

    def download(self, array: DeviceArray) -> HostArray:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        self.meter.bytes_from_gpu += array.nbytes
        if array.nbytes < STAGED_BYTES:
            return array.get()
        copy = np.empty(array.shape, array.dtype)
        self._stager.start_download(cupy.ascontiguousarray(array), copy).finish()
        return copy

    def upload_blocks(
        self, blocks: Iterable[Sequence[HostArray]]
    ) -> Generator[list[DeviceArray], None, None]:
        def counted(block: Sequence[HostArray]) -> Sequence[HostArray]:
            self.meter.bytes_to_gpu += sum(array.nbytes for array in block)
            return block

        return upload_blocks(self._stager, map(counted, blocks))

    def download_blocks(self, blocks: Iterable[DeviceArray], n_rows: int) -> HostArray:
        output = download_blocks(self._stager, blocks, n_rows)
        self.meter.bytes_from_gpu += output.nbytes
        return output

    def map_rows(
        self, array: HostArray, compute: Callable[[DeviceArray], DeviceArray]
    ) -> HostArray:
        if array.nbytes < PIPELINED_BYTES or array.flags.fnc:
            return self.download(compute(self.upload(array)))
        output = map_blocks(self._stager, array, compute)
        self.meter.bytes_to_gpu += array.nbytes
        self.meter.bytes_from_gpu += output.nbytes
        return output

    def cholesky(self, matrix: DeviceArray) -> bool:
        _ = self.linalg  # so that loading the library counts as start-up
        return cusolver.factorize(matrix)

    def cholesky_solve(self, factor: DeviceArray, targets: DeviceArray) -> DeviceArray:
        return cusolver.substitute(factor, targets)

    def launch(
        self, kernel: Kernel, dtype: DTypeLike | None, threads: int, *args: KernelArgument
    ) -> None:
        in_pieces = self.has_watchdog and not kernel.is_cooperative
        compiled = self._kernels.get((kernel, dtype, in_pieces))
        if compiled is None:
            code = kernel.code(dtype)
            code = watchdog.with_block_range(code, kernel.name) if in_pieces else code
            compiled = cupy.RawKernel(code, kernel.name)
            self._as_compiling(compiled.compile)()
            self._kernels[kernel, dtype, in_pieces] = compiled
        given: Sequence[Any] = args
        passed = [
            arg
            if type(arg) is int or (type(arg) is cupy.ndarray and arg._c_contiguous)
            else _as_argument(arg)
            for arg in given
        ]
        n_blocks = -(-threads // BLOCK_THREADS)
        if in_pieces:
            launch = partial(self._launch_piece, compiled, n_blocks, passed)
            watchdog.launch_in_pieces(n_blocks, self._n_resident_blocks, launch)
        else:
            compiled((n_blocks,), (BLOCK_THREADS,), tuple(passed))

    def _launch_piece(
        self, compiled: Any, n_blocks: int, passed: list[Any], begin: int, end: int
    ) -> Callable[[], float]:
        began = cupy.cuda.get_current_stream().record()
        compiled((n_blocks,), (BLOCK_THREADS,), (*passed, begin, end))

        def seconds() -> float:
            ended = cupy.cuda.get_current_stream().record()
            ended.synchronize()
            return float(cupy.cuda.get_elapsed_time(began, ended)) / 1000

        return seconds

    @cached_property
    def _stager(self) -> Stager:
        return self._clock.timed(Stager)(self.index)

    def _allocate(self, allocator: Callable[[int], Any], size: int) -> Any:
        # A `MemoryHook` would make four Python calls for each array.
        try:
            memory, meter = allocator(size), self.meter
        except Exception as error:
            if is_out_of_memory(error):  # in CuPy's words, whether it is RMM's allocator or torch's
                raise cupy.cuda.memory.OutOfMemoryError(size, self._pool.total_bytes()) from error
            raise
        meter.unseen_bytes += size
        if meter.unseen_bytes * _PEAK_PRECISION > meter.peak_bytes:  # asking the pool takes a lock
            meter.peak_bytes, meter.unseen_bytes = max(meter.peak_bytes, self._pool.used_bytes()), 0
        return memory

    def _as_compiling(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._clock.timed(self._compile_clock.timed(function))

    def _time_cupys_compiler(self) -> None:
        # CuPy compiles each of its operations on first use, and has no public hook for that.
        compiler = cupy.cuda.compiler
        if hasattr(compiler, "_compile_module_with_cache"):
            timed = self._as_compiling(sparing_fake_files(compiler._compile_module_with_cache))
            compiler._compile_module_with_cache = timed
