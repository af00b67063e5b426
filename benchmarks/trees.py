"""Time a forest beside scikit-learn and cuML, and fully grown single trees beside scikit-learn.

Every time is from host data to a fitted model. Needs a GPU. cuML runs only if it is installed.
"""

from __future__ import annotations

import importlib.util
import os
from typing import Any

import numpy as np
import sklearn
from shapes import documents
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from timing import Timing, median_of, once, print_row, shown

import pytest_gpuaccel
from pytest_gpuaccel.benchmarking.workloads import data_for, normal

SINGLE_TREES = (
    (DecisionTreeClassifier(), normal, 200_000, 6),
    (DecisionTreeRegressor(), normal, 40_000, 2),
    (DecisionTreeRegressor(), normal, 40_000, 6),
    (DecisionTreeRegressor(), normal, 30_000, 64),
    (DecisionTreeRegressor(), documents, 4000, 50_000),
    (DecisionTreeRegressor(criterion="absolute_error", max_depth=6), normal, 50_000, 6),
)


def on_gpu(model: BaseEstimator, data: tuple[object, ...]) -> Timing:
    """Time the model's fit on the GPU, after one fit that compiles its kernels."""
    with pytest_gpuaccel.profile(mode="gpu") as result:
        clone(model).fit(*data)
        timing = median_of(lambda: clone(model).fit(*data), most=5, budget=1.5)
    if result.cpu_calls:
        raise RuntimeError(f"a call left the GPU:\n{result}")
    return timing


def compare_forests() -> None:
    """Print a table of a forest's fit times and held-out accuracies."""
    model = RandomForestClassifier(max_depth=10, n_jobs=-1, random_state=0)
    X, y = data_for(model, normal(520_000, 64))
    data, held_out = (X[:500_000], y[:500_000]), (X[500_000:], y[500_000:])
    timings = {"pytest-gpuaccel": on_gpu(model, data)}
    if importlib.util.find_spec("cuml"):
        import cuml

        peer = cuml.RandomForestClassifier(max_depth=10, random_state=0).fit(*data)
        timings[f"cuML {cuml.__version__}"] = median_of(lambda: peer.fit(*data), most=5)
    timings["scikit-learn"] = once(lambda: model.fit(*data))
    print_row("Forest", "Fit", "Over ours", "Held-out accuracy")
    print_row("---", *["--:"] * 3)
    for name, (seconds, fitted) in timings.items():
        ratio = seconds / timings["pytest-gpuaccel"].seconds
        print_row(name, shown(seconds), f"{ratio:.1f}x", f"{fitted.score(*held_out):.4f}")


def compare_tree(model: BaseEstimator, X: Any) -> None:
    """Print the table's row for one tree on this dense or sparse `X`."""
    data = data_for(model, X)
    seeded = clone(model).set_params(random_state=0)
    ours, expected = on_gpu(seeded, data), once(lambda: seeded.fit(*data))
    print_row(
        f"`{model}`",
        "{:,} x {:,}".format(*X.shape) + ("" if isinstance(X, np.ndarray) else ", sparse"),
        f"{ours.returned.tree_.node_count:,}",
        *(shown(ours.seconds), shown(expected.seconds), f"{expected.seconds / ours.seconds:.1f}x"),
    )


if __name__ == "__main__":
    with pytest_gpuaccel.profile(mode="gpu") as started:
        print(f"{started.to_dict()['device']}, {os.cpu_count()} cores", end=", ")
    print(f"scikit-learn {sklearn.__version__}\n")
    compare_forests()
    print()
    print_row("Tree", "Data", "Nodes", "GPU", "scikit-learn", "Ratio")
    print_row("---", "---", *["--:"] * 4)
    for model, draw, rows, columns in SINGLE_TREES:
        compare_tree(model, draw(rows, columns, dtype=np.float32))
