"""Choosing each row's best class or centre, by linear scores or by votes."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import Matrix, scores_by_sample
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput

_ARGMAX_SCORES = Kernel.for_module(__file__, "argmax_scores")
_ARGMAX_PRODUCTS = Kernel.for_module(__file__, "argmax_products")
_NORMALIZE_VOTES = Kernel.for_module(__file__, "normalize_votes")


def argmax_scores(device: Device, X: Matrix, coef: DeviceArray, bias: DeviceArray) -> DeviceArray:
    """Return the argmax of `X @ coef.T + bias` along each row, as int32."""
    n_classes = len(coef)
    best = device.xp.empty(len(X), np.int32)
    for rows in row_blocks(len(X), n_classes * coef.itemsize, beside=X.nbytes):
        scores = scores_by_sample(device, X[rows], coef)
        n_rows = scores.shape[1]
        device.launch(
            _ARGMAX_SCORES, coef.dtype, n_rows, scores, bias, n_classes, n_rows, best[rows]
        )
        del scores  # before the next block is allocated
    return best


def argmax_of_few_rows(
    device: Device, X: DeviceArray, coef: DeviceArray, bias: DeviceArray
) -> DeviceArray:
    """As `argmax_scores`, in one launch and with no matrix of scores."""
    if X.shape[1] != coef.shape[1]:
        raise RefusedInput(EDITED_MODEL)
    best = device.xp.empty(len(X), np.int32)
    arguments = X, len(X), X.shape[1], coef, bias, len(coef), best
    device.launch(_ARGMAX_PRODUCTS, coef.dtype, len(X) * WARP_SIZE, *arguments)
    return best


def normalize_votes(
    device: Device, votes: DeviceArray, n_voters: int, winners: DeviceArray | None = None
) -> DeviceArray:
    """Divide the votes by the number of voters, in place. The last axis holds the classes."""
    n_classes = votes.shape[-1]
    n_rows = votes.size // n_classes
    device.launch(
        _NORMALIZE_VOTES, None, n_rows, votes, n_rows, n_classes, float(n_voters), winners
    )
    return votes


def argmax_votes(device: Device, votes: DeviceArray, n_voters: int) -> DeviceArray:
    """Return the argmax of the shares, as int32. Dividing can make a tie, which the first wins."""
    winners = device.xp.empty(votes.shape[:-1], np.int32)
    normalize_votes(device, votes, n_voters, winners)
    return winners
