"""The dual problems of a kernel SVM, many at a time.

Each minimises `c @ K @ c / 2 - targets @ c` over coefficients that keep within their bounds and add
up to zero. One that fits a working set takes libsvm's own steps. A larger one takes rounds: choose
the variables that are farthest from optimal, optimise those, and update every gradient.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.svm.similarity import RowCache

_CHOOSE_MEMBERS = Kernel.for_module(__file__, "choose_members")
_GATHER_MEMBERS = Kernel.for_module(__file__, "gather_members")
_OPTIMISE_PAIRS = Kernel.for_module(__file__, "optimise_pairs")
_UPDATE_GRADIENTS = Kernel.for_module(__file__, "update_gradients")

# The most members that optimise_pairs.cu holds, and how many of them one thread does.
WORKING_SET, _OWN = 1024, 4
# The members from each bucket in choose_members.cu.
_SEATS = 32
# For the working sets' matrices, of the problems that are solved together.
_BATCH_BYTES = 256 << 20
# A round ends when its worst violation is down to this share, since the rest of the problem moves.
_ROUND_SHARE = 0.1
# Between two looks by the host, which is also where Ctrl-C acts.
_STEPS_PER_ROUND, _STEPS_PER_LAUNCH = 4096, 100_000
# A step within a set gains less than libsvm's, which picks from all the variables. So this many
# count as one of `max_iter`; and they are spread over rounds, or they would fit only the first set.
_STEPS_PER_ITERATION, _MIN_ROUNDS = 4, 32


class Problem(NamedTuple):
    """For each variable: its row of the data, its target and its bounds, one of which is zero."""

    rows: HostArray
    targets: HostArray
    lows: HostArray
    highs: HostArray


class Solution(NamedTuple):
    problem: Problem
    coefficients: HostArray
    gradients: HostArray
    steps: int

    @property
    def intercept(self) -> float:
        """From the variables between their bounds, or else midway in the range that is optimal."""
        can_rise = self.coefficients < self.problem.highs
        can_fall = self.coefficients > self.problem.lows
        if (is_free := can_rise & can_fall).any():
            return 0 - float(self.gradients[is_free].mean())
        if np.isfinite(self.coefficients).all() and not (can_rise | can_fall).any():
            return 0.0
        ends = (
            float(self.gradients[can_rise].min(initial=np.inf)),
            float(self.gradients[can_fall].max(initial=-np.inf)),
        )
        return 0 - sum(ends) / 2


def solve(
    cache: RowCache, problems: Iterable[Problem], tolerance: float, most_steps: int
) -> Iterator[Solution]:
    """In order. No two gradients of one end `tolerance` apart, unless bounds hold them so."""
    batch: list[Problem] = []
    width = 0
    for problem in problems:
        own_width = min(-(-len(problem.rows) // _OWN) * _OWN, WORKING_SET)
        if batch and 4 * (len(batch) + 1) * max(width, own_width) ** 2 > _BATCH_BYTES:
            yield from _Batch(cache, batch, width).solve(tolerance, most_steps)
            batch, width = [], 0
        batch.append(problem)
        width = max(width, own_width)
    yield from _Batch(cache, batch, width).solve(tolerance, most_steps)


class _Batch:
    """The problems' variables lie end to end. A working set holds their numbers, or -1."""

    def __init__(self, cache: RowCache, problems: list[Problem], width: int) -> None:
        self._device = device = cache.device
        self._cache, self._problems, self._width = cache, problems, width
        self._sizes = np.array([len(each.rows) for each in problems], np.int64)
        self._starts = np.append(0, self._sizes.cumsum())
        self._rows, targets, lows, highs = map(np.concatenate, zip(*problems, strict=True))
        # The gradients, the coefficients and their bounds.
        self._state = device.upload(np.array([-targets, np.zeros(len(lows)), lows, highs]))
        self._device_rows = device.upload(self._rows.astype(np.int64))
        self._matrices = device.xp.empty((len(problems), width, width), np.float32)
        self._diagonals = device.xp.empty((len(problems), width))
        self._changes = device.xp.empty(len(problems) * (width + 1))
        self._steps = np.zeros(len(problems), np.int64)

    def solve(self, tolerance: float, most_steps: int) -> Iterator[Solution]:
        if self._sizes.max() <= self._width:
            self._whole(tolerance, most_steps)
        else:
            self._by_rounds(tolerance, min(most_steps * _STEPS_PER_ITERATION, sys.maxsize))
            self._steps = -(-self._steps // _STEPS_PER_ITERATION)
        gradients, coefficients = self._device.download(self._state[:2])
        for i, problem in enumerate(self._problems):
            own = slice(self._starts[i], self._starts[i + 1])
            yield Solution(problem, coefficients[own], gradients[own], int(self._steps[i]))

    def _whole(self, tolerance: float, most_steps: int) -> None:
        seats = np.arange(self._width)
        seated = np.where(seats < self._sizes[:, None], self._starts[:-1, None] + seats, -1)
        members = self._device.upload(seated)
        self._gather(members, seated.ravel())
        allowed = np.full(len(seated), min(most_steps, _STEPS_PER_LAUNCH))
        while allowed.any():
            steps, _ = self._optimise(members, tolerance, 0.0, allowed)
            allowed = np.minimum(most_steps - self._steps, allowed) * (steps == allowed)

    def _by_rounds(self, tolerance: float, most_steps: int) -> None:
        """Half of each set stays for the next round, which keeps the rounds from zigzagging."""
        device, problems, buckets = self._device, len(self._problems), self._width // _SEATS
        starts = device.upload(self._starts)
        members = device.upload(np.full((problems, self._width), -1, np.int64))
        is_member = device.xp.zeros(len(self._rows), bool)
        allowed = np.full(problems, min(-(-most_steps // _MIN_ROUNDS), _STEPS_PER_ROUND))
        for turn in count():
            arguments = *self._state, starts, buckets, turn % 2, is_member, members
            device.launch(_CHOOSE_MEMBERS, None, problems * buckets * BLOCK_THREADS, *arguments)
            if not turn:
                continue
            seated = np.where(allowed[:, None] > 0, device.download(members), -1).ravel()
            self._gather(members, seated)
            steps, changes = self._optimise(members, tolerance, _ROUND_SHARE, allowed)
            self._update_gradients(starts, seated, np.flatnonzero(changes))
            # A set holds its problem's worst pair, so no step means that all of it is solved.
            allowed = np.minimum(most_steps - self._steps, allowed) * (steps > 0)
            if not allowed.any():
                return

    def _gather(self, members: DeviceArray, seated: HostArray) -> None:
        device, cache, taken = self._device, self._cache, np.flatnonzero(seated >= 0)
        rows, by_problem = self._rows[seated[taken]], seated.reshape(-1, self._width)
        unsolved = np.flatnonzero(by_problem.max(axis=1) >= 0).tolist()
        if cache.is_worth_passing(rows, len(unsolved)):
            # An empty seat gets the last row, whose values nothing reads.
            sets = self._rows[by_problem[unsolved]]
            outputs = ([each[i] for i in unsolved] for each in (self._matrices, self._diagonals))
            cache.among(sets, *outputs)
            return
        for held, slots in cache.turns(rows):
            entries = device.upload(np.array([taken[held], slots], np.int64))
            seats = members, self._width, self._device_rows, self._matrices, self._diagonals
            arguments = cache.values, cache.values.shape[1], cache.diagonal, *entries, *seats
            device.launch(_GATHER_MEMBERS, None, len(held) * BLOCK_THREADS, *arguments)

    def _optimise(
        self, members: DeviceArray, tolerance: float, share: float, allowed: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Each problem's steps, and each member's change."""
        device, problems = self._device, len(self._problems)
        sets = self._matrices, self._diagonals, members, self._width
        limits = float(tolerance), share, device.upload(allowed.astype(np.int64))
        arguments = *sets, *self._state, *limits, self._changes
        device.launch(_OPTIMISE_PAIRS, None, problems * BLOCK_THREADS, *arguments)
        found = device.download(self._changes)
        steps = found[-problems:].astype(np.int64)
        self._steps += steps
        return steps, found[:-problems]

    def _update_gradients(self, starts: DeviceArray, seated: HostArray, moved: HostArray) -> None:
        device, cache, problems = self._device, self._cache, len(self._problems)
        blocks = -(-int(self._sizes.max()) // BLOCK_THREADS)
        for held, slots in cache.turns(self._rows[seated[moved]]):
            firsts = np.searchsorted(moved[held], np.arange(problems + 1) * self._width)
            packed = device.upload(np.concatenate([moved[held], slots, firsts], dtype=np.int64))
            entries = packed, packed[len(held) :], packed[2 * len(held) :], self._changes
            variables = starts, blocks, self._device_rows, self._state[0]
            arguments = cache.values, cache.values.shape[1], *entries, *variables
            device.launch(_UPDATE_GRADIENTS, None, problems * blocks * BLOCK_THREADS, *arguments)
