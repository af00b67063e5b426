"""The `n_init` runs of a small k-means problem, side by side in one launch.

One after another, each of their iterations would take less time than its three launches.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

_LLOYD_RUNS = Kernel.for_module(__file__, "lloyd_runs")
# Up to so many products in an iteration for each run, counting at most eight runs.
MAX_RUN_PRODUCTS = 1 << 18
# As in lloyd_runs.cu; and what one run may take, which Ctrl-C must wait for.
_MAX_SUMS, _MAX_LAUNCH_PRODUCTS = 1024, 1 << 29


class Clustering(NamedTuple):
    """The result of k-means. The centres are relative to the samples' origin."""

    centers: HostArray
    labels: HostArray
    inertia: float
    n_iter: int


class _LloydProblem(NamedTuple):
    n_rows: int
    n_features: int
    n_clusters: int
    max_iter: int
    max_steps: int
    tolerance: float


def suits(samples: Samples, n_clusters: int, n_runs: int) -> bool:
    """Tell whether `run_together` takes them, and is quicker."""
    n_sums = n_clusters * (samples.X.shape[1] + 1)
    is_small = n_sums <= _MAX_SUMS and len(samples.X) * n_sums <= min(n_runs, 8) * MAX_RUN_PRODUCTS
    return n_runs > 1 and is_small and not isinstance(samples.X, CsrMatrix)


def run_together(
    samples: Samples, starts: Sequence[HostArray], max_iter: int, tolerance: float
) -> list[Clustering | None]:
    """Return each start's result, or None where it met an empty cluster or took too long."""
    device, X, xp = samples.device, samples.X, samples.device.xp
    assert not isinstance(X, CsrMatrix)
    (n_rows, n_features), n_clusters = X.shape, len(starts[0])
    max_steps = _MAX_LAUNCH_PRODUCTS // max(n_rows * n_clusters * (n_features + 1), 1 << 14)
    problem = _LloydProblem(n_rows, n_features, n_clusters, max_iter, max_steps, tolerance)
    centers = device.upload(np.stack(starts))
    bias = device.upload(np.stack([row_norms(each, squared=True) / -2 for each in starts]))
    labels, results = xp.empty((len(starts), n_rows), np.int32), xp.zeros((len(starts), 2))
    arguments = X, samples.weights, problem, centers, bias, labels, results
    device.launch(_LLOYD_RUNS, X.dtype, len(starts) * BLOCK_THREADS, *arguments)
    found = zip(*map(device.download, (centers, labels, results)), strict=True)
    return [
        Clustering(own_centers, own_labels.copy(), float(inertia), int(n_iter)) if n_iter else None
        for own_centers, own_labels, (inertia, n_iter) in found
    ]
