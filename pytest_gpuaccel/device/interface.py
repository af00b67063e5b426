"""What an algorithm may ask of a device. Importing this needs no CuPy."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import ArrayNamespace, DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel, KernelArgument
from pytest_gpuaccel.device.meter import Meter

# For kernels that number rows in 32 bits. None does so for all the elements.
MAX_ROWS = 1 << 29
# For those that find a tile's rows by 32-bit offsets.
MAX_COLUMNS = 1 << 22


class DeviceMemoryError(Exception):
    """The GPU ran out of memory."""


class DeviceFaultError(Exception):
    """CUDA or one of its libraries reported an error."""


class Device(Protocol):
    """One GPU, or in the tests a NumPy stand-in for one."""

    description: str
    # Its number among the GPUs that this process can see.
    index: int
    # How many GPUs this process can see, this one included.
    n_gpus: int
    # Whether it has instructions for matrix products in float16.
    has_tensor_cores: bool
    # Whether work on float32 input that outgrows the input is to be done in float32.
    has_slow_float64: bool
    meter: Meter

    @property
    def total_bytes(self) -> int:
        """Its memory, or the memory pool's present limit where that is less."""

    @property
    def xp(self) -> ArrayNamespace:
        """The array namespace, which is `cupy` on a GPU."""

    @property
    def linalg(self) -> ArrayNamespace:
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
        """End an NVTX range, on any thread."""

    def session(self, *, alone: bool = False) -> AbstractContextManager[None]:
        """Wait for the work inside, and raise this module's errors in place of CUDA's.

        With `alone`, first wait until no other thread or process of ours is in a session.
        """

    def on_stream(self, handle: int | None) -> AbstractContextManager[object]:
        """Do the work inside on another library's stream, or with None on the current one."""

    def move(self, array: DeviceArray, gpu: int) -> DeviceArray:
        """Return the array if it is on that GPU, and otherwise a finished copy there."""

    def lasting(self) -> AbstractContextManager[None]:
        """Make arrays from host data that outlive the call, and that any stream may read."""

    def wait(self, stop_flag: DeviceArray | None = None) -> None:
        """Wait for the work so far. Ctrl-C interrupts that, and sets `stop_flag` for a kernel."""

    def is_lost(self) -> bool:
        """Tell whether an error has left the GPU unusable for the rest of this process."""

    def release_memory(self) -> None:
        """Give back what the allocator has cached, if it is enough for other processes to miss."""

    def available_bytes(self) -> int:
        """Give back what the allocator has cached, and return how much could be allocated now."""

    def upload(self, array: HostArray | DeviceArray) -> DeviceArray:
        """Return a C-ordered copy on the device, which the caller may overwrite."""

    def upload_joined(self, parts: Sequence[HostArray]) -> DeviceArray:
        """Upload the concatenation of the parts, without making it on the host."""

    def download(self, array: DeviceArray) -> HostArray:
        """Return a copy on the host."""

    def upload_blocks(
        self, blocks: Iterable[Sequence[HostArray]]
    ) -> Generator[list[DeviceArray], None, None]:
        """Yield the uploads of each block's arrays, while those of the next two blocks travel."""

    def download_blocks(self, blocks: Iterable[DeviceArray], n_rows: int) -> HostArray:
        """Join blocks of `n_rows` rows in all. Each travels while the next ones are computed."""

    def map_rows(
        self, array: HostArray, compute: Callable[[DeviceArray], DeviceArray]
    ) -> HostArray:
        """As `download(compute(upload(array)))`, where each row's result needs only that row.

        A large array goes in blocks: one is computed while others travel, in both directions.
        """

    def cholesky(self, matrix: DeviceArray) -> bool:
        """Factorise a C-ordered matrix in place, and tell whether it is positive definite.

        Its upper triangle is read, and becomes the factor. The rest is undefined afterwards.
        """

    def cholesky_solve(self, factor: DeviceArray, targets: DeviceArray) -> DeviceArray:
        """Return the factorised system's solution for each row of `targets`."""

    def launch(
        self, kernel: Kernel, dtype: DTypeLike | None, threads: int, *args: KernelArgument
    ) -> None:
        """Run a kernel with `real` as `dtype`, on as many blocks as `threads` threads need."""
