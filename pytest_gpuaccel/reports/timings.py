"""Renders what `gpuaccel bench` measured."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import groupby

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.timings import Timing, wins_from


def markdown(origin: Origin, timings: Sequence[Timing]) -> Iterator[str]:
    """Yield the lines of two tables: the timings, and the size from which the GPU wins."""
    calls = list(dict.fromkeys(each.call for each in timings))
    ordered = sorted(timings, key=lambda each: (calls.index(each.call), each.dtype, each.rows))
    yield f"{origin.device} beside scikit-learn on {os.cpu_count()} cores, transfers included."
    yield "\n| Call | dtype | Data | GPU | CPU | Speed-up |\n|---|---|--:|--:|--:|--:|"
    for each in ordered:
        gpu, cpu = (
            wording.fine_duration(s) if s else "-" for s in (each.gpu_seconds, each.cpu_seconds)
        )
        ratio = each.problem.replace("|", "/") or f"{each.cpu_seconds / each.gpu_seconds:,.2f}x"
        data = f"{each.rows:,} x {each.columns:,}"
        yield f"| `{each.call}` | {each.dtype} | {data} | {gpu} | {cpu} | {ratio} |"
    yield "\n| Call | dtype | The GPU wins from |\n|---|---|--:|"
    measured = (each for each in ordered if each.gpu_seconds)
    for (call, dtype), group in groupby(measured, lambda each: (each.call, each.dtype)):
        rows = wins_from(group)
        yield f"| `{call}` | {dtype} | {f'{rows:,} rows' if rows else 'none of these sizes'} |"
