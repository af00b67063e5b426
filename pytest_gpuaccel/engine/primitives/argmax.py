"""Choosing each row's best option, by linear scores or by votes."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import Matrix, scores_by_sample

_ARGMAX_SCORES = Kernel.for_module(__file__, "argmax_scores")
_NORMALIZE_VOTES = Kernel.for_module(__file__, "normalize_votes")


def argmax_scores(device: Device, X: Matrix, slopes: DeviceArray, bias: DeviceArray) -> DeviceArray:
    """The argmax of `X @ slopes.T + bias` along each row, as int32."""
    options = len(slopes)
    best = device.xp.empty(len(X), np.int32)
    for rows in row_blocks(len(X), options * slopes.itemsize, beside=X.nbytes):
        scores = scores_by_sample(device, X[rows], slopes)
        samples = scores.shape[1]
        device.launch(
            _ARGMAX_SCORES, slopes.dtype, samples, scores, bias, options, samples, best[rows]
        )
        del scores  # before the next block is allocated
    return best


def normalize_votes(
    device: Device, votes: DeviceArray, voters: int, winners: DeviceArray | None = None
) -> DeviceArray:
    """Divide in place. The last axis holds the options."""
    options = votes.shape[-1]
    ballots = votes.size // options
    device.launch(_NORMALIZE_VOTES, None, ballots, votes, ballots, options, float(voters), winners)
    return votes


def argmax_votes(device: Device, votes: DeviceArray, voters: int) -> DeviceArray:
    """The argmax of the shares, as int32. Dividing can make a tie, which the first option wins."""
    winners = device.xp.empty(votes.shape[:-1], np.int32)
    normalize_votes(device, votes, voters, winners)
    return winners
