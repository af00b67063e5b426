"""NMF's `cd` solver: the hierarchical alternating least squares of Cichocki and Phan (2009).

It takes scikit-learn's steps. The device applies the stopping rule, so the host queues several
iterations at a time, and those past the stop change nothing.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.decomposition.nmf.problem import Factors, Penalty, Settings
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, blocks_of

_SWEEP_COORDINATES = Kernel.for_module(__file__, "sweep_coordinates")
_END_SWEEP = Kernel.for_module(__file__, "end_sweep")

_ITERATIONS_PER_WAIT = 8
# A thread's multiplications in one launch, which keeps that short with thousands of components.
_SWEEP_WORK = 1 << 20


def solve(
    device: Device,
    X: Rows,
    start: Factors,
    settings: Settings,
    shuffler: np.random.RandomState | None,
) -> tuple[Factors, int]:
    """Return the factors and the number of iterations. `X` may be streamed if `H` is fixed."""
    xp, count = device.xp, start.W.shape[1]
    # A component is a row here, so that adjacent threads read adjacent entries.
    Wt, H = (xp.ascontiguousarray(each.T) for each in start)
    sweeper, n_sweeps = _Sweeper(device, max(X.shape)), 1 if settings.on_H is None else 2
    fixed = _terms_for_rows(device, X, H) if settings.on_H is None else None
    n_done, has_stopped = 0, False
    while n_done < settings.max_iter and not has_stopped:
        n_queued = min(_ITERATIONS_PER_WAIT, settings.max_iter - n_done)
        state = shuffler.get_state(legacy=False) if shuffler else {}
        orders = device.upload(_orders(shuffler, n_queued * n_sweeps, count))
        for i in range(0, len(orders), n_sweeps):
            terms = fixed or _terms_for_rows(device, X, H)
            sweeper.sweep(Wt, *terms, settings.on_W, orders[i])
            if settings.on_H is not None:
                sweeper.sweep(H, *_terms_for_columns(device, X, Wt), settings.on_H, orders[i + 1])
            sweeper.end_iteration(settings.tol)
        n_before, (n_done, has_stopped) = n_done, sweeper.progress()
        if shuffler and n_done < n_before + n_queued:  # take back the draws that were not used
            shuffler.set_state(state)
            _orders(shuffler, (n_done - n_before) * n_sweeps, count)
    return Factors(xp.ascontiguousarray(Wt.T), xp.ascontiguousarray(H.T)), n_done


def _orders(shuffler: np.random.RandomState | None, n_sweeps: int, count: int) -> HostArray:
    order_of = shuffler.permutation if shuffler else np.arange
    return np.array([order_of(count) for _ in range(n_sweeps)], np.int64)


def _terms_for_rows(device: Device, X: Rows, H: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return `H @ X.T` and `H @ H.T`."""
    products = device.xp.empty((len(H), len(X)), H.dtype)
    for rows, block in blocks_of(X):
        if isinstance(block, CsrMatrix):
            products[:, rows] = (block @ H.T).T
        elif block is X:
            device.xp.dot(H, block.T, out=products)
        else:
            products[:, rows] = H @ block.T
    return products, device.xp.dot(H, H.T)


def _terms_for_columns(device: Device, X: Rows, Wt: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return `Wt @ X` and `Wt @ Wt.T`."""
    xp = device.xp
    products = (X.T @ Wt.T).T if isinstance(X, CsrMatrix) else xp.dot(Wt, X)
    return xp.ascontiguousarray(products, Wt.dtype), xp.dot(Wt, Wt.T)


class _Sweeper:
    """Launches the sweeps, and holds their progress on the device."""

    def __init__(self, device: Device, most_columns: int) -> None:
        self._device = device
        self._violations = device.xp.zeros(-(-most_columns // BLOCK_THREADS))
        self._progress = device.xp.zeros(3)

    def sweep(
        self,
        factor: DeviceArray,
        products: DeviceArray,
        gram: DeviceArray,
        penalty: Penalty,
        order: DeviceArray,
    ) -> None:
        """Update the factor's components in that order."""
        (count, n_columns), state = factor.shape, (self._progress, self._violations)
        step = max(_SWEEP_WORK // count, 1)
        for first in range(0, count, step):
            some = order[first : first + step]
            arguments = factor, count, n_columns, products, gram, penalty, some, len(some), *state
            self._device.launch(_SWEEP_COORDINATES, factor.dtype, n_columns, *arguments)

    def end_iteration(self, tol: float) -> None:
        """Count it, and apply the stopping rule."""
        arguments = self._violations, len(self._violations), tol, self._progress
        self._device.launch(_END_SWEEP, None, BLOCK_THREADS, *arguments)

    def progress(self) -> tuple[int, bool]:
        """Wait, and return the number of iterations and whether the fit has stopped."""
        n_iterations, has_stopped, _ = self._device.download(self._progress)
        return int(n_iterations), bool(has_stopped)
