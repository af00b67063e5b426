"""Keeps the calls of shared fixtures, so that each test gets them, cached or not."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import pytest

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.workers.gathering import gather_records
from pytest_gpuaccel.plugin import nodes
from pytest_gpuaccel.profiling.instruments import Instruments
from pytest_gpuaccel.results.merging import worse_copies
from pytest_gpuaccel.results.records import Ledger

_MIN_SECONDS = 0.001


@dataclass(eq=False)
class _Build:
    """One setup of a fixture wider than a function."""

    name: str
    parameter: str
    setup: Ledger = field(default_factory=Ledger)
    teardown: Ledger = field(default_factory=Ledger)
    needs: list[_Build] = field(default_factory=list)
    key: str = ""
    in_total: bool = False


class SharedFixtures:
    """Records the setup and teardown of each fixture that is wider than a function."""

    def __init__(
        self, dispatcher: Dispatcher, instruments: Instruments, *, count_all: bool
    ) -> None:
        """Without `count_all`, the total takes only the fixtures that a marked test uses."""
        self._dispatcher = dispatcher
        self._instruments = instruments
        self._count_all = count_all
        self._latest: dict[pytest.FixtureDef[Any], _Build] = {}
        self._unreported: list[_Build] = []
        # Who is asking for fixtures now: the test, then each shared fixture being built.
        self._requesters: list[list[_Build]] = [[]]

    def begin_test(self) -> None:
        """Forget what the last test requested."""
        self._requesters = [[]]

    @contextmanager
    def building(
        self, definition: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Iterator[None]:
        """Record a fixture's setup in this block, and its teardown later."""
        build = _Build(_name(definition, request), _parameter(request), in_total=self._count_all)
        self._latest[definition] = build
        # Finalizers run last in, first out, so these two enclose the fixture's own.
        teardown = ExitStack()
        request.addfinalizer(teardown.close)
        self._requesters.append(build.needs)
        try:
            with self._timed(build.setup), self._recording(build.setup):
                yield
        finally:
            self._requesters.pop()
            parameters = [each.parameter for each in _with_needs([build]) if each.parameter]
            build.key = build.name + "".join(f"[{each}]" for each in sorted(parameters))
            self._unreported.append(build)
            request.addfinalizer(lambda: self._begin_teardown(build, teardown))

    def used_by(self, item: pytest.Item) -> dict[str, Ledger]:
        """Return the setup of each shared fixture that the test uses, directly or not."""
        definitions = _resolved(getattr(item, "_request", None)).values()
        direct = [self._latest[each] for each in definitions if each in self._latest]
        builds = _with_needs([*direct, *self._requesters[0]])
        for build in builds:
            if not build.in_total:
                build.in_total = True
                self._unreported.append(build)
        return {build.key: build.setup.snapshot() for build in builds if _matters(build.setup)}

    def unreported(self) -> dict[str, Ledger]:
        """Return the ledgers that the total does not have yet."""
        ledgers: dict[str, Ledger] = {}
        for build in self._unreported:
            if build.in_total:
                parts = {build.key: build.setup, f"{build.key} teardown": build.teardown}
                parts = {key: ledger for key, ledger in parts.items() if _matters(ledger)}
                ledgers |= worse_copies(ledgers, parts)  # a rerun can build it again
        return ledgers

    def mark_reported(self) -> None:
        """Note that what `unreported` returned has been sent."""
        self._unreported.clear()

    @contextmanager
    def _recording(self, ledger: Ledger) -> Iterator[None]:
        with context.test_scope(Scope(self._dispatcher, (ledger, *self._instruments.ledgers))):
            try:
                yield
            finally:
                gather_records(ledger, work_may_go_on=True)  # a fixture can hand its tests a future

    @contextmanager
    def _timed(self, ledger: Ledger) -> Iterator[None]:
        """Charge the time to the fixture, and not to whoever happened to request it first."""
        requester = context.process.test
        paused = [
            each.wall for each in (requester.ledgers[:1] if requester else ()) if each.wall.stop()
        ]
        ledger.wall.start(self._dispatcher.clock)
        try:
            yield
        finally:
            ledger.wall.stop()
            for wall in paused:
                wall.start(self._dispatcher.clock)

    def _begin_teardown(self, build: _Build, teardown: ExitStack) -> None:
        teardown.enter_context(self._recording(build.teardown))
        self._unreported.append(build)

    def follow_requests(self, request: Any) -> None:
        """Note what a fixture asks for, by argument or at run time.

        Names alone would not do: a later test can override one, and an override can ask for the
        fixture that it shadows.
        """
        fetch = request.getfixturevalue

        def getfixturevalue(argname: str) -> Any:
            __tracebackhide__ = True
            value = fetch(argname)
            build = self._latest.get(_resolved(request).get(argname))  # type: ignore[arg-type]
            if build:
                self._requesters[-1].append(build)
            return value

        request.getfixturevalue = getfixturevalue


def _matters(ledger: Ledger) -> bool:
    """Return False for the instant fixtures that plugins give every test."""
    return bool(ledger) or ledger.wall.finished.seconds >= _MIN_SECONDS


def _resolved(request: Any) -> dict[str, pytest.FixtureDef[Any]]:
    """Return the fixtures that a request has fetched. pytest has no public name for them."""
    return request._fixture_defs if request else {}


def _with_needs(builds: Iterable[_Build]) -> list[_Build]:
    found: dict[_Build, None] = {}
    pending = list(builds)
    while pending:
        build = pending.pop()
        if build not in found:
            found[build] = None
            pending += build.needs
    return list(found)


def _name(definition: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> str:
    """Return a name that is the same in every xdist worker, so that the total counts it once."""
    defined_in = definition.baseid or getattr(definition.func, "__module__", "")
    return f"{nodes.name_of(request.node)}::{definition.argname} ({defined_in})"


def _parameter(request: Any) -> str:
    if not hasattr(request, "param"):
        return ""
    try:
        text = re.sub(r"0x[0-9a-fA-F]+", "", repr(request.param))
    except Exception:
        text = ""
    if isinstance(request.param, str | int | float | None) and len(text) <= 40:
        return f"{request.fixturename}={text}"
    digest = zlib.crc32(text.encode(errors="replace"))
    return f"{request.fixturename}{request.param_index}-{digest:08x}"
