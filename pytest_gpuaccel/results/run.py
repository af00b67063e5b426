"""The results of a run: the one object that every report is made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_gpuaccel.results.gates import Gate, Miss
from pytest_gpuaccel.results.patterns import Selection, matches
from pytest_gpuaccel.results.records import Ledger


class Origin(NamedTuple):
    """Whether the records were measured or predicted, and with what."""

    mode: Literal["gpu", "predict"]
    backend: str
    device: str | None = None
    # Why `auto` mode chose to predict.
    note: str | None = None

    @property
    def predicted(self) -> bool:
        return self.mode == "predict"


@dataclass
class TestResult:
    """One test. Its ledgers are complete before its verdict is read."""

    __test__ = False

    nodeid: str
    gate: Gate
    # The body, and the setup of function-scoped fixtures.
    own: Ledger = field(default_factory=Ledger)
    # The setup of each wider fixture that it uses, by a key that is the same in every process.
    fixtures: dict[str, Ledger] = field(default_factory=dict)
    teardown: Ledger = field(default_factory=Ledger)
    # False where the test skipped or failed by itself, so that its gate was never asked.
    judged: bool = False
    xfailed: bool = False

    @cached_property
    def ledger(self) -> Ledger:
        """What the test's share is taken from."""
        return Ledger.merged([*self.fixtures.values(), self.own])

    @cached_property
    def miss(self) -> Miss | None:
        return self.gate.judge(self.ledger) if self.judged else None


@dataclass
class RunResults:
    origin: Origin
    gate: Gate = field(default_factory=Gate)
    report_only: bool = False
    tests: dict[str, TestResult] = field(default_factory=dict)
    # Work that belongs to no one test, such as each shared fixture's setup and teardown, once.
    shared: dict[str, Ledger] = field(default_factory=dict)
    startup_seconds: float = 0.0

    def total(self) -> Ledger:
        return Ledger.merged(self._ledgers())

    def missed_tests(self) -> list[TestResult]:
        return [test for test in self.tests.values() if test.miss]

    def unused_patterns(self) -> Selection:
        """The patterns, from options and from markers, that matched no call."""
        used: set[str] = set()
        given = self.gate.selection
        scopes = [(given, self.total())]
        scopes += [
            (test.gate.selection, test.ledger) for test in self.tests.values() if test.judged
        ]
        for selection, ledger in scopes:
            given += selection
            for pattern in {*selection.only, *selection.allow} - used:
                if any(matches(pattern, record) for record in ledger):
                    used.add(pattern)
        return Selection(
            only=tuple(pattern for pattern in given.only if pattern not in used),
            allow=tuple(pattern for pattern in given.allow if pattern not in used),
        )

    def miss(self) -> Miss | None:
        """The verdict on the whole run."""
        total = self.total()
        if self.gate.min_pct is not None:
            return self.gate.judge(total)
        # A blanket threshold passes tests where `only` matches nothing, so a typo would pass all.
        blanket = any(
            test.gate.min_pct is not None and not test.gate.needs_calls
            for test in self.tests.values()
        )
        if (
            blanket
            and self.gate.selection.only
            and not any(map(self.gate.selection.includes, total))
        ):
            return Miss("only-unmatched", self.gate.share(total))
        return None

    def _ledgers(self) -> Iterator[Ledger]:
        yield from self.shared.values()
        for test in self.tests.values():
            yield test.own
            yield test.teardown
