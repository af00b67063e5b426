"""What a profile, a script or a test run follows beyond calls: lines, kernels and a timeline."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from pytest_gpuaccel.device import activity
from pytest_gpuaccel.dispatch.engine import Engine
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.profiling import lines as line_profile
from pytest_gpuaccel.results.detail import ActivityTally, Detail, add_to
from pytest_gpuaccel.results.records import Ledger, Span
from pytest_gpuaccel.settings import Settings

Kernels = bool | Literal["if possible"]


class Instruments:
    def __init__(
        self,
        engine: Engine,
        *,
        lines: bool = False,
        kernels: Kernels = False,
        timeline: bool = False,
    ) -> None:
        if kernels is True:
            activity.load_cupti()
        self._lines = line_profile.LineLedger(engine) if lines else None
        self._timeline = _Timeline() if timeline else None
        self._needs_kernels = kernels is True
        self._inbox: list[activity.Event] | None = [] if kernels and engine.runs_on_gpu else None
        self._notes: list[str] = []
        # To put in scope beside the ledger that is judged.
        self.ledgers = tuple(each for each in (self._lines, self._timeline) if each is not None)

    @classmethod
    def for_reports(
        cls, engine: Engine, settings: Settings, *, kernels: bool = False
    ) -> Instruments:
        trace = settings.wants("trace")
        wanted: Kernels = "if possible" if trace and not kernels else kernels
        return cls(engine, lines=settings.wants("lines"), kernels=wanted, timeline=trace)

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        """For the process."""
        with ExitStack() as stack:
            if self._lines is not None:
                stack.enter_context(line_profile.events.switched_on())
            if self._inbox is not None:
                self._listen(self._inbox, stack)
            yield

    @contextmanager
    def following_thread(self) -> Iterator[None]:
        """Inside `switched_on`, and around the time for which `ledgers` are in scope."""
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
        if self._lines is not None:
            line_profile.scope_changed()

    def take(self) -> Detail:
        """What is new since the last time."""
        detail = Detail(notes=self._notes)
        if self._lines is not None:
            line_profile.scope_changed()
            detail.lines = self._lines.take()
        if self._timeline is not None:
            detail.spans, self._timeline.spans = self._timeline.spans, []
        if self._inbox is not None:
            self._take_events(self._inbox, detail)
        elif self._needs_kernels:
            detail.activities = {}
        return detail

    def _listen(self, inbox: list[activity.Event], stack: ExitStack) -> None:
        try:
            stack.enter_context(activity.delivering_to(inbox))
        except GpuAccelError as error:
            if self._needs_kernels:
                raise
            self._inbox, self._notes = None, [f"The trace has no kernels: {error}"]

    def _take_events(self, inbox: list[activity.Event], detail: Detail) -> None:
        activity.flush()
        events = inbox[:]
        del inbox[: len(events)]
        detail.activities = {}
        for event in events:
            add_to(detail.activities, event.activity, ActivityTally(1, event.seconds, event.bytes))
        if detail.spans is not None:
            detail.spans += map(_as_span, events)


class _Timeline(Ledger):
    def __init__(self) -> None:
        super().__init__()
        self.spans = []


def _as_span(event: activity.Event) -> Span:
    facts: dict[str, str | int] = {"bytes": event.bytes} if event.bytes else {}
    return Span(*event.activity, event.began, event.seconds, os.getpid(), event.track, facts)
