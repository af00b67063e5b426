"""Finds what moved between the GPU and the CPU from one run to another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pytest_gpuaccel.results.names import Names
from pytest_gpuaccel.results.records import Ledger, Record
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.shares import Share, share_of

Direction = Literal["to-cpu", "to-gpu", "other"]


class Move(NamedTuple):
    """One method in one test. Lines are left out of the comparison, since edits move them."""

    where: str
    method: str
    before: list[Record]
    after: list[Record]

    @property
    def calls(self) -> tuple[Share, Share]:
        return share_of(self.before, "calls"), share_of(self.after, "calls")

    @property
    def direction(self) -> Direction:
        old, new = self.calls
        if new.cpu > old.cpu and new.gpu < old.gpu:
            return "to-cpu"
        return "to-gpu" if new.cpu < old.cpu and new.gpu > old.gpu else "other"


class Difference(NamedTuple):
    """What moved in the tests that two runs share, and the tests that only one has."""

    moves: list[Move]
    compared: int
    only_old: list[str]
    only_new: list[str]


def difference(old: RunResults, new: RunResults) -> Difference:
    """Compare two runs, test by test and method by method."""
    before, after = _ledgers(old), _ledgers(new)
    moves = []
    # A report from before modules were stored has none to compare.
    has_modules = old.total.wall.is_known and new.total.wall.is_known
    names = Names([*old.total, *new.total] if has_modules else [])
    for where in sorted(before.keys() & after.keys()):
        first, second = _by_method(before[where], names), _by_method(after[where], names)
        moves += [
            Move(where, method, first[method], second[method])
            for method in sorted(first.keys() | second.keys())
            if _placement(first[method]) != _placement(second[method])
        ]
    return Difference(
        moves,
        compared=len(old.tests.keys() & new.tests.keys()),
        only_old=sorted(old.tests.keys() - new.tests.keys()),
        only_new=sorted(new.tests.keys() - old.tests.keys()),
    )


def _ledgers(results: RunResults) -> dict[str, Ledger]:
    tests = {
        key: Ledger.merged([test.ledger, test.teardown]) for key, test in results.tests.items()
    }
    return tests | results.shared_by_no_test()


def _by_method(ledger: Ledger, names: Names) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for record in ledger:
        if record.target in ("gpu", "cpu"):
            groups[names.of_call(record)].append(record)
    return groups


def _placement(records: Iterable[Record]) -> dict[tuple[str, str] | None, int]:
    counts: dict[tuple[str, str] | None, int] = defaultdict(int)
    for record in records:
        counts[(record.reason.code, record.reason.detail) if record.reason else None] += (
            record.count
        )
    return counts
