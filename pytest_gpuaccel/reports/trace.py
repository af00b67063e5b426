"""The timeline, in the Trace Event Format that Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.results.records import Span
from pytest_gpuaccel.results.run import RunResults

_PLACES = ("gpu", "cpu")


def render(results: RunResults) -> str:
    """Return the trace as JSON."""
    spans = sorted(results.detail.spans or (), key=lambda span: (span.began, -span.seconds))
    origin, title = results.origin, wording.title(results.origin)
    events: list[dict[str, Any]] = [
        _label("process_name", process, 0, f"{title}, process")
        for process in dict.fromkeys(span.process for span in spans)
    ]
    tracks: dict[tuple[int, str, int], int] = {}
    for span, start, end, row in _in_rows(spans):
        key = span.process, span.track, row
        if key not in tracks:
            # Past any process id, since a viewer takes an equal thread id for the main thread.
            tracks[key] = len(tracks) + (1 << 24)
            events.append(_label("thread_name", span.process, tracks[key], span.track))
        name, facts = wording.printable(span.name), dict(span.facts)
        if span.category in _PLACES:
            name += f" [{span.category.upper()}{', predicted' * origin.predicted}]"
            facts["target"] = span.category
        events.append(
            {"ph": "X", "cat": span.category, "name": name, "pid": span.process, "tid": tracks[key]}
            | {"ts": start / 1000, "dur": (end - start) / 1000, "args": facts}
        )
    document = {"traceEvents": events, "displayTimeUnit": "ms", "otherData": origin._asdict()}
    return json.dumps(document, allow_nan=False) + "\n"


def _in_rows(spans: Iterable[Span]) -> Iterator[tuple[Span, int, int, int]]:
    """Yield each span with its start and end in nanoseconds, and its row.

    A viewer drops bars that cross, as those of async tasks can, so they get rows of their own.
    """
    open_ends: dict[tuple[int, str], list[list[int]]] = {}
    zero = None
    for span in spans:
        zero = span.began if zero is None else zero
        start, end = (round((span.began - zero + each) * 1e9) for each in (0, span.seconds))
        rows = open_ends.setdefault((span.process, span.track), [[]])
        for ends in rows:
            while ends and ends[-1] <= start:
                ends.pop()
        if rows[-1]:
            rows.append([])
        row = next(index for index, ends in enumerate(rows) if not ends or end <= ends[-1])
        rows[row].append(end)
        yield span, start, end, row


def _label(kind: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": process, "tid": thread, "args": {"name": name}}
