"""An SVM's kernel function between rows. Its formulas are in kernels/kernel_function.cuh."""

from __future__ import annotations

from typing import NamedTuple, cast

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

_APPLY_KERNEL = Kernel.for_module(__file__, "apply_kernel")
_KERNEL_VALUES = Kernel.for_module(__file__, "kernel_values")
_SPARSE_DOTS = Kernel.for_module(__file__, "sparse_dots")

# As in kernel_function.cuh.
_KINDS = {"linear": 0, "precomputed": 0, "poly": 1, "rbf": 2, "sigmoid": 3}
# As in apply_kernel.cu.
_SPAN = 8 * BLOCK_THREADS
# Up to so many pairs of rows, one kernel is quicker than the launches around a matrix product.
_FEW_PAIRS = 1 << 17


class KernelFunction(NamedTuple):
    """An estimator's `kernel` and the parameters that go with it."""

    name: str
    gamma: float
    coef0: float
    degree: int

    @property
    def parameters(self) -> _KernelParameters:
        """The struct in kernel_function.cuh."""
        kind, gamma, coef0 = _KINDS[self.name], float(self.gamma), float(self.coef0)
        return _KernelParameters(kind, gamma, coef0, int(self.degree))


class CacheDestination(NamedTuple):
    """Where to store the values of some of the fixed rows with all of them, in float32."""

    row_indices: DeviceArray
    # For each of those, its row of `values`.
    slots: DeviceArray
    values: DeviceArray
    # For each fixed row, its value with itself in float64.
    diagonal: DeviceArray


class _KernelParameters(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


class KernelEvaluator:
    """The kernel function between any rows and the fixed rows `Y`, all in float64.

    With no `Y` the kernel is precomputed, and the rows hold its values already.
    """

    def __init__(self, device: Device, function: KernelFunction, Y: Matrix | None) -> None:
        self._device, self._Y = device, Y
        self._needs_norms, self._parameters = function.name == "rbf", function.parameters
        self.fixed_squared_norms = None if Y is None else self.squared_norms(Y)

    @property
    def nbytes(self) -> int:
        """The memory of the fixed rows, their norms, and a sparse matrix's transpose."""
        Y = self._Y
        held = Y, self.fixed_squared_norms, Y.T if isinstance(Y, CsrMatrix) else None
        return sum(each.nbytes for each in held if each is not None)

    def values(self, X: Matrix, origin: DeviceArray | None) -> DeviceArray:
        """Return the function between the rows, less any `origin`, and each of the fixed rows."""
        Y = self._Y
        assert Y is not None
        if isinstance(X, CsrMatrix) or isinstance(Y, CsrMatrix) or len(X) * len(Y) > _FEW_PAIRS:
            X = X if origin is None else cast("DeviceArray", X) - origin
            return self.apply(self.dot_products(X), self.squared_norms(X))
        values = self._device.xp.empty((len(X), len(Y)))
        arguments = X, *X.shape, origin, Y, len(Y), self._parameters, values
        self._device.launch(_KERNEL_VALUES, None, values.size * WARP_SIZE, *arguments)
        return values

    def squared_norms(self, X: Matrix) -> DeviceArray | None:
        """Return the rows' squared norms, if the function needs them."""
        if not self._needs_norms:
            return None
        if isinstance(X, CsrMatrix):
            return X.squared_lengths
        return (X * X) @ self._device.xp.ones(X.shape[1])

    def dot_products(self, X: Matrix, row_indices: DeviceArray | None = None) -> DeviceArray:
        """Return `X[row_indices] @ Y.T`. `X` can be sparse only where `Y` is."""
        xp, Y = self._device.xp, self._Y
        if not isinstance(Y, CsrMatrix):
            assert not isinstance(X, CsrMatrix)
            rows = X if row_indices is None else xp.take(X, row_indices, axis=0)
            return rows if Y is None else rows @ Y.T
        products = xp.zeros((len(X if row_indices is None else row_indices), len(Y)))
        arguments = *csr_arrays(X), X.shape[1], row_indices, *csr_arrays(Y.T), len(Y), products
        self._device.launch(_SPARSE_DOTS, None, len(products) * BLOCK_THREADS, *arguments)
        return products

    def apply(
        self,
        products: DeviceArray,
        squared_norms: DeviceArray | None,
        destination: CacheDestination | None = None,
    ) -> DeviceArray:
        """Turn dot products into the function's values: in place, or into `destination`.

        `squared_norms` are those of the products' rows, or with a destination those of `Y`.
        """
        n_rows, n_columns = products.shape
        norms = squared_norms, self.fixed_squared_norms
        arguments = products, n_columns, self._parameters, *norms, *(destination or (None,) * 4)
        threads = n_rows * -(-n_columns // _SPAN) * BLOCK_THREADS
        self._device.launch(_APPLY_KERNEL, None, threads, *arguments)
        return products
