"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable

from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray


def fit_counts(
    model: BernoulliNB | ComplementNB | MultinomialNB,
    method: str,
    arguments: tuple[object, ...],
    count: Callable[[HostArray], tuple[HostArray, HostArray]],
) -> None:
    """Run scikit-learn's fit with `count`, which gives the sums by feature and by class.

    `count` takes the binarised labels of the rows in `arguments`.
    """

    def add(_: object, Y: HostArray) -> None:
        by_feature, by_class = count(Y)
        model.feature_count_ = model.feature_count_ + by_feature
        model.class_count_ = model.class_count_ + by_class
        if isinstance(model, ComplementNB):
            model.feature_all_ = model.feature_count_.sum(axis=0)

    # scikit-learn's own `_count` would add the placeholder into the user's arrays.
    for name in vars(model).keys() & {"feature_count_", "class_count_"}:
        setattr(model, name, getattr(model, name).copy())
    with swapped(model, {"_count": add}):
        getattr(model, method)(*arguments)
