"""A pool's task, which runs in the context of its submission, in this process or another.

From another process the records ride home with the result: unpickling a `_Reply` delivers them and
yields the bare value. So no pool has to unwrap anything, and no shared disk is needed.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from pytest_gpuaccel.dispatch import context, nesting, wrapping
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import children
from pytest_gpuaccel.dispatch.workers.briefing import Briefing, next_turn
from pytest_gpuaccel.results import plain
from pytest_gpuaccel.results.records import Ledger

# The process that sent a copy of a ticket, and that copy's turn.
_Address = tuple[str, int]

_NO_REPLY = "a task in another process never answered: it was killed, unfinished or unpicklable"
_HOME = uuid.uuid4().hex
# Tickets of which a copy has left this process and not yet answered.
_awaited: dict[_Address, Ticket] = {}


def _this_process() -> str:
    return f"{_HOME}-{os.getpid()}"


def give_up_on_tasks(ledger: Ledger) -> None:
    """At the end of a test or profile, a task that has not answered it never will."""
    for ticket in set(_awaited.copy().values()):
        if ledger in ticket.ledgers:
            ticket.close(lost=True)


def came_with_records(error: BaseException) -> bool:
    """Whether a worker's task raised this, and its reply survived the pickling."""
    return hasattr(error, "_gpuaccel")


class Ticket:
    """The context of one submission, shared by its tasks."""

    def __init__(self, launch: Context) -> None:
        self.ledgers = context.scope_of(launch).ledgers
        self._context = launch._replace(pinned=context.base_scope(launch))
        self._launch = launch
        self._sent: set[_Address] = set()

    @cached_property
    def _briefing(self) -> Briefing:
        """Most tickets never leave this process, and need none."""
        return Briefing.of(self._launch)

    def run(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        with context.entered(self._context):
            return function(*args, **kwargs)

    def close(self, *, lost: bool) -> None:
        """Stop waiting for replies. With `lost`, any that is missing had records."""
        for address in self._sent.copy():
            _awaited.pop(address, None)
        if lost and self._sent:
            for ledger in self.ledgers:
                ledger.note_loss(f"{_NO_REPLY} (started at {self._briefing.site})")

    def receive(self, address: _Address, records: Ledger) -> None:
        self._sent.discard(address)
        with context.entered(self._context):  # which tells a line profile who started the work
            for ledger in self.ledgers:
                ledger.absorb(records)
        if self._context.enclosing:
            self._context.enclosing.account_for(records)

    def __reduce__(self) -> tuple[Any, ...]:
        address = _this_process(), next_turn()
        if self.ledgers:
            self._sent.add(address)
            _awaited[address] = self
        return _arrive, (address, self._briefing, bool(self.ledgers))


class Task:
    def __init__(self, function: Callable[..., Any], ticket: Ticket) -> None:
        # Unpickled first, so that a method is wrapped before `function` is bound to it.
        self._ticket = ticket
        self._function = function
        # Dask names its tasks by this.
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return self._ticket.run(self._function, args, kwargs)


class _Visit:
    """A ticket in another process. The tasks of one batch share it, and it answers for them all."""

    def __init__(self, address: _Address, briefing: Briefing, replies: bool) -> None:
        self._arguments = address, briefing, replies
        self._ledger = Ledger()
        briefing.prepare()

    def run(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        address, briefing, replies = self._arguments
        inside = briefing.context(self._ledger, turn=address[1])
        if briefing.origin:
            wrapping.wrap_recent()
        if briefing.in_container:
            nesting.adopt_arguments([*args, *kwargs.values()])
        try:
            with context.entered(inside):
                value = function(*args, **kwargs)
        except BaseException as error:
            if replies:
                with suppress(AttributeError):
                    error._gpuaccel = _Reply(address, self._ledger, None)  # type: ignore[attr-defined]
            raise
        finally:
            children.collect(self._ledger)
        return _Reply(address, self._ledger, value) if replies else value

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self._arguments


class _Reply:
    def __init__(self, address: _Address, ledger: Ledger, value: Any) -> None:
        self._address = address
        self._ledger = ledger
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, (self._address, plain.dump_workers_ledger(self._ledger), self._value)


def _arrive(address: _Address, briefing: Briefing, replies: bool) -> Ticket | _Visit:
    # Dask pickles tasks even for workers that are threads of this process.
    at_home = address[0] == _this_process()
    return (at_home and _awaited.get(address)) or _Visit(address, briefing, replies and not at_home)


def _deliver(address: _Address, records: plain.Plain, value: Any) -> Any:
    if address[0] != _this_process():  # a stop on the way, such as a worker's spill file
        return _Reply(address, plain.load_workers_ledger(records), value)
    if ticket := _awaited.get(address):
        ticket.receive(address, plain.load_workers_ledger(records))
        _awaited.pop(address, None)
    return value
