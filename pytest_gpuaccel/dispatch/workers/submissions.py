"""Tracks work that was handed to a pool or a cluster, until its records have come back."""

from __future__ import annotations

import os
import uuid
from functools import cached_property

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import children
from pytest_gpuaccel.dispatch.workers.worker_config import WorkerConfig
from pytest_gpuaccel.results.records import Ledger

_PROCESS_TOKEN = uuid.uuid4().hex

_open: set[Submission] = set()
# Records that came after their test had been judged.
_late: list[Ledger] = []


class Submission:
    """The context in which work was submitted, to which that work's records are added."""

    # Whether Python, as it exits, would wait for this work and so let it run after the report.
    is_joined_at_exit = False

    def __init__(self, launch: Context) -> None:
        self.ledgers = context.scope_of(launch).ledgers
        self.context = launch._replace(pinned=context.base_scope(launch))

    @cached_property
    def worker_config(self) -> WorkerConfig:
        """The configuration, built on demand since most submissions never leave this process."""
        return WorkerConfig.of(self.context)

    def merge_from(self, records: Ledger) -> None:
        """Take in what a task recorded in another process."""
        if self.ledgers and self.ledgers[0].closed:
            add_late(records)
            return
        with context.entered(self.context):  # which tells a line profile who started the work
            for ledger in self.ledgers:
                ledger.merge_from(records)
        if self.context.enclosing:
            self.context.enclosing.account_for(records)

    def poll(self) -> None:
        """Close this if its work has ended. It is asked as any scope ends, so it must be quick."""

    def is_pending(self) -> bool:
        """Return whether more records may come soon."""
        self.poll()
        return self in _open

    def give_up(self) -> None:
        """Count what is known, and note what is lost, once the scope has ended and waited."""


def this_process() -> str:
    """Return a name that no other process has, on any machine."""
    return f"{_PROCESS_TOKEN}-{os.getpid()}"


def needs_propagation(launch: Context) -> bool:
    """Return whether work started here must be given its context.

    A child that outlives its test still dispatches, unless its tasks say otherwise.
    """
    return context.scope_of(launch).dispatcher is not None or children.any_running()


def add(submission: Submission) -> None:
    """Track a submission until `discard`."""
    _open.add(submission)


def discard(submission: Submission) -> None:
    """Stop tracking a submission."""
    _open.discard(submission)


def made_for(ledger: Ledger) -> list[Submission]:
    """Return the open submissions whose records go to this ledger."""
    return [each for each in _open.copy() if ledger in each.ledgers]


def joined_at_exit() -> list[Submission]:
    """Return the open submissions that Python would wait for as it exits."""
    return [each for each in _open.copy() if each.is_joined_at_exit]


def poll() -> None:
    """Close each submission whose work has ended."""
    for submission in _open.copy():
        submission.poll()


def add_late(records: Ledger) -> None:
    """Keep records that came after their test was judged, for `collect_late`."""
    if records:
        _late.append(records)


def collect_late() -> None:
    """Count late records for the scope that is running, as a long-lived child's are."""
    while _late:
        records = _late.pop(0)
        for ledger in context.scope_of(context.current()).ledgers:
            ledger.merge_from(records)


def forget_all() -> None:
    """Drop the parent's submissions, after a fork."""
    _open.clear()
    _late.clear()
