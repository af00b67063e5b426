"""The file through which child processes report: one JSON line for each event.

A child writes each line as it happens, so its records survive `os._exit`. All the descendants of
one launch append to the same file.
"""

from __future__ import annotations

import functools
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_gpuaccel.child_start import append
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.records import Call, Check, Ledger, Record, RegionPath, Span, Usage
from pytest_gpuaccel.results.shapes import Shapes
from pytest_gpuaccel.results.speedups import Speedup, TimedCall

# Taken now, since a later test may run under a fake file system.
_stat = functools.partial(os.stat)


class ChildLogLedger(Ledger):
    """The child's ledger, which writes each event to the log."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._announced: Path | None = None

    def announce_tasks(self, folder: Path) -> None:
        """Say where this process's tasks keep their logs, in case it ends before they reply."""
        if folder != self._announced:
            self._announced = folder
            self._write("tasks", str(folder))

    def call_began(self, call: object) -> None:
        self._write("under_way", 1)

    def call_ended(self, call: object) -> None:
        self._write("under_way", -1)

    def add(self, call: Call, seconds: float, count: int = 1, shapes: Shapes | None = None) -> None:
        record = Record.of(call, count, seconds, shapes)
        self._write("records", serialization.dump_ledger(Ledger([record])))

    def add_interval(
        self, began: float, ended: float, call_seconds: float, gpu_seconds: float
    ) -> None:
        self._write("interval", [began, ended, call_seconds, gpu_seconds])

    def add_usage(self, method: str, usage: Usage) -> None:
        self._write("usage", [method, *usage])

    def add_visit(self, region: RegionPath, seconds: float, hits: int = 1) -> None:
        self._write("visit", [region, seconds, hits])

    def add_span(self, span: Span) -> None:
        if self.spans is not None:
            self._write("span", span)

    def note_loss(self, explanation: str) -> None:
        self._write("records", serialization.dump_ledger(Ledger(lost=[explanation])))

    def note_difference(self, call: str, explanation: str) -> None:
        self._write("records", {"calls": [], "differences": {call: explanation}})

    def add_check(self, check: Check, count: int = 1) -> None:
        self._write("records", {"calls": [], "checks": serialization.dump_checks({check: count})})

    def add_speedup(self, call: TimedCall, speedup: Speedup) -> None:
        entries = serialization.dump_speedups({call: speedup})
        self._write("records", {"calls": [], "speedups": entries})

    def note_unverified(self, method: str) -> None:
        self._write("records", {"calls": [], "unverified": [method]})

    def _write(self, event: str, value: object) -> None:
        append(self._path, json.dumps([event, os.getpid(), value]))


class ChildLogReader:
    """The parent's reader of a log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_reported = False
        # Whether a Python that cannot record has imported scikit-learn, in the latest reading.
        self.unrecorded = False
        # By process id.
        self.task_folders: dict[int, Path] = {}
        self.damaged = False
        self._under_way: Counter[int] = Counter()
        self._offset = 0

    @property
    def call_under_way(self) -> bool:
        return any(depth > 0 for depth in self._under_way.values())

    def has_new_lines(self) -> bool:
        """Return whether the log has grown, which is much quicker than reading it."""
        try:
            return _stat(self.path).st_size > self._offset
        except OSError:
            return True

    def read_new(self) -> Ledger:
        """Return the records that were written since the last reading."""
        found = Ledger()
        found.spans = []
        self.unrecorded = False
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        break  # still being written
                    self._offset += len(line)
                    self._take(found, *json.loads(line))
        except (OSError, ValueError, TypeError, KeyError):
            self.damaged = True
        return found

    def _take(self, found: Ledger, event: str, pid: int, value: Any) -> None:
        self.has_reported = True
        if event == "under_way":
            self._under_way[pid] += value
        elif event == "unrecorded":
            self.unrecorded = True
        elif event == "tasks":
            self.task_folders[pid] = Path(value)
        elif event == "records":
            found.merge_from(serialization.load_ledger(value))
        elif event == "interval":
            found.add_interval(*value)
        elif event == "visit":
            found.add_visit(tuple(value[0]), *value[1:])
        elif event == "usage":
            found.add_usage(value[0], Usage(*value[1:]))
        elif event == "span":
            found.add_span(Span(*value))
