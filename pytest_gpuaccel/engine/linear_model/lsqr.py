"""LSQR (Paige and Saunders, 1982), which minimises `|A x - b|^2 + alpha |x|^2` by products with A.

Each iteration extends the Golub-Kahan bidiagonalisation of A, which begins with u = b / |b|:

    subdiagonal * u = A v - diagonal * u        diagonal * v = A' u - subdiagonal * v

where the two numbers make u and v unit vectors. Plane rotations then update the solution of the
bidiagonal problem. The stopping rules are the paper's, with `atol = btol = tol`.

The names are those of the paper and of `scipy.sparse.linalg.lsqr`, except that their alpha and beta
are `diagonal` and `subdiagonal`. Only u, which has an entry for each sample, is on the device.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.linear_model.operators import CenteredOperator
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData

_EPSILON = float(np.finfo(np.float64).eps)
# SciPy's default `conlim`, past which LSQR gives up.
_MAX_CONDITION = 1e8
# Times the median norm. Scaling every column would scatter the penalty's equal eigenvalues.
_MAX_COLUMN_NORM = 1e3


def solve(
    data: CenteredData, alphas: HostArray, tol: float, max_iter: int, *, precondition: bool = False
) -> tuple[HostArray, HostArray]:
    """Return a row of coefficients for each target and its alpha, and each one's iterations.

    The stopping rules go by the matrix's norm. Beside one huge column, such as a timestamp, they
    hold before the others have been fitted. With `precondition`, such columns are scaled down
    first: use it where LSQR stands in for a solver that finds the optimum.
    """
    operator = CenteredOperator(data)
    scales = _column_scales(data) if precondition else None
    results = [
        _lsqr(operator.matvec, operator.rmatvec, target, alpha, tol, max_iter)
        if scales is None or scales.min() == 1
        else _scaled_lsqr(operator, scales, target, alpha, tol, max_iter)
        for target, alpha in zip(operator.targets, alphas.tolist(), strict=True)
    ]
    return np.stack([x for x, _ in results]), np.array([n for _, n in results], np.int32)


def _column_scales(data: CenteredData) -> HostArray:
    moments = columns.moments(data.device, data.parts[0], data.weights, data.means[0])
    norms = np.sqrt(moments.squares)
    limit = _MAX_COLUMN_NORM * np.median(norms[norms > 0]) if norms.any() else 1.0
    return limit / np.maximum(norms, limit)


def _scaled_lsqr(
    operator: CenteredOperator,
    scales: HostArray,
    b: DeviceArray,
    alpha: float,
    tol: float,
    max_iter: int,
) -> tuple[HostArray, int]:
    """Solve for `x / scales`, with the penalty as further rows under the scaled columns."""
    device, xp, n_samples = operator.device, operator.device.xp, operator.n_samples
    penalty = math.sqrt(alpha) * scales

    def matvec(v: HostArray) -> DeviceArray:
        return xp.concatenate((operator.matvec(v * scales), device.upload(v * penalty)))

    def rmatvec(u: DeviceArray) -> tuple[HostArray, float]:
        product, norm = operator.rmatvec(u[:n_samples])
        rest = device.download(u[n_samples:])
        return product * scales + rest * penalty, math.hypot(norm, np.linalg.norm(rest))

    padded = xp.concatenate([b, xp.zeros(operator.n_features)])
    x, n_iter = _lsqr(matvec, rmatvec, padded, 0.0, tol, max_iter)
    return x * scales, n_iter


def _lsqr(
    matvec: Callable[[HostArray], DeviceArray],
    rmatvec: Callable[[DeviceArray], tuple[HostArray, float]],
    b: DeviceArray,
    alpha: float,
    tol: float,
    max_iter: int,
) -> tuple[HostArray, int]:
    """Return x and the number of iterations. `rmatvec` also gives its argument's norm."""
    tol, damp = max(tol, _EPSILON / 2), math.sqrt(alpha)
    v, b_norm = rmatvec(b)
    x = np.zeros(len(v))
    if not v.any():
        return x, 0
    u = b / b_norm
    diagonal, v = _normalize(v / b_norm)
    w, rhobar, phibar = v, diagonal, b_norm
    a_norm_squared = psi_squared = inverse_norm_squared = 0.0
    for n_iter in range(1, max_iter + 1):
        # One more step of bidiagonalisation.
        u = matvec(v) - diagonal * u
        product, subdiagonal = rmatvec(u)
        a_norm_squared += diagonal**2 + subdiagonal**2 + alpha
        if subdiagonal:
            u /= subdiagonal
            diagonal, v = _normalize(product / subdiagonal - subdiagonal * v)
        # One rotation removes the damping, and another the entry below the diagonal.
        rhobar1 = math.hypot(rhobar, damp)
        psi_squared += (damp / rhobar1 * phibar) ** 2
        phibar *= rhobar / rhobar1
        rho = math.hypot(rhobar1, subdiagonal)
        cosine, sine = rhobar1 / rho, subdiagonal / rho
        phi, phibar, rhobar = cosine * phibar, sine * phibar, -cosine * diagonal
        x += phi / rho * w
        inverse_norm_squared += w @ w / rho**2
        w = v - sine * diagonal / rho * w

        a_norm, r_norm = math.sqrt(a_norm_squared), math.sqrt(phibar**2 + psi_squared)
        if (
            r_norm <= tol * (b_norm + a_norm * np.linalg.norm(x))
            or abs(diagonal * sine * phi) <= tol * a_norm * r_norm
            or a_norm * math.sqrt(inverse_norm_squared) >= _MAX_CONDITION
        ):
            return x, n_iter
    return x, max_iter


def _normalize(vector: HostArray) -> tuple[float, HostArray]:
    norm = float(np.linalg.norm(vector))
    return norm, vector / (norm or 1)
