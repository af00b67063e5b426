"""Running a row-wise method on one part of its input after another, where memory is short.

It serves the methods that `Job.map_rows` cannot: those that read a frame column by column, or whose
result is sparse or is several arrays. Their transfers do not overlap with the computing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine import residency
from pytest_gpuaccel.engine.job import Job, Model
from pytest_gpuaccel.engine.primitives import host_rows

_Result = TypeVar("_Result")


def in_parts(job: Job[Model], X: Any, method: Callable[[Job[Model], Any], _Result]) -> _Result:
    """Return `method(job, X)`, where each row's result needs only that row.

    The method must not write into its input, since a later part can still fail.
    """
    if job.streaming is None or not _is_table_on_host(X):
        return method(job, X)
    nbytes = host_rows.device_bytes(X)
    if not job.streaming.applies(job.device, nbytes):
        return method(job, X)
    X = residency.to_host(X)
    X = host_rows.as_csr(X) if sparse.issparse(X) else X
    slices = host_rows.split(X, nbytes, job.streaming.block_bytes(job.device, nbytes))
    for_part = replace(job.to_host, streaming=None)
    return host_rows.join([method(for_part, host_rows.take(X, rows)) for rows in slices])


def _is_table_on_host(X: Any) -> bool:
    is_known = isinstance(X, np.ndarray | residency.ResidentArray) or sparse.issparse(X)
    is_frame = not is_known and type(X).__module__.startswith(("pandas", "polars"))
    shape = getattr(X, "shape", ()) if is_known or is_frame else ()
    return len(shape) == 2 and 0 not in shape
