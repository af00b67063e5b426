"""Time estimators beside scikit-learn, with CuPy's memory pool limited to a quarter of the input.

Every time is from host data to host result. It needs a GPU, and prints a Markdown table. It exits
with 1 if a call left the GPU.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import sklearn
from sklearn.exceptions import ConvergenceWarning
from timing import Timing, median_of, once, print_row, shown, times_as_long
from workloads import Data, Workload

import pytest_gpuaccel
from pytest_gpuaccel.benchmarking.workloads import best_of, linear_score, normal

ROWS, COLUMNS = 2_000_000, 256
# A prediction's model is fitted on so many of the rows, which changes nothing in its time.
FITTED_ROWS = 10_000
# The host's BLAS threads spin for a while after their work, and would slow the transfers.
REST_SECONDS = 0.2


class LeftTheGpu(Exception):
    """Its message has the fallbacks' codes."""


def workloads(scale: float) -> list[Workload]:
    """All use one matrix of float32, which takes 2 GB at a scale of 1."""

    @cache
    def features() -> Data:
        return (normal(int(ROWS * scale), COLUMNS),)

    @cache
    def regression() -> Data:
        return *features(), linear_score(*features())

    @cache
    def ten_classes() -> Data:
        return *features(), best_of(*features(), 10)

    def two_classes() -> Data:
        return *features(), regression()[1] > 0

    def narrow() -> Data:
        return (features()[0].reshape(-1, 64),)

    def by_column() -> Data:
        """The same memory, read in the order of a data frame."""
        X = features()[0]
        return (X.reshape(X.shape[::-1]).T,)

    def with_gaps() -> Data:
        X = features()[0].copy()
        X.ravel()[::101] = np.nan
        return (X,)

    def counts() -> Data:
        return abs(features()[0]), ten_classes()[1]

    def fit(title: str, data: Callable[[], Data], attribute: str, **parameters: Any) -> Workload:
        def answer(model: Any) -> Any:
            return getattr(model, attribute)

        return Workload(title, title, data, title.split("(")[0], 5, answer, parameters=parameters)

    def use(name: str, method: str, data: Callable[[], Data]) -> Workload:
        def call(model: Any, X: Any) -> Any:
            return getattr(model, method)(X)

        title = f"{name}().{method}"
        return Workload(title, title, data, name, None, lambda result: result[::1000].copy(), call)

    seeded = {"n_clusters": 4, "init": "k-means++", "max_iter": 3, "random_state": 0}
    return [
        fit("StandardScaler().fit", features, "scale_"),
        fit("MinMaxScaler().fit", features, "scale_"),
        fit("MaxAbsScaler().fit, F-ordered", by_column, "scale_"),
        fit("SimpleImputer().fit", with_gaps, "statistics_"),
        fit("Ridge().fit", regression, "coef_"),
        fit("LinearRegression().fit", regression, "coef_"),
        fit("Lasso(0.01).fit", regression, "coef_"),
        fit("LogisticRegression(max_iter=8).fit, 10 classes", ten_classes, "coef_", max_iter=8),
        fit("LogisticRegression(max_iter=8).fit, 2 classes", two_classes, "coef_", max_iter=8),
        fit("PCA(32).fit", features, "explained_variance_"),
        fit("GaussianNB().fit", ten_classes, "var_"),
        fit("MultinomialNB().fit", counts, "feature_log_prob_"),
        fit("KMeans(256, max_iter=5).fit, from given centres", narrow, "inertia_", max_iter=5),
        fit("KMeans(4, max_iter=3).fit, from k-means++", features, "inertia_", **seeded),
        use("StandardScaler", "transform", features),
        use("Ridge", "predict", regression),
    ]


@contextmanager
def memory_limit(nbytes: int) -> Iterator[None]:
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=nbytes)
    try:
        yield
    finally:
        pool.set_limit(size=0)


def timed_call(workload: Workload, data: Data) -> Callable[[], Any]:
    if workload.use is None:
        return lambda: workload.model(data[0]).fit(*data)
    fitted = workload.model(data[0]).fit(*(array[:FITTED_ROWS] for array in data))
    return lambda: workload.use(fitted, data[0])


def on_the_gpu(call: Callable[[], Any], nbytes: int) -> Timing:
    """The first call compiles the kernels. After a fallback, nothing more is timed."""
    with memory_limit(nbytes // 4):
        for measure in (once, lambda call: median_of(call, most=3, budget=1)):
            with pytest_gpuaccel.profile(mode="gpu") as result:
                timing = measure(call)
            if result.cpu_calls or not result.gpu_calls:
                reasons = [each["reason"] for each in result.to_dict()["calls"]]
                raise LeftTheGpu(", ".join(reason["code"] for reason in reasons if reason))
    return timing


def compare(workload: Workload) -> bool:
    """Print its row, and tell whether it stayed on the GPU."""
    data = workload.data()
    name, _, remark = workload.title.partition(".fit, ")
    title = f"`{name}.fit`, {remark}" if remark else f"`{name}`"
    call, shape = timed_call(workload, data), "{:,} x {:,}".format(*data[0].shape)
    time.sleep(REST_SECONDS)
    try:
        seconds, returned = on_the_gpu(call, data[0].nbytes)
    except LeftTheGpu as error:
        print_row(title, shape, f"left the GPU: {error}", "", "", "")
        return False
    ours, theirs = workload.answer(returned), once(call)
    expected = workload.answer(theirs.returned)
    difference = np.abs(np.subtract(ours, expected)).max() / np.abs(expected).max()
    ratio = times_as_long(theirs.seconds, seconds)
    print_row(title, shape, shown(seconds), shown(theirs.seconds), ratio, f"{difference:.0e}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the rows to use")
    parser.add_argument("--rows", nargs="+", default=[""], help="how the chosen calls begin")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # both sides take a fixed number of steps
    with pytest_gpuaccel.profile(mode="gpu") as result:
        device = result.to_dict()["device"]
    print(f"{device}, {os.cpu_count()} cores, scikit-learn {sklearn.__version__}\n")
    print_row("Call", "Data", "GPU", "scikit-learn", "Ratio", "Difference")
    print_row("---", "---", *["--:"] * 4)
    chosen = [each for each in workloads(options.scale) if each.key.startswith(tuple(options.rows))]
    stayed = [compare(workload) for workload in chosen]
    return 0 if all(stayed) else 1


if __name__ == "__main__":
    sys.exit(main())
