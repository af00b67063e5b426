"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_gpuaccel.compat.sklearn_private import Array
from pytest_gpuaccel.compat.swapping import swapped


def fit_counts(
    model: Any, method: str, arguments: tuple[Any, ...], count: Callable[[Array], Any]
) -> None:
    """A stock fit of discrete naive Bayes. `count` turns its binarised labels into both tallies."""

    def add(_: Any, Y: Array) -> None:
        by_feature, by_class = count(Y)
        model.feature_count_ = model.feature_count_ + by_feature
        model.class_count_ = model.class_count_ + by_class

    # scikit-learn's own `_count` would add the placeholder into the user's arrays.
    for name in vars(model).keys() & {"feature_count_", "class_count_"}:
        setattr(model, name, getattr(model, name).copy())
    with swapped(model, {"_count": add}):
        getattr(model, method)(*arguments)
