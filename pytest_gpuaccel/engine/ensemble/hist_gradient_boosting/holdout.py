"""The rows that early stopping holds out: those of `train_test_split`, in a tenth of its time."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.refusals import RefusedInput


def split(
    n_rows: int, test_size: float, class_indices: HostArray | None, seed: int
) -> tuple[HostArray, int]:
    """Return all the row indices as int32, the training ones first, and how many those are."""
    n_train, n_test = _sklearn.split_sizes(n_rows, test_size)
    generator = np.random.RandomState(seed)
    if class_indices is None:
        order = np.arange(n_rows, dtype=np.int32)
        generator.shuffle(order)
        return np.roll(order, -n_test), n_train

    sizes = np.bincount(class_indices)
    if sizes.min() < 2 or min(n_train, n_test) < len(sizes):
        raise RefusedInput
    train_sizes = _sklearn.stratified_counts(sizes, n_train, generator)
    _sklearn.stratified_counts(
        sizes - train_sizes, n_test, generator
    )  # all the rest, but it may draw
    narrow = class_indices.astype(np.min_scalar_type(len(sizes)))  # which NumPy sorts by radix
    by_class = np.split(np.argsort(narrow, kind="stable").astype(np.int32), sizes.cumsum()[:-1])
    for members in by_class:
        generator.shuffle(members)
    heads, tails = zip(*map(np.split, by_class, train_sizes[:, None]), strict=True)
    order = np.concatenate(heads + tails)
    generator.shuffle(order[:n_train])
    generator.shuffle(order[n_train:])
    return order, n_train
