"""Follows what a profile or a run wants beyond calls: lines, kernels and a timeline."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from pytest_gpuaccel.device import activity
from pytest_gpuaccel.dispatch import forking
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.profiling import lines as line_profile
from pytest_gpuaccel.results.detail import Activity, ActivityTally, Detail, add_to
from pytest_gpuaccel.results.records import Ledger, Span
from pytest_gpuaccel.settings import Settings

Kernels = bool | Literal["if possible"]

# With no number, so that the notes of many tests and workers merge into one.
_DROPPED = "CUPTI dropped records, so some kernels and copies are missing from the counts and times"


class Instruments:
    """The line profiler, the kernel profiler and the timeline of one recording."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        *,
        lines: bool = False,
        kernels: Kernels = False,
        timeline: bool = False,
    ) -> None:
        if kernels is True:
            activity.load_cupti()
        self._lines = line_profile.LineLedger(dispatcher) if lines else None
        self._timeline = _Timeline() if timeline else None
        self._needs_kernels = kernels is True
        self._follows_kernels = (
            bool(kernels) and dispatcher.runs_on_gpu and not forking.claim_cuda()
        )
        self._activities: dict[Activity, ActivityTally] = {}
        self._lock = threading.Lock()
        self._notes: list[str] = []
        self._dropped_any = False
        # To put in scope beside the ledger that is judged.
        self.ledgers = tuple(each for each in (self._lines, self._timeline) if each is not None)

    @classmethod
    def for_reports(
        cls, dispatcher: Dispatcher, settings: Settings, *, kernels: bool = False
    ) -> Instruments:
        """Return those that the requested reports need."""
        trace = settings.wants("trace")
        wanted: Kernels = "if possible" if trace and not kernels else kernels
        return cls(dispatcher, lines=settings.wants("lines"), kernels=wanted, timeline=trace)

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        """Switch them on for the whole process."""
        with ExitStack() as stack:
            if self._lines is not None:
                stack.enter_context(line_profile.events.switched_on())
            if self._follows_kernels:
                self._listen(stack)
            yield

    @contextmanager
    def following_thread(self) -> Iterator[None]:
        """Follow this thread's lines.

        Use it inside `switched_on`, and around the time for which `ledgers` are in scope.
        """
        if self._lines is None:
            yield
            return
        self.scope_changed()
        try:
            with line_profile.events.following_thread():
                yield
        finally:
            self.scope_changed()

    def scope_changed(self) -> None:
        """Tell the line profiler that its ledger has entered or left the scope."""
        if self._lines is not None:
            line_profile.scope_changed()

    def take(self) -> Detail:
        """Return what is new since the last time."""
        detail = Detail(notes=list(self._notes))
        if self._lines is not None:
            line_profile.scope_changed()
            detail.lines = self._lines.take()
        if self._follows_kernels:
            activity.flush()
        with self._lock:
            if self._timeline is not None:
                detail.spans, self._timeline.spans = self._timeline.spans, []
            if self._follows_kernels or self._needs_kernels:
                detail.activities, self._activities = self._activities, {}
            if self._dropped_any:
                detail.notes.append(_DROPPED)
                self._dropped_any = False
        return detail

    def _listen(self, stack: ExitStack) -> None:
        try:
            stack.enter_context(activity.delivering_to(self._receive))
        except GpuAccelError as error:
            if self._needs_kernels:
                raise
            self._follows_kernels, self._notes = False, [f"The trace has no kernels: {error}"]

    def _receive(self, batch: activity.Batch) -> None:
        with self._lock:
            self._dropped_any |= batch.dropped > 0
            for event in batch.events:
                add_to(
                    self._activities, event.activity, ActivityTally(1, event.seconds, event.bytes)
                )
                if self._timeline is not None:
                    self._timeline.add_span(_as_span(event))


class _Timeline(Ledger):
    def __init__(self) -> None:
        super().__init__()
        self.spans = []


def _as_span(event: activity.Event) -> Span:
    facts: dict[str, str | int] = {"bytes": event.bytes} if event.bytes else {}
    return Span(*event.activity, event.began, event.seconds, os.getpid(), event.track, facts)
