"""One step of the incremental SVD of Ross et al. (2008).

With S and V the singular values and vectors that were kept of n rows, a batch of m rows gives those
of the stack

    [S V;  sqrt(n m / (n + m)) (their mean - the batch's mean);  the batch less its mean]
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.primitives.centered import HOST_MATRIX_LIMIT
from pytest_gpuaccel.engine.primitives.sparse import dense_block
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.primitives.streamed_centered import centered
from pytest_gpuaccel.engine.refusals import RefusedInput

# A Gram matrix leaves eight digits of the last kept variance, if the first is at most so many
# times as large.
_MAX_SPAN = 1e8


class Spectrum(NamedTuple):
    """All the singular values of a stack, and its leading right vectors as rows, in float64."""

    values: HostArray
    components: DeviceArray

    @property
    def kept_values(self) -> HostArray:
        return self.values[: len(self.components)]

    @property
    def suits_gram(self) -> bool:
        """Whether squaring leaves the kept values enough digits."""
        return bool(self.kept_values[-1] > self.values[0] / math.sqrt(_MAX_SPAN))


class Summary(NamedTuple):
    """What is kept of the rows so far."""

    n_rows: int
    mean: HostArray
    spectrum: Spectrum


def absorb(device: Device, earlier: Summary | None, batch: Rows, n_components: int) -> Summary:
    """Take one more batch into the summary."""
    data, found = centered(device, batch), None
    tries_gram = earlier is None or earlier.spectrum.suits_gram
    with np.errstate(all="ignore"):
        # Before the means, which then take no pass over streamed rows.
        gram = data.gram()[0] if tries_gram and not data.is_wide else None
        n_rows, mean, top = len(batch), data.means[0], device.xp.zeros((0, data.features))
        if earlier is not None:
            n_rows, move = earlier.n_rows + len(batch), mean - earlier.mean
            mean = earlier.mean + move * (len(batch) / n_rows)
            top = _earlier_rows(device, earlier, move * math.sqrt(len(batch) / n_rows))
        if gram is not None:
            found = spectrum_of_gram(device, gram + top.T @ top if earlier else gram, n_components)
    if found is None or not found.suits_gram:
        is_small = is_cupy_array(batch) and 8 * batch.size <= blocks.BLOCK_BYTES
        if data.is_wide or is_small:
            bottom = data.whole()[0]
        else:  # these few rows have the batch's own Gram matrix
            values, directions, _ = data.factors()
            bottom = device.upload(values[:, None] * directions.first(len(values)))
        stack = device.xp.concatenate([top, bottom])
        found = _by_gram(device, stack, n_components) if tries_gram and data.is_wide else None
        if found is None or not found.suits_gram:
            found = _by_svd(device, stack, n_components)
    return Summary(n_rows, mean, found)


def shifted_batches(
    device: Device, earlier: Summary, X: Rows, batches: range, beside: int
) -> Iterator[tuple[slice, DeviceArray, DeviceArray]]:
    """Yield a slice of the batches, their rows, and how far the mean has moved once each is in.

    A batch is shifted so that it has the Gram matrix of the stack's last two parts together.
    """
    xp, height, width = device.xp, batches.step, X.shape[1]
    origin, shares = device.upload(earlier.mean), xp.full((1, height), 1 / height)
    batch_bytes, passed = 24 * height * width, xp.zeros(width)
    step = next(blocks.row_blocks(len(batches), batch_bytes, beside=beside)).stop
    if isinstance(X, Streamed):
        step = min(step, max(X.block_bytes // batch_bytes, 1))
    for first in range(0, len(batches), step):
        some = slice(first, min(first + step, len(batches)))
        rows = slice(batches[first], batches[some.stop - 1] + height)
        deviations = (dense_block(X, rows) - origin).reshape(-1, height, width)
        means = (shares @ deviations)[:, 0]
        deviations -= means[:, None]
        after = earlier.n_rows + height * (xp.arange(first, some.stop, dtype=float)[:, None] + 1)
        sums = xp.cumsum(means, axis=0) + passed
        moves, passed = sums * height / after, sums[-1]
        deviations += ((means - moves) * xp.sqrt(after / (after - height)))[:, None]
        yield some, deviations, moves


def spectrum_of_gram(device: Device, gram: DeviceArray, count: int) -> Spectrum:
    """Return that of the rows which have this Gram matrix."""
    if len(gram) <= HOST_MATRIX_LIMIT:
        ascending, vectors = np.linalg.eigh(_finite(device.download(gram)))
        components = device.upload(vectors.T[::-1][:count])
    else:
        _finite(device.download(gram.diagonal().copy()))
        eigenvalues, eigenvectors = device.linalg.eigh(gram)
        ascending = device.download(eigenvalues)
        components = device.xp.ascontiguousarray(eigenvectors.T[::-1][:count])
    return Spectrum(np.sqrt(np.maximum(ascending[::-1], 0)), components)


def _finite(squares: HostArray) -> HostArray:
    if not np.isfinite(squares).all():
        raise RefusedInput
    return squares


def _earlier_rows(device: Device, earlier: Summary, move: HostArray) -> DeviceArray:
    spectrum = earlier.spectrum
    scaled = spectrum.components * device.upload(spectrum.kept_values[:, None])
    return device.xp.concatenate([scaled, device.upload(move[None] * math.sqrt(earlier.n_rows))])


def _by_gram(device: Device, stack: DeviceArray, count: int) -> Spectrum | None:
    """Use the products of the rows or of the columns, whichever are fewer."""
    with np.errstate(all="ignore"):
        if len(stack) >= stack.shape[1]:
            return spectrum_of_gram(device, stack.T @ stack, count)
        left = spectrum_of_gram(device, stack @ stack.T, count)
    if not left.suits_gram:
        return None
    return Spectrum(left.values, left.components @ stack / device.upload(left.kept_values[:, None]))


def _by_svd(device: Device, stack: DeviceArray, count: int) -> Spectrum:
    if len(stack) > stack.shape[1]:
        stack = device.linalg.qr(stack, mode="r")
    if stack.shape[1] <= HOST_MATRIX_LIMIT:
        _, on_host, vectors = np.linalg.svd(_finite(device.download(stack)), full_matrices=False)
        return Spectrum(on_host, device.upload(vectors[:count]))
    _, values, right = device.linalg.svd(stack, full_matrices=False)
    return Spectrum(device.download(values), device.xp.ascontiguousarray(right[:count]))
