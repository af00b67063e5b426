"""The variables of several SVM problems, and their working sets, on the device."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device


class Problem(NamedTuple):
    """For each variable: its row of the data, its target, and its bounds, of which one is zero."""

    rows: HostArray
    targets: HostArray
    lower: HostArray
    upper: HostArray
    # The coefficients to begin from, whose sum the solver keeps. None stands for zeros.
    start: HostArray | None = None


class Variables(NamedTuple):
    """A value for each variable of all the problems."""

    gradients: DeviceArray
    coefficients: DeviceArray
    lower: DeviceArray
    upper: DeviceArray


class Round(NamedTuple):
    """The struct in round.cuh."""

    set_size: int
    working_sets: DeviceArray
    sample_of: DeviceArray
    matrices: DeviceArray
    steps_left: DeviceArray
    n_changed: DeviceArray
    changed_samples: DeviceArray
    changes: DeviceArray


class Batch:
    """Problems whose variables lie end to end. A working set holds their numbers, or -1."""

    def __init__(self, device: Device, problems: list[Problem], set_size: int) -> None:
        xp, shape = device.xp, (len(problems), set_size)
        self.sizes = np.array([len(each.rows) for each in problems], np.int64)
        self.host_offsets = np.append([0], self.sizes.cumsum())
        self.offsets = device.upload(self.host_offsets)
        # If so, the gradients are wrong until they are computed from the coefficients.
        self.has_start = any(each.start is not None for each in problems)
        parts = [
            (*each[:-1], np.zeros(len(each.rows)) if each.start is None else each.start)
            for each in problems
        ]
        self.sample_of, self.targets, *bounds, start = map(np.concatenate, zip(*parts, strict=True))
        state = device.upload(np.array([-self.targets, start, *bounds]))
        self.variables = Variables(state[0], state[1], state[2], state[3])
        self.round = Round(
            set_size=set_size,
            working_sets=xp.full(shape, -1, np.int64),
            sample_of=device.upload(self.sample_of.astype(np.int64)),
            matrices=xp.empty((*shape, set_size), np.float32),
            steps_left=xp.empty(len(problems), np.int64),
            n_changed=xp.empty(len(problems), np.int64),
            changed_samples=xp.empty(shape, np.int64),
            changes=xp.empty(shape),
        )
