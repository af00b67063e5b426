"""The bootstrap samples of a forest's trees."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_DRAW_BOOTSTRAP = Kernel.for_module(__file__, "draw_bootstrap")


class Bootstrap:
    """Makes the draws that scikit-learn repeats from a tree's seed, for `estimators_samples_`."""

    def __init__(
        self, device: Device, n_rows: int, n_draws: int, weights: HostArray | None
    ) -> None:
        """A row's probability is in proportion to its entry in `weights`, or else uniform."""
        self._device = device
        self._n_rows = n_rows
        self.n_draws = int(n_draws)
        max_probability = 1 / n_rows if weights is None else float(weights.max() / weights.sum())
        # The probability that a row is drawn more often is under 1e-20.
        self.max_repeats: float = min(self.n_draws, 2 * self.n_draws * max_probability + 64)
        self._cdf = None
        if weights is not None:
            # Rounded step for step as by scikit-learn, then by NumPy's `choice`.
            cumulative = np.cumsum(weights / weights.sum(), dtype=np.float64)
            self._cdf = device.upload(cumulative / cumulative[-1])

    def counts(self, seeds: Sequence[int]) -> DeviceArray:
        """Return counts[tree][row]: how often the tree with each seed draws each row."""
        device = self._device
        counts = device.xp.zeros((len(seeds), self._n_rows), np.int32)
        on_device = device.upload(np.array(seeds, np.uint32))
        arguments = on_device, self._cdf, self._n_rows, self.n_draws, counts
        device.launch(_DRAW_BOOTSTRAP, None, len(seeds) * BLOCK_THREADS, *arguments)
        return counts
