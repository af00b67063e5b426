"""Choosing each row's best option, by linear scores or by votes."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.blocks import row_blocks
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix, scores_by_sample
from pytest_gpuaccel.device.interface import Device, DeviceArray, Kernel

_BEST_SCORES = Kernel.beside(__file__, "best_scores")
_SHARE_VOTES = Kernel.beside(__file__, "share_votes")


def best_option(device: Device, X: Matrix, slopes: DeviceArray, bias: DeviceArray) -> DeviceArray:
    """The argmax of `X @ slopes.T + bias` along each row, as int32."""
    options = len(slopes)
    best = device.xp.empty(len(X), np.int32)
    for rows in row_blocks(len(X), options * slopes.itemsize, beside=X.nbytes):
        scores = scores_by_sample(device, X[rows], slopes)
        samples = scores.shape[1]
        device.launch(
            _BEST_SCORES, slopes.dtype, samples, scores, bias, options, samples, best[rows]
        )
        del scores  # before the next block is allocated
    return best


def share_votes(
    device: Device, votes: DeviceArray, voters: int, winners: DeviceArray = None
) -> DeviceArray:
    """Divide in place. The last axis holds the options."""
    options = votes.shape[-1]
    ballots = votes.size // options
    device.launch(_SHARE_VOTES, None, ballots, votes, ballots, options, float(voters), winners)
    return votes


def winning_options(device: Device, votes: DeviceArray, voters: int) -> DeviceArray:
    """The argmax of the shares, as int32. Dividing can make a tie, which the first option wins."""
    winners = device.xp.empty(votes.shape[:-1], np.int32)
    share_votes(device, votes, voters, winners)
    return winners
