"""An SVM's kernel values, computed from dense rows wherever they are needed.

On few columns that is quicker than a cache, and a round needs nothing of the host.
"""

from __future__ import annotations

from typing import NamedTuple

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel, KernelArgument
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS
from pytest_gpuaccel.engine.svm.kernel_function import KernelFunction
from pytest_gpuaccel.engine.svm.working_sets import Batch

_TILED_KERNEL_MATRICES = Kernel.for_module(__file__, "tiled_kernel_matrices", 2)
_TILED_GRADIENTS = Kernel.for_module(__file__, "tiled_gradients", 2)

# Past so many columns in float64, matrix products and a cache are quicker.
MAX_TILED_COLUMNS = 128


class TiledKernel(NamedTuple):
    """The kernel function on the rows of `X`, in their precision."""

    device: Device
    function: KernelFunction
    X: DeviceArray

    def fill_matrices(self, batch: Batch) -> None:
        """Compute the kernel matrix within each working set."""
        n_tiles = -(-batch.round.set_size // TILE_ROWS)
        self._launch(_TILED_KERNEL_MATRICES, batch, n_tiles**2)

    def update_gradients(self, batch: Batch) -> None:
        """Apply the round's changes to every gradient."""
        n_tiles = -(-int(batch.sizes.max()) // TILE_ROWS)
        self._launch(
            _TILED_GRADIENTS, batch, n_tiles, batch.offsets, n_tiles, batch.variables.gradients
        )

    def _launch(self, kernel: Kernel, batch: Batch, n_tiles: int, *rest: KernelArgument) -> None:
        form = kernel.variant(int(self.function.name == "rbf"))
        arguments = self.X, self.X.shape[1], self.function.parameters, batch.round, *rest
        n_threads = len(batch.sizes) * n_tiles * BLOCK_THREADS
        self.device.launch(form, self.X.dtype, n_threads, *arguments)
