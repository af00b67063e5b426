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
    spans = sorted(results.detail.spans or (), key=lambda span: (span.began, -span.seconds))
    origin, title = results.origin, wording.title(results.origin)
    events: list[dict[str, Any]] = [
        _label("process_name", process, 0, f"{title}, process")
        for process in dict.fromkeys(span.process for span in spans)
    ]
    tracks: dict[tuple[int, str, int], int] = {}
    for span, start, end, lane in _in_lanes(spans):
        key = span.process, span.track, lane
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


def _in_lanes(spans: Iterable[Span]) -> Iterator[tuple[Span, int, int, int]]:
    """With times in nanoseconds. A viewer drops bars that cross, as those of async tasks can."""
    open_ends: dict[tuple[int, str], list[list[int]]] = {}
    zero = None
    for span in spans:
        zero = span.began if zero is None else zero
        start, end = (round((span.began - zero + each) * 1e9) for each in (0, span.seconds))
        lanes = open_ends.setdefault((span.process, span.track), [[]])
        for ends in lanes:
            while ends and ends[-1] <= start:
                ends.pop()
        if lanes[-1]:
            lanes.append([])
        lane = next(index for index, ends in enumerate(lanes) if not ends or end <= ends[-1])
        lanes[lane].append(end)
        yield span, start, end, lane


def _label(kind: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": process, "tid": thread, "args": {"name": name}}
