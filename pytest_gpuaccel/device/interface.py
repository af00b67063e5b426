"""What an algorithm may ask of a device. Importing this needs no CuPy."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import DTypeLike, NDArray

DeviceArray = Any
HostArray = NDArray[Any]

BLOCK_THREADS = 256
# Enough threads to keep a large GPU busy, for kernels that stride over their data.
RESIDENT_THREADS = 1 << 18


class DeviceMemoryError(Exception):
    """The GPU ran out of memory."""


class DeviceFaultError(Exception):
    """CUDA or one of its libraries reported an error."""


class Kernel(NamedTuple):
    """A `.cu` file holding one function of the same name, written for a type `real`."""

    source: Path

    @classmethod
    def beside(cls, module_file: str, name: str) -> Kernel:
        return cls(Path(module_file).with_name(f"{name}.cu"))

    @property
    def name(self) -> str:
        return self.source.stem

    def code(self, dtype_name: str) -> str:
        real = {"float32": "float", "float64": "double"}[dtype_name]
        return (
            f"typedef {real} real;\ntypedef long long count;\n"
            f"constexpr int BLOCK_THREADS = {BLOCK_THREADS};\n"
            "#define INFINITE __longlong_as_double(0x7ff0000000000000LL)\n"
            "#define THREAD (blockIdx.x * (count)BLOCK_THREADS + threadIdx.x)\n"
            f"#line 1\n{self.source.read_text(encoding='utf-8')}"
        )


class Device(Protocol):
    description: str

    @property
    def xp(self) -> Any:
        """The array namespace."""

    @property
    def linalg(self) -> Any:
        """`xp.linalg`, with its library loaded."""

    @property
    def startup_seconds(self) -> float:
        """Time spent so far on loading libraries and compiling."""

    def session(self, *, alone: bool = False) -> AbstractContextManager[None]:
        """Wait for the work inside, and raise this module's errors in place of CUDA's.

        With `alone`, first wait until no other thread or process of ours is in a session.
        """

    def release_memory(self) -> None:
        """Give back what the allocator has cached, if it is enough for other processes to miss."""

    def upload(self, array: HostArray | DeviceArray) -> DeviceArray:
        """A C-ordered copy on the device, which the caller may overwrite."""

    def download(self, array: DeviceArray) -> HostArray:
        """A copy on the host."""

    def launch(self, kernel: Kernel, dtype: DTypeLike, threads: int, *args: Any) -> None:
        """Run at least `threads` threads. An int is a `count`, a float a double, None null."""


def is_cupy_array(value: object) -> bool:
    array_type = getattr(sys.modules.get("cupy"), "ndarray", None)
    return array_type is not None and isinstance(value, array_type)
