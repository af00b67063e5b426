"""Configures each child process that is no pool's worker, and collects its log."""

from __future__ import annotations

import json
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_gpuaccel import child_start
from pytest_gpuaccel.dispatch import context, notebooks
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import scratch, task_logs
from pytest_gpuaccel.dispatch.workers.child_logs import ChildLogLedger, ChildLogReader
from pytest_gpuaccel.dispatch.workers.worker_config import (
    WorkerConfig,
    config_from_json,
    launch_context,
    next_worker_index,
)
from pytest_gpuaccel.results.records import Ledger

_CANNOT_WRITE = "a child process could not write its records"
_UNRECORDED = "a child Python imported scikit-learn, and lacks pytest-gpuaccel: install it there"
_NEVER_REPORTED = (
    "a child Python never reported: it ran with -S or an emptied environment, "
    "or lacks pytest-gpuaccel and ignored our PYTHONPATH"
)
# A shell's exit codes for a command that it could not run.
_NEVER_RAN = (126, 127)

_children: list[Child] = []
# The log of every launch that is no longer followed by itself, so that their number costs
# nothing. A process may still be alive behind any of them.
_shared: ChildLogReader | None = None
_has_unknown_ends = False
_lock = threading.RLock()


class Child:
    """One launch. It counts for the scope that started it and, once that ends, for the current."""

    def __init__(self, launch: Context, notebook: Path | None) -> None:
        self._worker_config = WorkerConfig.of(launch)
        self._ledgers = context.scope_of(launch).ledgers
        self._scope_ended = False
        self._uses_shared_log = False
        self._log = _new_log()
        name = notebooks.name_of(notebook, Path(self._worker_config.root))
        self.config = child_start.pack(
            str(self._log.path),
            child_start.entry_point_of(start_recording),
            json.dumps([next_worker_index(), name, *self._worker_config]),
        )
        # The launcher sets those that it can. The exit code is negative after a signal, and None
        # while running.
        self.pid: int | None = None
        self.exit_code: Callable[[], int | None] | None = None
        self.must_report: Callable[[], bool] = lambda: False

    def collect(self, ending: Ledger | None) -> bool:
        """Take in new records as the scope of `ending` ends, and return whether more may come."""
        exit_code = self.exit_code() if self.exit_code and not self._uses_shared_log else None
        new_records = self._log.read_new()
        scope_ends = not self._scope_ended and ending is self._ledgers[0]
        if loss := self._loss(exit_code, scope_ends):
            new_records.note_loss(f"{loss} (started at {self._worker_config.site})")
        if exit_code is not None:
            self._recover_tasks(new_records)
        for ledger in (
            context.scope_of(context.current()).ledgers if self._scope_ended else self._ledgers
        ):
            ledger.merge_from(new_records)
        self._scope_ended |= scope_ends
        if self._uses_shared_log or self._log.damaged:
            self._log.path.unlink(missing_ok=True)
            return False
        # A shell can exit and leave a Python running, so only its scope's end is the end.
        if self._scope_ended and (exit_code is not None or self.exit_code is None):
            self._switch_to_shared_log()
        return True

    def _switch_to_shared_log(self) -> None:
        """Send later lines to the shared log. One more reading takes any being written now."""
        global _shared, _has_unknown_ends
        self._uses_shared_log = True
        _has_unknown_ends |= self.exit_code is None
        path = self._log.path
        with suppress(OSError):  # where there are no links, later lines are not read
            _shared = _shared or _new_log()
            (link := path.with_suffix(".link")).symlink_to(_shared.path)
            (last := path.with_suffix(".last")).hardlink_to(path)
            link.replace(path)
            self._log.path = last

    def _loss(self, exit_code: int | None, scope_ends: bool) -> str | None:
        child_log = self._log
        if loss := _loss_in(child_log):
            return loss
        if exit_code is None:
            unfinished = scope_ends and child_log.call_under_way
            return "a child process was still in an estimator call" if unfinished else None
        # Each call is written as it ends, so a kill between calls loses nothing.
        if child_log.call_under_way:
            return "a child process was killed in an estimator call"
        ran = exit_code >= 0 and exit_code not in _NEVER_RAN
        return (
            _NEVER_REPORTED if ran and not child_log.has_reported and self.must_report() else None
        )

    def _recover_tasks(self, new_records: Ledger) -> None:
        """Read the logs of the tasks that had not replied to a process when it ended."""
        for pid, folder in self._log.task_folders.copy().items():
            if pid == self.pid or _has_ended(pid):
                del self._log.task_folders[pid]
                for log in map(task_logs.recover, task_logs.left_in(folder)):
                    new_records.merge_from(log.records)
                    if log.unfinished:
                        new_records.note_loss(
                            f"{task_logs.NO_REPLY} (started at {self._worker_config.site})"
                        )


def _new_log() -> ChildLogReader:
    descriptor, path = tempfile.mkstemp(".jsonl", dir=scratch.folder())
    os.close(descriptor)
    return ChildLogReader(Path(path))


def _loss_in(child_log: ChildLogReader) -> str | None:
    return _CANNOT_WRITE if child_log.damaged else _UNRECORDED if child_log.unrecorded else None


def _has_ended(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows, any signal kills
            os.kill(pid, 0)
    except OSError:
        return True
    return False


def launch(notebook: Path | None = None) -> Child | None:
    """Return a `Child` for a process that is about to start, or None if nothing is recorded."""
    launched_in = launch_context()
    ledgers = context.scope_of(launched_in).ledgers
    if not ledgers:
        return None
    task_logs.note_outgoing_work(ledgers)
    try:
        child = Child(launched_in, notebook)
    except OSError as error:
        for ledger in ledgers:
            ledger.note_loss(
                f"no file could be made for a child process's records: {error.strerror}"
            )
        return None
    with _lock:
        _children.append(child)
    return child


def collect(ending: Ledger | None = None) -> None:
    """Take in what children have written. Call it inside the scope of `ending`, as that ends."""
    with _lock:
        _children[:] = [child for child in _children if child.collect(ending)]
        if _shared and _shared.has_new_lines():
            _collect_shared(_shared)


def _collect_shared(child_log: ChildLogReader) -> None:
    global _shared
    new_records = child_log.read_new()
    if loss := _loss_in(child_log):
        new_records.note_loss(f"{loss} (started before this test)")
    if child_log.damaged:
        _shared = None
    for ledger in context.scope_of(context.current()).ledgers:
        ledger.merge_from(new_records)


def any_running() -> bool:
    """Return whether a child may be alive, and so still dispatching."""
    return _has_unknown_ends or any(not child._uses_shared_log for child in _children)


def context_from(config: str) -> Context:
    """Return the context that the configuration describes. This runs in the child."""
    path, _, text = child_start.unpack(config)
    worker_index, notebook, *fields = json.loads(text)
    notebooks.running = notebook
    scratch.nest_in(Path(path).parent)
    return config_from_json(fields).context(ChildLogLedger(path), worker_index)


def prepare_for(config: str) -> None:
    """Wrap the child's methods, and record nothing yet."""
    context_from(config)


def start_recording(config: str | None) -> None:
    """Record all of this child process for its parent, or with no configuration, nothing."""
    inherited = context_from(config) if config else Context()
    context.process.inherited = inherited.pinned
    context.process.root_context = inherited._replace(pinned=None)


def forget_all() -> None:
    """Drop the parent's children and its lock, after a fork."""
    global _lock, _shared, _has_unknown_ends
    _lock, _shared, _has_unknown_ends = threading.RLock(), None, False
    _children.clear()
