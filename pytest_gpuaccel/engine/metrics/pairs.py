"""The way in and out for functions of two matrices, whose result has a value for each pair."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput


@dataclass(frozen=True)
class Pairs:
    """`X` and `Y` on the device. They are one object where the user gave one."""

    X: Matrix
    Y: Matrix

    def map(self, prepare: Callable[[Matrix], Matrix]) -> Pairs:
        """Return them with `prepare` applied, once to each."""
        X = prepare(self.X)
        return replace(self, X=X, Y=X if self.Y is self.X else prepare(self.Y))


def validate_pairs(
    job: Job[BaseEstimator], X: UserInput, Y: UserInput, accept_sparse: object = COMPRESSED
) -> list[Features]:
    """Return `X`, and `Y` if that is another object, with the precision that they will share."""
    given = [X] if Y is None or Y is X else [X, Y]
    arrays = (np.asarray(each) if isinstance(each, list | tuple) else each for each in given)
    features = [job.validate_unnamed(each, accept_sparse=accept_sparse) for each in arrays]
    if features[0].array.shape[1] != features[-1].array.shape[1]:
        raise RefusedInput
    dtype = np.result_type(*(each.dtype for each in features))
    return [replace(each, dtype=dtype) for each in features]


def load_pairs(
    job: Job[BaseEstimator], features: list[Features], *, allow_nan: bool = False
) -> Pairs:
    """Upload what `validate_pairs` gave."""
    loaded = [job.load(each, allow_nan=allow_nan) for each in features]
    return Pairs(loaded[0], loaded[-1])


def output_by_blocks(
    job: Job[BaseEstimator],
    rows: slice,
    n_columns: int,
    dtype: np.dtype[Any],
    compute: Callable[[slice], DeviceArray],
) -> Output:
    """Return those rows of a matrix. For the host, the device holds a block of them at a time."""
    shape = rows.stop - rows.start, n_columns
    blocks = list(row_blocks(shape[0], 8 * n_columns))

    def output(block: slice) -> Output:
        found = compute(slice(rows.start + block.start, rows.start + block.stop))
        return job.output(found.astype(dtype, copy=False))

    if len(blocks) == 1:
        return output(blocks[0])
    result: Any = (job.device.xp if job.stays_on_device else np).empty(shape, dtype)
    for block in blocks:
        result[block] = output(block)
    return result
