"""float32 values under 1e-38, which CuPy compiles every kernel to take for zero.

That is a rounding error beside any ordinary value. But an estimator that is blind to a column's
scale would lose a column that holds nothing larger.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.streamed import Rows, blocks_of
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
# Beside values under this, a subnormal one is more than a rounding error.
TINY = SMALLEST_NORMAL / float(np.finfo(np.float32).eps)
SUBNORMAL_COLUMN = Reason(
    "unsupported-input",
    "a float32 column depends on values under 1e-38, which the GPU takes for zero",
    "convert it to float64",
    "subnormal",
)


def check_columns(device: Device, X: Rows, is_tiny: HostArray) -> None:
    """Refuse dense float32 rows if one of these columns holds a subnormal value."""
    if not is_tiny.any():
        return
    chosen = device.upload(np.flatnonzero(is_tiny))
    for _, block in blocks_of(X):
        for rows in row_blocks(len(block), 16 * len(chosen), beside=block.nbytes):
            bits = device.xp.take(block.view(np.int32)[rows], chosen, axis=1)
            has_no_exponent, has_fraction = (bits & 0x7F800000) == 0, (bits & 0x007FFFFF) != 0
            if device.download((has_no_exponent & has_fraction).any()):
                raise RefusedInput(SUBNORMAL_COLUMN)
