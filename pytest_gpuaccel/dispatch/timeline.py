"""Marks tests, regions and calls in time: as spans for a trace, and as ranges for Nsight."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_gpuaccel.clock import now
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.reports.wording import printable, shapes_phrase
from pytest_gpuaccel.results.records import NO_USAGE, Call, Span, Usage
from pytest_gpuaccel.results.shapes import Shapes


def of_call(call: Call, usage: Usage, shapes: Shapes | None, began: float, seconds: float) -> Span:
    """Return the span of a recorded call."""
    facts: dict[str, str | int] = {"site": call.site}
    if shapes:
        facts["input"] = shapes_phrase(shapes)
    if call.reason:
        facts |= {"code": call.reason.code, "reason": call.reason.message}
    if call.error:
        facts["error"] = call.error
    if usage != NO_USAGE:
        facts |= usage._asdict()
    return _span(call.target, f"{call.estimator}.{call.method}", began, seconds, facts)


@contextmanager
def marked(category: str, name: str, scope: Scope) -> Iterator[None]:
    """Mark a block as a span and as a range."""
    dispatcher = scope.dispatcher
    handle = (
        dispatcher.backend.begin_range(printable(name))
        if dispatcher and dispatcher.runs_on_gpu
        else None
    )
    began = now()
    try:
        yield
    finally:
        if dispatcher and handle is not None:
            dispatcher.backend.end_range(handle)
        for ledger in scope.ledgers:
            if ledger.spans is not None:
                ledger.add_span(_span(category, name, began, now() - began, {}))


def _span(
    category: str, name: str, began: float, seconds: float, facts: dict[str, str | int]
) -> Span:
    thread = threading.current_thread()
    return Span(
        category, name, began, seconds, os.getpid(), f"{thread.name} {thread.native_id}", facts
    )
