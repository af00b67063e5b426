"""`Estimator[.method][:code]` patterns, and which records they keep in a share."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

from pytest_gpuaccel.results.records import Ledger, Record


def matches(pattern: str, record: Record) -> bool:
    """Each part is a glob. A pattern with a code matches fallbacks only."""
    name, _, code = pattern.partition(":")
    estimator, _, method = name.partition(".")
    return (
        fnmatchcase(record.estimator, estimator)
        and fnmatchcase(record.method, method or "*")
        and (not code or (record.reason is not None and fnmatchcase(record.reason.code, code)))
    )


@dataclass(frozen=True)
class Selection:
    only: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()

    def includes(self, record: Record) -> bool:
        return not self.only or any(matches(pattern, record) for pattern in self.only)

    def allows(self, record: Record) -> bool:
        return any(matches(pattern, record) for pattern in self.allow)

    def counts(self, record: Record) -> bool:
        return record.target != "raised" and self.includes(record) and not self.allows(record)

    def matching(self, records: Ledger) -> Selection:
        """The patterns that match any of these."""

        def used(patterns: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(p for p in patterns if any(matches(p, record) for record in records))

        return Selection(used(self.only), used(self.allow))

    def __add__(self, other: Selection) -> Selection:
        return Selection(
            tuple(dict.fromkeys(self.only + other.only)),
            tuple(dict.fromkeys(self.allow + other.allow)),
        )
