"""The weights and the seeds with which each tree is grown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray

# scikit-learn draws its seeds below this.
MAX_SEED = np.iinfo(np.int32).max


class RowSampler(Protocol):
    """Draws each tree's rows with replacement, as a forest's bootstrap does."""

    n_draws: int
    # An upper bound on how often one tree draws one row.
    max_repeats: float

    def counts(self, seeds: Sequence[int]) -> DeviceArray:
        """Return counts[tree][row]: how often the tree with each seed draws each row."""


class Sampling(NamedTuple):
    """The factors of a row's weight in a tree. Those that are given are multiplied."""

    weights: HostArray | None = None
    bootstrap: RowSampler | None = None
    # Whether to weigh classes equally within each tree's draws.
    balanced: bool = False


class Seeds(NamedTuple):
    """One tree's seeds: for drawing its rows, and for its splitter."""

    bootstrap: int
    splitter: int
