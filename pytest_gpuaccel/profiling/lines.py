"""The line profiler, which charges time and calls to the user's running statements."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any
from weakref import WeakSet

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.profiling.line_monitoring import Monitor
from pytest_gpuaccel.profiling.line_tracing import Tracer
from pytest_gpuaccel.profiling.statements import (
    SourceFile,
    SourceStatement,
    statements_in,
    statements_of,
)
from pytest_gpuaccel.results.detail import LineTally, Statement, add_to
from pytest_gpuaccel.results.records import Call, Ledger, Record, split_site
from pytest_gpuaccel.results.shapes import Shapes

# The second where there is no source to read.
AnyStatement = SourceStatement | Statement


class LineLedger(Ledger):
    """While it is in scope, it is told of each line that ends, as well as of each call."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.clock = dispatcher.clock
        self._sites = dispatcher.sites
        # Hits, seconds and own seconds: in lists, since this is the profiler's inner loop.
        self._times: dict[SourceStatement, list[Any]] = {}
        self._calls: dict[AnyStatement, LineTally] = {}

    def call_began(self, call: Any) -> None:
        events.call_began(call.call)

    def call_ended(self, call: object) -> None:
        events.call_ended()

    def add(self, call: Call, seconds: float, count: int = 1, shapes: Shapes | None = None) -> None:
        """Charge the call's site, and the lines that led there, in whatever thread or process."""
        site = self._statement_at(call.site)
        charged, launch_site = _leading_to(site, self)
        if launch_site := launch_site or context.current().launch_site:
            charged |= _leading_to(self._statement_at(launch_site), self)[0]
        tally = LineTally.of(Record.of(call, count, seconds))
        with self._lock:
            for statement in charged:
                add_to(self._calls, statement, tally)

    def _statement_at(self, site: str) -> AnyStatement:
        file, line = split_site(site)
        statements = statements_in(self._sites.filename_of(file)) or {}
        return statements.get(line) or Statement(file, line)

    def add_time(self, statement: SourceStatement, hits: int, seconds: float, own: float) -> None:
        """Add to a statement's hits and times."""
        with self._lock:
            times = self._times.get(statement) or self._times.setdefault(statement, [0, 0.0, 0.0])
            times[0] += hits
            times[1] += seconds
            times[2] += own

    def take(self) -> dict[Statement, LineTally]:
        """Return what is new since the last time."""
        with self._lock:
            times, calls, self._times, self._calls = self._times, self._calls, {}, {}
        tallies: dict[Statement, LineTally] = {}
        for key, tally in (
            *((key, LineTally(*each)) for key, each in times.items()),
            *calls.items(),
        ):
            if isinstance(key, SourceStatement):
                key = Statement(self._sites.shown(key.filename), key.line, key.function, key.source)
            add_to(tallies, key, tally)
        return tallies


@dataclass(slots=True)
class _Running:
    """A frame of the user's, and the statement that it is in."""

    frame: FrameType
    statements: SourceFile
    is_recursive: bool
    launch_site: str | None
    statement: SourceStatement | None = None
    ledgers: tuple[LineLedger, ...] = ()
    # The `_Scopes.version` for which the ledgers were found.
    version: int = -1
    hits: int = 0
    began: float = 0.0
    inner_seconds: float = 0.0


class _Stack:
    """One thread's running frames, outermost first."""

    def __init__(self) -> None:
        self.frames: list[_Running] = []

    def reach(self, frame: FrameType, statements: SourceFile) -> _Running:
        """Make `frame` the top. No event is relied on to have come, since tracing has gaps."""
        if self.frames:
            callers = set(_outwards(frame))
            while self.frames and self.frames[-1].frame not in callers:
                self.pop()
        if not (self.frames and self.frames[-1].frame is frame):
            is_recursive = any(each.frame.f_code is frame.f_code for each in self.frames)
            self.frames.append(
                _Running(frame, statements, is_recursive, context.current().launch_site)
            )
        return self.frames[-1]

    def pop(self) -> None:
        self.charge(len(self.frames) - 1)
        self.frames.pop()

    def charge(self, depth: int) -> None:
        """Charge the statement at that depth for its time so far."""
        running = self.frames[depth]
        if not (running.ledgers and running.statement):
            return
        now = running.ledgers[0].clock()
        seconds = max(now - running.began, 0.0)
        own = max(seconds - running.inner_seconds, 0.0)
        if depth:
            self.frames[depth - 1].inner_seconds += seconds
        if running.is_recursive and any(
            outer.statement is running.statement for outer in self.frames[:depth]
        ):
            seconds = 0.0  # the outer one's time includes this
        for ledger in running.ledgers:
            ledger.add_time(running.statement, running.hits, seconds, own)
        running.hits, running.began, running.inner_seconds = 0, now, 0.0


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.stack = _Stack()
        _Scopes.stacks.add(self.stack)


class _Scopes:
    stacks: WeakSet[_Stack] = WeakSet()  # noqa: RUF012
    version = 0


_thread = _PerThread()


def scope_changed() -> None:
    """Bring this thread's times up to date, as a line ledger enters or leaves the scope."""
    _Scopes.version += 1
    stack = _thread.stack
    for depth in reversed(range(len(stack.frames))):
        stack.charge(depth)
    still = _ledgers_in_scope()
    for running in stack.frames:
        running.ledgers = tuple(each for each in running.ledgers if each in still)
    if not any(running.ledgers for running in stack.frames):
        stack.frames.clear()  # so that no frame outlives its function


def _on_line(frame: FrameType, line: int) -> None:
    stack = _thread.stack
    if stack.frames and stack.frames[-1].frame is frame:
        running = stack.frames[-1]
    elif statements := statements_of(frame.f_code):
        running = stack.reach(frame, statements)
    else:
        return
    last, statement = running.statement, running.statements.get(line)
    if statement is last or statement is None:
        return
    stack.charge(len(stack.frames) - 1)
    if running.version != _Scopes.version:
        running.version, running.ledgers = _Scopes.version, _ledgers_in_scope()
    running.statement = statement
    if running.ledgers:
        leaves_block = last is not None and statement.line < last.line <= statement.returns_after
        running.hits = int(not leaves_block)
        running.began, running.inner_seconds = running.ledgers[0].clock(), 0.0


def _on_leave(frame: FrameType) -> None:
    stack = _thread.stack
    if stack.frames and stack.frames[-1].frame is frame:
        stack.pop()


def _ledgers_in_scope() -> tuple[LineLedger, ...]:
    ledgers = context.scope_of(context.current()).ledgers
    return tuple(ledger for ledger in ledgers if isinstance(ledger, LineLedger))


def _leading_to(site: AnyStatement, ledger: LineLedger) -> tuple[set[AnyStatement], str | None]:
    """Return the statements that led to the site, and the line that started their thread or task.

    A worker's records can arrive on any thread, while the site waits on its own.
    """
    for stack in (_thread.stack, *_Scopes.stacks.copy()):
        path = [each for each in stack.frames.copy() if ledger in each.ledgers]
        while path and path[-1].statement is not site:
            path.pop()
        if path:
            return {each.statement for each in path if each.statement}, path[0].launch_site
    return {site}, None


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


events = (Monitor if hasattr(sys, "monitoring") else Tracer)(_on_line, _on_leave)
