"""Conjugate gradients for a positive definite system `A x = b`, with a diagonal preconditioner D.

From x = 0, r = b, p = r / D and rho = r . (r / D), each iteration computes

    q = A p,   x += (rho / p.q) p,   r -= (rho / p.q) q,   p = r / D + (new rho / rho) p

until rho has fallen to `rtol**2` of its first value.

`solve` keeps its vectors on the host, so that only `A p` launches kernels. `solve_batch` keeps
them on the device, so that many long vectors share each launch and only their dot products travel.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device

_EPSILON = float(np.finfo(np.float64).eps)


def solve(
    matvec: Callable[[HostArray], HostArray],
    b: HostArray,
    rtol: float,
    max_iter: int,
    diagonal: HostArray | float = 1.0,
) -> HostArray:
    """Solve one system. Stop early at a direction along which `A` is not positive."""
    x, r = np.zeros_like(b), b.copy()
    p = r / diagonal
    rho = r @ p
    threshold = max(rtol, _EPSILON) ** 2 * rho
    for _ in range(max_iter):
        if rho < threshold or not rho:
            break
        q = matvec(p)
        if (curvature := p @ q) <= 0:
            break
        x += rho / curvature * p
        r -= rho / curvature * q
        previous_rho, rho = rho, r @ (r / diagonal)
        p = r / diagonal + rho / previous_rho * p
    return x


def solve_batch(
    device: Device,
    matvec: Callable[[DeviceArray], DeviceArray],
    b: DeviceArray,
    rtol: float,
    max_iter: int,
    diagonal: DeviceArray,
    is_active: HostArray,
) -> DeviceArray:
    """Solve a system for each row of `b`, which is overwritten. Inactive rows get zeros."""

    def dots(left: DeviceArray, right: DeviceArray) -> HostArray:
        return device.download((left * right).sum(axis=1))

    def ratios(numerators: HostArray, denominators: HostArray, where: HostArray) -> DeviceArray:
        quotients = np.where(where, numerators / np.where(where, denominators, 1), 0)
        return device.upload(quotients[:, None])

    x, r = device.xp.zeros(b.shape), b
    p = r / diagonal
    rho = dots(r, p)
    threshold = rtol**2 * rho
    for _ in range(max_iter):
        is_active = is_active & (rho > threshold)
        if not is_active.any():
            break
        q = matvec(p)
        step_sizes = ratios(rho, dots(p, q), is_active)
        x += step_sizes * p
        r -= step_sizes * q
        z = r / diagonal
        previous_rho, rho = rho, dots(r, z)
        p = z + ratios(rho, previous_rho, is_active) * p
    return x
