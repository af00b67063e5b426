"""Centred data whose rows are streamed, so that its means and its Gram matrix share one pass.

Each block is centred on the mean of the rows so far. When that origin moves by d, the Gram matrix G
of the earlier rows, whose weights add up to W and whose deviations add up to S, becomes

    G - d u' - u d'        where u = S - W d / 2

S is nothing but rounding, so this adds the positive W d d', and no digits cancel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows, Streamed, blocks_of


def centered(
    device: Device,
    X: Rows,
    Y: PerRow | None = None,
    weights: PerRow | None = None,
    *,
    center: bool = True,
    allows_float32: bool = False,
) -> CenteredData:
    """Return the centred data, of the class that suits `X`."""
    kind = StreamedCenteredData if isinstance(X, Streamed) else CenteredData
    return kind(device, X, Y, weights, center=center, allows_float32=allows_float32)


class StreamedCenteredData(CenteredData):
    """Ask for the Gram matrix or the factors before the means, which then take no pass."""

    def blocks(
        self, spare_columns: int = 0, dtype: DTypeLike = np.float64
    ) -> Iterator[tuple[slice, DeviceArray]]:
        means = self._device_means
        for rows, *parts, weights in blocks_of(*self.parts, self.weights):
            for own, block in self._pieces(parts, means, weights, spare_columns, dtype):
                yield slice(rows.start + own.start, rows.start + own.stop), block

    def gram(self) -> tuple[DeviceArray, DeviceArray]:
        if "means" in vars(self) or not self._centers or self._prefers_float32:
            return super().gram()
        xp, features = self.device.xp, self.features
        running = [columns.RunningMoments(self.device, part.shape[1]) for part in self.parts]
        product = xp.zeros((features, self._width))
        for _, *parts, weights in blocks_of(*self.parts, self.weights):
            moves = [each.add(part, weights) for each, part in zip(running, parts, strict=True)]
            d, u = zip(*moves, strict=True)
            pair = xp.concatenate([*d, *u]).reshape(2, -1)
            product -= pair[:, :features].T @ pair[::-1]
            for _, block in self._pieces(parts, [each.mean for each in running], weights):
                product += self._product(block)[:features]
        self.means = [self.device.download(each.mean) for each in running]
        return product[:, :features], product[:, features:]

    def _pieces(
        self,
        parts: Sequence[DeviceArray],
        means: Sequence[DeviceArray],
        weights: DeviceArray | None,
        spare_columns: int = 0,
        dtype: DTypeLike = np.float64,
    ) -> Iterator[tuple[slice, DeviceArray]]:
        """Centre one block in pieces, each of which takes no more memory than the block."""
        height, nbytes = len(parts[0]), sum(part.nbytes for part in parts)
        n_pieces = -(-8 * (self._width + spare_columns) * height // nbytes)
        step = -(-height // n_pieces)
        for start in range(0, height, step):
            rows = slice(start, min(start + step, height))
            yield rows, self._centered(parts, means, weights, rows, dtype)
