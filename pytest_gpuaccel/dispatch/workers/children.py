"""Child processes that are no pool's workers: briefing each one, and collecting its journal."""

from __future__ import annotations

import atexit
import json
import os
import signal
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from pytest_gpuaccel import child_start
from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers.briefing import Briefing, launch_context, next_turn
from pytest_gpuaccel.dispatch.workers.journal import JournalLedger, JournalReader
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin

# Any other signal was not a request to stop.
_POLITE_SIGNALS = {getattr(signal, f"SIG{name}", None) for name in ("TERM", "INT", "HUP", "PIPE")}

# Chosen now, since a test may point `tempfile` at a folder that it then inspects or removes.
_JOURNAL_FOLDER = tempfile.gettempdir()
_SHELL_SIGNAL_BASE = 128

_children: list[Child] = []
_lock = threading.RLock()


class Child:
    """One launch. It counts for the scope that started it and, once that ends, for the current."""

    def __init__(self, launch: Context) -> None:
        self._briefing = Briefing.of(launch)
        self._ledgers = context.scope_of(launch).ledgers
        self._starter_ended = False
        descriptor, path = tempfile.mkstemp(".jsonl", "gpuaccel-", _JOURNAL_FOLDER)
        os.close(descriptor)
        self._journal = JournalReader(Path(path))
        self.orders = child_start.pack(path, json.dumps([next_turn(), *self._briefing]))
        # The launcher sets these. The exit code is negative after a signal, and None while running.
        self.exit_code: Callable[[], int | None] = lambda: None
        self.must_answer = False

    def collect(self, ending: Ledger | None) -> bool:
        """Take in what is new, as the scope of `ending` ends. False once there will be no more."""
        exit_code = self.exit_code()
        news = self._journal.read_new()
        starter_ends = not self._starter_ended and ending is self._ledgers[0]
        if loss := self._loss(exit_code, starter_ends):
            news.note_loss(f"{loss} (started at {self._briefing.site})")
        for ledger in (
            context.scope_of(context.current()).ledgers if self._starter_ended else self._ledgers
        ):
            ledger.absorb(news)
        self._starter_ended |= starter_ends
        # A shell can exit and leave a Python running, so only the starter's end is the end.
        if self._journal.damaged or (exit_code is not None and (self._starter_ended or loss)):
            self.remove_journal()
            return False
        return True

    def remove_journal(self) -> None:
        self._journal.path.unlink(missing_ok=True)

    def _loss(self, exit_code: int | None, starter_ends: bool) -> str | None:
        journal = self._journal
        if journal.damaged:
            return "a child process could not write its records"
        if exit_code is None:
            unfinished = starter_ends and journal.call_under_way
            return "a child process was still in an estimator call" if unfinished else None
        if journal.call_under_way:
            return "a child process was killed in an estimator call"
        if exit_code == _SHELL_SIGNAL_BASE + 9:  # how a shell passes on SIGKILL
            exit_code = -9
        if exit_code < 0 and -exit_code not in _POLITE_SIGNALS and journal.made_calls:
            return f"a child process was killed by signal {-exit_code}"
        if self.must_answer and not journal.answered and exit_code >= 0:
            return "a child Python never reported: it ran with -S, or lacks pytest-gpuaccel"
        return None


def launch() -> Child | None:
    """None where nothing is being recorded."""
    launched_in = launch_context()
    ledgers = context.scope_of(launched_in).ledgers
    if not ledgers:
        return None
    try:
        child = Child(launched_in)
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


def any_running() -> bool:
    return bool(_children)


def context_under(orders: str) -> Context:
    """In the child."""
    path, text = child_start.unpack(orders)
    turn, origin, *rest = json.loads(text)
    return Briefing(Origin(*origin), *rest).context(JournalLedger(path), turn)


def prepare_for(orders: str) -> None:
    """In the child: wrap its methods, and record nothing yet."""
    context_under(orders)


def obey(orders: str | None) -> None:
    """In the child: record all of this process for its starter, or with no orders, nothing."""
    inherited = context_under(orders) if orders else Context()
    context.process.inherited = inherited.pinned
    context.process.root_context = inherited._replace(pinned=None)


def forget_all() -> None:
    """After a fork: the children and the lock are the parent's."""
    global _lock
    _lock = threading.RLock()
    _children.clear()


@atexit.register
def _remove_journals() -> None:
    for child in _children:
        child.remove_journal()
