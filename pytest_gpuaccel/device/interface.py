"""What an algorithm may ask of a device. Importing this needs no CuPy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pytest_gpuaccel.device.files import read_source
from pytest_gpuaccel.device.meter import Meter

DeviceArray = Any
HostArray = NDArray[Any]

BLOCK_THREADS = 256
WARP_THREADS = 32
# Enough threads to keep a large GPU busy, for kernels that stride over their data.
RESIDENT_THREADS = 1 << 18
# For kernels that number rows in 32 bits. None does so for all the elements.
MOST_ROWS = 1 << 29
# For those that find a tile's rows by 32-bit offsets.
MOST_COLUMNS = 1 << 22
# DLPack's numbers for CUDA's own memory, and for its managed memory.
_DLPACK_CUDA = (2, 13)
_C_TYPES = {"float32": "float", "float64": "double"}


class DeviceMemoryError(Exception):
    """The GPU ran out of memory."""


class DeviceFaultError(Exception):
    """CUDA or one of its libraries reported an error."""


class Kernel(NamedTuple):
    """A `.cu` file holding one kernel of the same name, which may be written for a type `real`.

    It is compiled once for each value of `VARIANT` that is used, from 0 up to `variants`.
    """

    source: Path
    variants: int = 1
    chosen: int = 0

    @classmethod
    def beside(cls, module_file: str, name: str, variants: int = 1) -> Kernel:
        return cls(Path(module_file).with_name(f"{name}.cu"), variants)

    @property
    def name(self) -> str:
        return self.source.stem

    def variant(self, chosen: int) -> Kernel:
        return self._replace(chosen=chosen)

    def code(self, dtype: DTypeLike | None) -> str:
        """With its headers written out, so that a cache notices when one changes."""
        real = "" if dtype is None else f"typedef {_C_TYPES[np.dtype(dtype).name]} real;\n"
        return (
            f"{real}typedef long long count;\n"
            f"constexpr int BLOCK_THREADS = {BLOCK_THREADS};\n"
            f"#define VARIANT {self.chosen}\n"
            "#define DEVICE __device__ __forceinline__\n"
            "#define INFINITE __longlong_as_double(0x7ff0000000000000LL)\n"
            "#define THREAD (blockIdx.x * (count)BLOCK_THREADS + threadIdx.x)\n"
            f"{_with_headers(self.source)}"
        )


def _with_headers(source: Path) -> str:
    lines = [f'#line 1 "{source.name}"']
    for number, line in enumerate(read_source(source).splitlines(), 1):
        if line.startswith('#include "'):
            header = _with_headers(source.parent / line.split('"')[1])
            line = f'{header}#line {number + 1} "{source.name}"'
        lines.append(line)
    return "\n".join([*lines, ""])


class Device(Protocol):
    description: str
    meter: Meter

    @property
    def xp(self) -> Any:
        """The array namespace."""

    @property
    def linalg(self) -> Any:
        """`xp.linalg`, with its library loaded."""

    @property
    def startup_seconds(self) -> float:
        """Time spent so far on loading libraries and compiling."""

    @property
    def own_startup_seconds(self) -> float:
        """The part of it that this thread spent."""

    @property
    def compile_seconds(self) -> float:
        """The part of it that went on compiling."""

    def begin_range(self, name: str) -> int:
        """Begin an NVTX range."""

    def end_range(self, handle: int) -> None:
        """End one, on any thread."""

    def session(self, *, alone: bool = False) -> AbstractContextManager[None]:
        """Wait for the work inside, and raise this module's errors in place of CUDA's.

        With `alone`, first wait until no other thread or process of ours is in a session.
        """

    def wait(self, stop_flag: DeviceArray = None) -> None:
        """For the work so far, open to Ctrl-C; which sets `stop_flag`, for a kernel to see."""

    def is_lost(self) -> bool:
        """Whether an error has left the GPU unusable for the rest of this process."""

    def release_memory(self) -> None:
        """Give back what the allocator has cached, if it is enough for other processes to miss."""

    def upload(self, array: HostArray | DeviceArray) -> DeviceArray:
        """A C-ordered copy on the device, which the caller may overwrite."""

    def upload_joined(self, parts: Sequence[HostArray]) -> DeviceArray:
        """As `upload` of their concatenation."""

    def download(self, array: DeviceArray) -> HostArray:
        """A copy on the host."""

    def map_rows(
        self, array: HostArray, compute: Callable[[DeviceArray], DeviceArray]
    ) -> HostArray:
        """As `download(compute(upload(array)))`, where each row's result needs only that row.

        A large array goes in blocks: one is computed while others travel, in both directions.
        """

    def launch(self, kernel: Kernel, dtype: DTypeLike | None, threads: int, *args: Any) -> None:
        """Run at least `threads` threads. An int is a `count`, a float a double, None null."""


def is_cupy_array(value: object) -> bool:
    array_type = getattr(sys.modules.get("cupy"), "ndarray", None)
    return array_type is not None and isinstance(value, array_type)


def is_on_cuda(value: Any) -> bool:
    """For an array of any library."""
    where = getattr(type(value), "__dlpack_device__", None)
    try:
        return where is not None and int(where(value)[0]) in _DLPACK_CUDA
    except (ValueError, RuntimeError, BufferError):  # a device that DLPack has no number for
        return False
