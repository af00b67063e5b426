"""Which rows each tree is grown on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_DRAW_BOOTSTRAP = Kernel.for_module(__file__, "draw_bootstrap")


class Bootstrap:
    """The draws that scikit-learn repeats from a tree's seed, as in `estimators_samples_`."""

    def __init__(self, device: Device, rows: int, draws: int, odds: HostArray | None) -> None:
        self._device = device
        self._rows = rows
        self.draws = int(draws)
        largest_share = 1 / rows if odds is None else float(odds.max() / odds.sum())
        # The odds that a row is drawn more often are under 1e-20.
        self.most_repeats = min(self.draws, 2 * self.draws * largest_share + 64)
        self._cumulative_odds = None
        if odds is not None:
            # Rounded step for step as by scikit-learn, then by NumPy's `choice`.
            cumulative = np.cumsum(odds / odds.sum(), dtype=np.float64)
            self._cumulative_odds = device.upload(cumulative / cumulative[-1])

    def counts(self, seeds: Sequence[int]) -> DeviceArray:
        """How often each seed draws each row."""
        device = self._device
        counts = device.xp.zeros((len(seeds), self._rows), np.int32)
        on_device = device.upload(np.array(seeds, np.uint32))
        arguments = on_device, self._cumulative_odds, self._rows, self.draws, counts
        device.launch(_DRAW_BOOTSTRAP, None, len(seeds) * BLOCK_THREADS, *arguments)
        return counts


class Sampling(NamedTuple):
    """A row's weight in a tree is the product of those that are given."""

    weights: HostArray | None = None
    bootstrap: Bootstrap | None = None
    # Whether to weigh classes equally within each tree's draws.
    balanced: bool = False


class Seeds(NamedTuple):
    """One tree's."""

    bootstrap: int
    splits: int
