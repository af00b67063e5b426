"""Many steps of the incremental SVD at once, since one small step leaves a GPU idle.

In Gram matrices, step j adds the batch's G_j to the kept M_(j-1), and drops the part T_j of that
sum which lies outside its leading eigenvectors. With P_j the projection on those,

    T_j = (I - P_j) (M_(j-1) + G_j) (I - P_j),      M_j = M_0 + the sum over i <= j of (G_i - T_i)

M_j has rank k, so its product Y_j = M_j V with the first components V gives it and P_j:

    U_j = Y_j inv(V' Y_j),      M_j = U_j Y_j',      P_j = U_j inv(U_j' U_j) U_j'

Picard's iteration solves these for a window of steps together, from T = 0. The kept part has grown
with every earlier batch, and T_j is one batch's worth, so it converges in about 15 rounds for a
window that is a few times as long as all before it.

A fixed point makes each P_j invariant. It is also the leading one if T_j has no eigenvalue as large
as the least of M_0, since M_(j-1) + G_j has k that are. Only steps with both proofs are accepted.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.decomposition.incremental_svd import (
    Summary,
    shifted_batches,
    spectrum_of_gram,
)
from pytest_gpuaccel.engine.primitives.streamed import Rows

# The host looks at the changes after every so many rounds, at most so many times.
_ROUNDS_PER_CHECK, _MAX_CHECKS = 4, 8
# It gives up at a step whose change has not fallen so many times since it last looked.
_LEAST_GAIN = 10
# For a round's change, as shares of the least kept eigenvalue and, for rounding, of the largest.
_TOLERANCE, _ROUNDING = 1e-12, 1e-15
# The dropped eigenvalues must stay under this share of the least kept one.
_SEPARATION = 0.9


class _Kept(NamedTuple):
    """`Y`, `U` and `U inv(U' U)` for each step."""

    images: DeviceArray
    bases: DeviceArray
    duals: DeviceArray


def bytes_per_batch(n_columns: int, n_components: int) -> int:
    """Return the memory that each batch of a window takes."""
    return 8 * n_columns * (4 * n_columns + 12 * n_components)


def absorb_window(device: Device, earlier: Summary, X: Rows, batches: range) -> Summary:
    """Take in as many of the batches that begin at these rows as can be proved, from the first."""
    spectrum = earlier.spectrum
    # In units of the least kept eigenvalue, so that no power of one overflows.
    unit = float(spectrum.kept_values[-1])
    eigenvalues = (spectrum.kept_values / unit) ** 2
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):  # where it has diverged
        grams, moves = _batch_grams(device, earlier, X, batches, unit)
        window = _Window(device, grams, spectrum.components, device.upload(eigenvalues))
        n_settled, kept = window.solve(_TOLERANCE + _ROUNDING * eigenvalues[0])
        if count := min(n_settled, window.count_separated(kept)):
            gram = kept.bases[count - 1] @ kept.images[count - 1].T
            found = spectrum_of_gram(device, (gram + gram.T) * (unit**2 / 2), len(eigenvalues))
            mean = earlier.mean + device.download(moves[count - 1])
            if found.suits_gram:
                return Summary(earlier.n_rows + count * batches.step, mean, found)
    return earlier


def _batch_grams(
    device: Device, earlier: Summary, X: Rows, batches: range, unit: float
) -> tuple[DeviceArray, DeviceArray]:
    """Return each batch's `G`, and how far the mean has moved once that batch is in."""
    xp, width = device.xp, X.shape[1]
    grams, moves = xp.empty((len(batches), width, width)), xp.empty((len(batches), width))
    for some, shifted, moved in shifted_batches(device, earlier, X, batches, 4 * grams.nbytes):
        grams[some], moves[some] = shifted.swapaxes(1, 2) @ shifted, moved
    grams /= unit**2
    return grams, moves


class _Window:
    """The equations of some steps. Every array has a leading axis for the steps."""

    def __init__(
        self, device: Device, grams: DeviceArray, components: DeviceArray, eigenvalues: DeviceArray
    ) -> None:
        self._device, self._grams = device, grams
        self._first_basis = device.xp.ascontiguousarray(components.T)
        self._first_image = self._first_basis * eigenvalues
        self._components = components
        self._undropped = device.xp.cumsum(grams @ self._first_basis, axis=0) + self._first_image

    def solve(self, tolerance: float) -> tuple[int, _Kept]:
        """Return how many of the first steps have stopped changing, and the solution."""
        xp, n_steps, n_settled = self._device.xp, len(self._grams), 0
        dropped, changes = xp.zeros(self._undropped.shape), np.full(n_steps, np.inf)
        for _ in range(_MAX_CHECKS):
            for _ in range(_ROUNDS_PER_CHECK):
                previous, dropped = dropped, xp.cumsum(self._dropped(self._kept(dropped)), axis=0)
            largest = abs(dropped - previous).reshape(n_steps, -1).max(axis=1)
            before, changes = changes, self._device.download(largest)
            n_settled = _count_leading(changes <= tolerance)
            if n_settled == n_steps or not changes[n_settled] < before[n_settled] / _LEAST_GAIN:
                break
        return n_settled, self._kept(dropped)

    def count_separated(self, kept: _Kept) -> int:
        """Return how many of the first steps drop only eigenvalues that are under the kept ones."""
        images, bases = self._before(kept)
        tails = bases @ images.swapaxes(1, 2)
        tails += self._grams
        tails -= kept.duals @ (kept.bases.swapaxes(1, 2) @ tails)
        tails -= (tails @ kept.bases) @ kept.duals.swapaxes(1, 2)
        for _ in range(2):
            tails = tails @ tails
        tails *= tails
        # The sum of the eigenvalues' eighth powers, which is no less than the largest one's.
        powers = tails.reshape(len(tails), -1).sum(axis=1)
        return _count_leading(self._device.download(powers) < _SEPARATION**8)

    def _kept(self, dropped: DeviceArray) -> _Kept:
        inv, images = self._device.linalg.inv, self._undropped - dropped
        bases = images @ inv(self._components @ images)
        return _Kept(images, bases, bases @ inv(bases.swapaxes(1, 2) @ bases))

    def _dropped(self, kept: _Kept) -> DeviceArray:
        """Return each step's `T V`."""
        images, bases = self._before(kept)
        outside = self._first_basis - kept.duals  # (I - P) V, since U' V = I
        moved = self._grams @ outside
        moved += bases @ (images.swapaxes(1, 2) @ outside)
        moved -= kept.duals @ (kept.bases.swapaxes(1, 2) @ moved)
        return moved

    def _before(self, kept: _Kept) -> tuple[DeviceArray, DeviceArray]:
        """Return `Y` and `U` as each step finds them."""
        concatenate = self._device.xp.concatenate
        return (
            concatenate([self._first_image[None], kept.images[:-1]]),
            concatenate([self._first_basis[None], kept.bases[:-1]]),
        )


def _count_leading(holds: HostArray) -> int:
    return int(np.append(holds, False).argmin())
