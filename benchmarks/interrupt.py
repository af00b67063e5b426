"""How long Ctrl-C takes to stop a long call. Needs Linux and a GPU. Prints a Markdown table."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor
from timing import print_row, shown

import pytest_gpuaccel
from pytest_gpuaccel.benchmarking.workloads import normal

# Long enough for compiling to be over, once the trees' kernel is in the cache.
AFTER_SECONDS = 3
X = normal(100_000, 256)
SKEWED = X.cumsum(axis=1).cumsum(axis=1)
CALLS: dict[str, Callable[[], object]] = {
    "One tree, in one kernel": lambda: DecisionTreeRegressor().fit(X[:16_000], normal(16_000, 9)),
    "A forest": lambda: RandomForestRegressor(400).fit(X, X[:, 0] * X[:, 1]),
    "KMeans": lambda: KMeans(2000, n_init=100).fit(X),
    "LogisticRegression": lambda: LogisticRegression(C=1e9, tol=0, max_iter=10**6).fit(
        SKEWED, np.arange(len(X)) % 200
    ),
    "A search": lambda: NearestNeighbors(p=3).fit(X).kneighbors(),
}


def seconds_to_stop(call: Callable[[], object]) -> str:
    interrupt = threading.main_thread().ident, signal.SIGINT
    timer = threading.Timer(AFTER_SECONDS, signal.pthread_kill, interrupt)
    began = time.perf_counter()
    timer.start()
    try:
        call()
    except KeyboardInterrupt:
        import cupy

        cupy.cuda.Device().synchronize()
        return shown(time.perf_counter() - began - AFTER_SECONDS)
    timer.cancel()
    return "it finished first"


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pytest_gpuaccel.install(mode="gpu")
    DecisionTreeRegressor().fit(X[:9], X[:9, 0])
    print_row("Call", "From Ctrl-C to an idle GPU")
    print_row("---", "--:")
    for name, call in CALLS.items():
        print_row(name, seconds_to_stop(call))
