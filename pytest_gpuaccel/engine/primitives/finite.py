"""Looking for infinity and NaN on the device."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays

_FIND_NONFINITE = Kernel.for_module(__file__, "find_nonfinite")


class FiniteCheck:
    """Looks through any number of matrices, and waits for the device only to give its answer."""

    def __init__(self, device: Device, *, allow_nan: bool = False) -> None:
        self._device, self._allow_nan = device, int(allow_nan)
        self._found = device.xp.zeros(1, np.int32)

    def add(self, X: Matrix) -> None:
        """Look through its stored values."""
        array = csr_arrays(X)[0]
        if array.size:
            arguments = array, array.size, self._allow_nan, self._found
            threads = min(array.size, RESIDENT_THREADS)
            self._device.launch(_FIND_NONFINITE, array.dtype, threads, *arguments)

    def passes(self) -> bool:
        """Tell whether no value so far was infinite, or NaN unless that is allowed."""
        return not self._device.download(self._found)[0]
