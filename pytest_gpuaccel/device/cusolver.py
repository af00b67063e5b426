"""cuSOLVER's Cholesky factorisation in place. `cupy.linalg` has only a slower one, on a copy.

A C-ordered matrix's upper triangle is the lower one of the column-major matrix that cuSOLVER sees.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np


def _routine(name: str, matrix: Any, *arguments: int) -> Any:
    function = getattr(cupy.cuda.cusolver, ("s" if matrix.dtype == np.float32 else "d") + name)
    handle, lower = cupy.cuda.Device().cusolver_handle, cupy.cuda.cublas.CUBLAS_FILL_MODE_LOWER
    return function(handle, lower, len(matrix), *arguments)


def factorize(matrix: Any) -> bool:
    """As `Device.cholesky`."""
    given = matrix.data.ptr, len(matrix)
    size = _routine("potrf_bufferSize", matrix, *given)
    workspace, status = cupy.empty(size, matrix.dtype), cupy.empty(1, np.int32)
    _routine("potrf", matrix, *given, workspace.data.ptr, size, status.data.ptr)
    return not status.get()[0]


def substitute(factor: Any, targets: Any) -> Any:
    """As `Device.cholesky_solve`."""
    solution, status = targets.astype(factor.dtype, order="C"), cupy.empty(1, np.int32)
    matrices = factor.data.ptr, len(factor), solution.data.ptr, len(factor)
    _routine("potrs", factor, len(solution), *matrices, status.data.ptr)
    return solution
