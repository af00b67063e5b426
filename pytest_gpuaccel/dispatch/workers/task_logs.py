"""The file that tells what a pool's task had done, should its reply never come.

A worker makes it at the task's first estimator call, so most tasks that need no file have none. The
parent reads it only in place of a reply.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_gpuaccel.dispatch.workers import scratch
from pytest_gpuaccel.dispatch.workers.child_logs import ChildLogLedger
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.records import Call, Check, Ledger, Record
from pytest_gpuaccel.results.shapes import Shapes
from pytest_gpuaccel.results.speedups import Speedup, TimedCall

NO_REPLY = (
    "a task in another process never answered: it was killed or unfinished after a call began"
)
_SUFFIX = ".task"


class TaskLedger(Ledger):
    """A task's records, in its worker. It learns when the task first has something to lose."""

    def call_began(self, call: object) -> None:
        self.begin()
        super().call_began(call)

    def begin(self) -> None:
        """Note that a call begins, or that the task hands work to a process that may make one."""


class TaskLogLedger(TaskLedger):
    """A ledger that also writes to a log, which the tasks of one batch share."""

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._path = path
        self._descriptor: int | None = None
        self._file_lock = threading.RLock()

    def begin(self) -> None:
        if self._descriptor is None:
            self._write("began")

    def add(self, call: Call, seconds: float, count: int = 1, shapes: Shapes | None = None) -> None:
        super().add(call, seconds, count, shapes)
        record = Record.of(call, count, seconds, shapes)
        self._write("records", serialization.dump_ledger(Ledger([record])))

    def add_interval(
        self, began: float, ended: float, call_seconds: float, gpu_seconds: float
    ) -> None:
        super().add_interval(began, ended, call_seconds, gpu_seconds)
        self._write("interval", [began, ended, call_seconds, gpu_seconds])

    def note_loss(self, explanation: str) -> None:
        super().note_loss(explanation)
        self._write("records", serialization.dump_ledger(Ledger(lost=[explanation])))

    def note_difference(self, call: str, explanation: str) -> None:
        super().note_difference(call, explanation)
        self._write("records", {"calls": [], "differences": {call: explanation}})

    def add_check(self, check: Check, count: int = 1) -> None:
        super().add_check(check, count)
        self._write("records", {"calls": [], "checks": serialization.dump_checks({check: count})})

    def add_speedup(self, call: TimedCall, speedup: Speedup) -> None:
        super().add_speedup(call, speedup)
        entries = serialization.dump_speedups({call: speedup})
        self._write("records", {"calls": [], "speedups": entries})

    def end_task(self, *, raised: bool) -> None:
        """Write that the task has ended, and close the file."""
        with self._file_lock:
            if raised or self._descriptor is not None:
                self._write("ended", raised)
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    def _write(self, event: str, value: object = None) -> None:
        line = f"{json.dumps([event, value])}\n".encode()
        with self._file_lock:
            if self._path is None:
                return
            with suppress(OSError):
                if self._descriptor is None:
                    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
                    self._descriptor = os.open(self._path, flags, 0o600)
                if os.write(self._descriptor, line) == len(line):
                    return
            scratch.mark_damaged(Path(self._path).parent)
            self._path = None


@dataclass
class Log:
    """What the parent learns from a log."""

    records: Ledger = field(default_factory=Ledger)
    exists: bool = False
    # Whether there may be more records than these.
    unfinished: bool = False
    raised: bool = False


def assign(ledgers: Iterable[Ledger], number: int) -> Path | None:
    """Return the log's path for a task that is leaving, or None if there is no place for one."""
    note_outgoing_work(ledgers)
    try:
        folder = scratch.folder()
    except OSError:
        return None
    for ledger in ledgers:
        if isinstance(ledger, ChildLogLedger):
            ledger.announce_tasks(folder)
    return folder / f"{number}{_SUFFIX}"


def note_outgoing_work(ledgers: Iterable[Ledger]) -> None:
    """Note that a task starts work in another process, whose records it loses if killed."""
    for ledger in ledgers:
        if isinstance(ledger, TaskLedger):
            ledger.begin()


def is_blank(path: Path | None) -> bool:
    """Return whether a task on this machine is known to have made no call."""
    return path is not None and not os.access(path, os.F_OK) and scratch.is_intact(path.parent)


def read(path: Path | None) -> Log:
    """Read a log. One that may lack records is marked `unfinished`."""
    log = Log(unfinished=path is None or not scratch.is_intact(path.parent))
    if path is None:
        return log
    is_running = False
    try:
        for line in path.read_bytes().splitlines():
            event, value = json.loads(line)
            log.exists, is_running = True, event != "ended"
            if event == "records":
                log.records.merge_from(serialization.load_ledger(value))
            elif event == "interval":
                log.records.add_interval(*value)
            log.raised |= event == "ended" and value
    except FileNotFoundError:
        pass
    except (OSError, ValueError):
        is_running = True
    log.unfinished |= is_running
    return log


def recover(path: Path | None) -> Log:
    """Read a log, and remove it."""
    log = read(path)
    if path:
        remove(path)
    return log


def remove(path: Path) -> None:
    """Remove a log, if it exists."""
    with suppress(OSError):
        path.unlink()


def left_in(folder: Path) -> list[Path]:
    """Return the logs of the tasks that have not replied to the process whose folder this is."""
    return sorted(folder.glob(f"*{_SUFFIX}"))
