"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray

if TYPE_CHECKING:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

DISCRIMINANT_DIVIDES_BY_ALL_ROWS = RELEASE >= (1, 9)


def fit_discriminant(
    model: LinearDiscriminantAnalysis, X: HostArray, y: HostArray, solve: Callable[[int], None]
) -> None:
    """Run scikit-learn's fit around our solver, which is told the most components to keep."""
    name = {"svd": "_solve_svd", "lsqr": "_solve_lstsq", "eigen": "_solve_eigen"}[model.solver]
    with swapped(model, {name: lambda *_, **__: solve(model._max_components)}):
        model.fit(X, y)


def discriminant_components(model: LinearDiscriminantAnalysis) -> int:
    """Return how many columns `transform` gives."""
    return model._max_components
