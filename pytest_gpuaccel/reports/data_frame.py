"""Turns calls into a pandas data frame."""

from __future__ import annotations

import importlib
from typing import Any

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.results.run import RunResults

_COLUMNS = (
    *("estimator", "method", "target", "predicted", "count", "seconds", "site", "region"),
    *("code", "message", "hint"),
)


def build(results: RunResults) -> Any:
    """Return a frame with a row for each record of GPU or CPU calls."""
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise GpuAccelError("to_frame() needs pandas: pip install pandas") from None
    rows = [
        (
            *(r.estimator, r.method, r.target, results.origin.predicted, r.count, r.seconds),
            *(r.site, "/".join(r.region), *(r.reason or (None,) * 3)[:3]),
        )
        for r in results.total
        if r.target in ("gpu", "cpu")
    ]
    return pandas.DataFrame(rows, columns=_COLUMNS)
