"""Work that was handed to a pool or a cluster, and whose records have yet to come back."""

from __future__ import annotations

import os
import uuid
from functools import cached_property

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import children
from pytest_gpuaccel.dispatch.workers.worker_config import WorkerConfig
from pytest_gpuaccel.results.records import Ledger

_HOME = uuid.uuid4().hex

_open: set[Submission] = set()
# Records that came after their test had been judged.
_late: list[Ledger] = []


class Submission:
    """The context in which work was submitted, and the way back into it for that work's records."""

    # Whether Python, as it exits, would wait for this work and so let it run after the report.
    is_joined_at_exit = False

    def __init__(self, launch: Context) -> None:
        self.ledgers = context.scope_of(launch).ledgers
        self.context = launch._replace(pinned=context.base_scope(launch))

    @cached_property
    def worker_config(self) -> WorkerConfig:
        """Most submissions never leave this process, and need none."""
        return WorkerConfig.of(self.context)

    def absorb(self, records: Ledger) -> None:
        """Take in what a task recorded in another process."""
        if self.ledgers and self.ledgers[0].closed:
            add_late(records)
            return
        with context.entered(self.context):  # which tells a line profile who started the work
            for ledger in self.ledgers:
                ledger.absorb(records)
        if self.context.enclosing:
            self.context.enclosing.account_for(records)

    def poll(self) -> None:
        """Close this if its work has ended. It is asked as any scope ends, so it must be quick."""

    def is_pending(self) -> bool:
        """Whether more records may come soon."""
        self.poll()
        return self in _open

    def give_up(self) -> None:
        """The scope has ended, and waited: count what is known, and note what is lost."""


def this_process() -> str:
    """A name that no other process has, on any machine."""
    return f"{_HOME}-{os.getpid()}"


def needs_propagation(launch: Context) -> bool:
    """A child that outlives its test still dispatches, unless its tasks say otherwise."""
    return context.scope_of(launch).dispatcher is not None or children.any_running()


def add(submission: Submission) -> None:
    _open.add(submission)


def discard(submission: Submission) -> None:
    _open.discard(submission)


def made_for(ledger: Ledger) -> list[Submission]:
    """The open submissions whose records go to this ledger."""
    return [each for each in _open.copy() if ledger in each.ledgers]


def joined_at_exit() -> list[Submission]:
    return [each for each in _open.copy() if each.is_joined_at_exit]


def poll() -> None:
    for submission in _open.copy():
        submission.poll()


def add_late(records: Ledger) -> None:
    if records:
        _late.append(records)


def collect_late() -> None:
    """Late records count for the scope that is running, as a long-lived child's do."""
    while _late:
        records = _late.pop(0)
        for ledger in context.scope_of(context.current()).ledgers:
            ledger.absorb(records)


def forget_all() -> None:
    """After a fork: the submissions are the parent's."""
    _open.clear()
    _late.clear()
