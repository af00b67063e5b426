"""The fold of each row under `KFold` and `StratifiedKFold`, from the same random draws.

The splitters' own `split` sorts the labels several times and lists every fold's training rows,
which would take longer than all the work on the GPU.
"""

from __future__ import annotations

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, StratifiedKFold

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives.coded_columns import count_codes
from pytest_gpuaccel.engine.refusals import RefusedInput


def plain_folds(job: Job[BaseEstimator], cv: KFold, n_rows: int) -> DeviceArray:
    """Return the number of the fold that holds each row out."""
    if cv.n_splits > n_rows:
        raise RefusedInput
    xp, order = job.device.xp, np.arange(n_rows)
    if cv.shuffle:
        job.generator_from(cv.random_state).shuffle(order)
    ends = job.put(_shares(0, n_rows, cv.n_splits).cumsum(), np.int64)
    folds = xp.empty(n_rows, np.int64)
    folds[job.put(order, np.int64)] = xp.searchsorted(ends, xp.arange(n_rows), side="right")
    return folds


def stratified_folds(
    job: Job[BaseEstimator], cv: StratifiedKFold, classes: DeviceArray, n_classes: int
) -> DeviceArray:
    """As `plain_folds`, for classes that are numbered in the order of their first rows."""
    sizes = count_codes(job.device, classes, n_classes)
    if sizes.min() < cv.n_splits:  # for scikit-learn's warning or error
        next(StratifiedKFold(cv.n_splits).split(np.empty((len(classes), 0)), _runs(sizes)))
    generator, parts = job.generator_from(cv.random_state), []
    for start, size in zip(sizes.cumsum() - sizes, sizes, strict=True):
        parts.append(_runs(_shares(start, size, cv.n_splits)))
        if cv.shuffle:
            generator.shuffle(parts[-1])
    folds = job.device.xp.empty(len(classes), np.int64)
    folds[job.device.xp.argsort(classes, kind="stable")] = job.put(np.concatenate(parts), np.int64)
    return folds


def _shares(start: int, size: int, n_folds: int) -> HostArray:
    """Return how many of some consecutive rows each fold gets, if all rows are dealt in turn."""
    return size // n_folds + ((np.arange(n_folds) - start) % n_folds < size % n_folds)


def _runs(sizes: HostArray) -> HostArray:
    return np.arange(len(sizes)).repeat(sizes)
