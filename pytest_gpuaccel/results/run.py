"""The results of a run: the one object that every report is made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_gpuaccel.results.baseline import Comparison
from pytest_gpuaccel.results.detail import Detail
from pytest_gpuaccel.results.gates import Gate, Miss
from pytest_gpuaccel.results.names import Names
from pytest_gpuaccel.results.patterns import Selection, matches
from pytest_gpuaccel.results.records import Ledger, Record

MARKED_TESTS_ONLY = "only marked tests were recorded"


class Origin(NamedTuple):
    """Says whether the records were measured or predicted, and with what."""

    mode: Literal["gpu", "predict"]
    backend: str
    device: str | None = None
    # Why `auto` mode chose to predict.
    note: str | None = None
    # Whether each GPU call was repeated on the CPU, and compared.
    verified: bool = False
    # Whether each GPU call was repeated on the CPU, and timed there.
    timed: bool = False

    @property
    def predicted(self) -> bool:
        return self.mode == "predict"

    @property
    def repeated(self) -> bool:
        return self.verified or self.timed


@dataclass
class TestResult:
    """The results of one test. Complete its ledgers before reading its verdict."""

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
        """The records that the test's share is taken from."""
        return Ledger.merged([*self.fixtures.values(), self.own]) if self.fixtures else self.own

    @cached_property
    def miss(self) -> Miss | None:
        return self.gate.judge(self.ledger) if self.judged else None


@dataclass
class RunResults:
    """The results of a run. Complete its tests and shared ledgers before reading any total."""

    origin: Origin
    gate: Gate = field(default_factory=Gate)
    report_only: bool = False
    tests: dict[str, TestResult] = field(default_factory=dict)
    # Work that belongs to no one test, such as each shared fixture's setup and teardown, once.
    shared: dict[str, Ledger] = field(default_factory=dict)
    startup_seconds: float = 0.0
    # The source line at each fallback's site.
    sources: dict[str, str] = field(default_factory=dict)
    baseline: Comparison | None = None
    # Why these are not the results of every test that was asked for.
    incomplete: str | None = None
    # The part of `startup_seconds` that went on compiling.
    compile_seconds: float = 0.0
    detail: Detail = field(default_factory=Detail)
    # Of a script: the import of scikit-learn, which it would have waited for without us too.
    import_seconds: float | None = None

    @cached_property
    def total(self) -> Ledger:
        """All records, added in a fixed order, so that the order of the tests changes nothing."""
        ledgers = [self.shared[key] for key in sorted(self.shared)]
        for nodeid in sorted(self.tests):
            ledgers += self.tests[nodeid].own, self.tests[nodeid].teardown
        return Ledger.merged(ledgers)

    def shared_by_no_test(self) -> dict[str, Ledger]:
        """Return the shared ledgers that count in no test's share."""
        used = {key for test in self.tests.values() for key in test.fixtures}
        return {key: ledger for key, ledger in self.shared.items() if key not in used}

    def missed_tests(self) -> list[tuple[TestResult, Miss]]:
        """Return the tests that missed: the lowest share first, and expected failures last."""
        missed = [(test, test.miss) for test in self.tests.values() if test.miss]
        return sorted(missed, key=lambda m: (m[0].xfailed, m[1].share.pct or 0, m[0].nodeid))

    def fallbacks(self) -> Iterator[tuple[Record, bool]]:
        """Yield each fallback, and whether the run or the test that met it allows it."""
        scopes = [(self.gate, ledger) for ledger in self.shared_by_no_test().values()]
        scopes += [
            (t.gate, ledger) for t in self.tests.values() for ledger in (t.ledger, t.teardown)
        ]
        for gate, ledger in scopes:
            yield from ((r, gate.selection.allows(r)) for r in ledger if r.reason)

    def unused_patterns(self) -> Selection:
        """Return the patterns, from options and from markers, that matched no call."""
        given, used = self.gate.selection, self.gate.selection.matching(self.total)
        for test in self.tests.values():
            if test.judged and test.gate.selection != self.gate.selection:
                given += test.gate.selection
                used += test.gate.selection.matching(test.ledger)
        return Selection(
            only=tuple(pattern for pattern in given.only if pattern not in used.only),
            allow=tuple(pattern for pattern in given.allow if pattern not in used.allow),
        )

    def ambiguous_patterns(self) -> dict[str, list[str]]:
        """Return the `allow` patterns that spell out one name, and match several classes."""
        names = Names(self.total)
        shared = [record for record in self.total if names.is_shared(record)]
        found: dict[str, list[str]] = {}
        for gate in {self.gate, *(test.gate for test in self.tests.values())} if shared else ():
            for pattern in gate.selection.allow:
                spelled = set(pattern.partition(":")[0].split("."))
                owners = {
                    names.of_owner(r)
                    for r in shared
                    if r.estimator in spelled and matches(pattern, r)
                }
                if len(owners) > 1:
                    found[pattern] = sorted(owners)
        return dict(sorted(found.items()))

    def miss(self) -> Miss | None:
        """Return why the whole run fails its gate, or None if it passes."""
        gate, total = self.gate, self.total
        if gate.min_pct is not None or total.differences:
            return gate.judge(total)
        gated = [test for test in self.tests.values() if test.gate.min_pct is not None]
        # A test's own gate has answered for its other losses.
        after_verdicts = [*(t.teardown for t in gated), *self.shared_by_no_test().values()]
        if total.lost and (self.baseline or (gated and any(each.lost for each in after_verdicts))):
            return Miss("lost-records", gate.share(total))
        # A blanket threshold passes tests where `only` matches nothing, so a typo would pass all.
        blanket = any(not test.gate.needs_calls for test in gated)
        if blanket and gate.selection.only and not gate.selection.matching(total).only:
            return Miss("only-unmatched", gate.share(total))
        return None

    def failed(self) -> bool:
        """Return whether the run fails, beyond the failures of its tests."""
        return not self.report_only and bool(
            self.miss() or (self.baseline and self.baseline.failed)
        )
