"""`trustworthiness`: how far down each row's true neighbours its embedded ones stand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.job import COMPRESSED, Job, UserInput
from pytest_gpuaccel.engine.manifold import rank_verification
from pytest_gpuaccel.engine.metrics import distances, names
from pytest_gpuaccel.engine.neighbors import Metric, inputs, search_for
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import dense_block
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec
from pytest_gpuaccel.results.records import Reason

_RANK_NEIGHBORS = Kernel.for_module(__file__, "rank_neighbors")


def trustworthiness(
    job: Job[BaseEstimator], X: UserInput, X_embedded: UserInput, n_neighbors: int, metric: str
) -> np.float64:
    device, xp, k = job.device, job.device.xp, int(n_neighbors)
    is_precomputed = metric == "precomputed"
    formats = names.takes_sparse(metric) and not is_precomputed and COMPRESSED
    rows = job.load(job.validate_unnamed(X, accept_sparse=formats))
    embedded = job.load(job.validate_unnamed(X_embedded, accept_sparse=COMPRESSED))
    n = len(rows)
    if len(embedded) != n or not 1 <= k < n / 2:
        raise RefusedInput
    inputs.check_size(embedded)
    if is_precomputed:
        inputs.check_distances(rows)
    neighbors = search_for(device, Metric("euclidean"), embedded).kneighbors(k).indices
    chosen = names.named_metric(metric, {})
    rows = distances.prepared(device, chosen, rows, np.dtype(np.float64))
    ranks = xp.empty((n, k), np.int64)
    for block in row_blocks(n, 8 * n):
        if is_precomputed:
            found = dense_block(rows, block)
        else:
            found = distances.distances(device, chosen, rows[block], rows)
        arguments = found, len(found), n, block.start, neighbors[block], k, ranks[block]
        device.launch(_RANK_NEIGHBORS, found.dtype, len(found) * k * WARP_SIZE, *arguments)
        del found, arguments  # before the next is allocated
    device.wait()
    penalty = int(xp.maximum(ranks - (k - 1), 0).sum())
    return np.float64(1 - penalty * (2 / (n * k * (2 * n - 3 * k - 1))))


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    return names.check_metric(arguments["metric"], {}, (*names.DISTANCES, "precomputed"))


FUNCTIONS = (
    FunctionSpec(
        "trustworthiness",
        trustworthiness,
        Parameters("n_neighbors", metric=(ANYTHING,)),
        matrices=("X", "X_embedded"),
        check_call=_check,
        refused=f"`metric`: other than {names.DISTANCES_IN_WORDS}, cosine or precomputed",
        judge=rank_verification.judge,
    ),
)
