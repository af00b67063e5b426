"""The rows that early stopping holds out: those of `train_test_split`, in a tenth of its time."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.refusals import RefusedInput


def split(
    rows: int, held_out: float, classes: HostArray | None, seed: Any
) -> tuple[HostArray, int]:
    """All rows as int32, the training ones first; and how many those are."""
    training, validation = _sklearn.split_sizes(rows, held_out)
    generator = np.random.RandomState(seed)
    if classes is None:
        order = np.arange(rows, dtype=np.int32)
        generator.shuffle(order)
        return np.roll(order, -validation), training

    sizes = np.bincount(classes)
    if sizes.min() < 2 or min(training, validation) < len(sizes):
        raise RefusedInput
    kept = _sklearn.share_out(sizes, training, generator)
    _sklearn.share_out(sizes - kept, validation, generator)  # all the rest, but it may draw
    narrow = classes.astype(np.min_scalar_type(len(sizes)))  # which NumPy sorts by radix
    by_class = np.split(np.argsort(narrow, kind="stable").astype(np.int32), sizes.cumsum()[:-1])
    for members in by_class:
        generator.shuffle(members)
    heads, tails = zip(*map(np.split, by_class, kept[:, None]), strict=True)
    order = np.concatenate(heads + tails)
    generator.shuffle(order[:training])
    generator.shuffle(order[training:])
    return order, training
