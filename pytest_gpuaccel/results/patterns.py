"""`Estimator[.method][:code]` patterns, and which records they keep in a share."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from pytest_gpuaccel.results.records import Ledger, Record


def matches(pattern: str, record: Record) -> bool:
    """Return whether the pattern matches. One with a code matches fallbacks only."""
    name, _, code = pattern.partition(":")
    if record.target == "container" and name.startswith("sklearn") and record.is_function:
        return name.endswith(f".{record.method}")  # `sklearn.*` is for the functions that are calls
    return _names(name, record.module, record.estimator, record.method) and (
        not code or (record.reason is not None and fnmatchcase(record.reason.code, code))
    )


@lru_cache(maxsize=8192)
def _names(pattern: str, module: str, owner: str, method: str) -> bool:
    """Match a name.

    Class, function and method names are globs, but for a class after its module.
    """
    *before, last = pattern.split(".")
    head = ".".join(before)
    if fnmatchcase(owner, pattern) or (
        fnmatchcase(owner, head or "*") and fnmatchcase(method, last) and (head or module == owner)
    ):
        return True
    if module == owner:  # a function, which a package often offers from several of its modules
        return fnmatchcase(method, last) and (_is_in(module, head) or _is_in(head, module))
    if last == owner and _holds(head, module):
        return True
    package, _, cls = head.rpartition(".")
    return cls == owner and fnmatchcase(method, last) and _holds(package, module)


def _holds(package: str, module: str) -> bool:
    return _is_in(module, package) if module else _is_in(package, "sklearn")


def _is_in(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


@dataclass(frozen=True)
class Selection:
    """The `only` and `allow` patterns of a gate."""

    only: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()

    def includes(self, record: Record) -> bool:
        """Return whether `only` keeps the record."""
        return not self.only or any(matches(pattern, record) for pattern in self.only)

    def allows(self, record: Record) -> bool:
        """Return whether `allow` leaves the record out."""
        return any(matches(pattern, record) for pattern in self.allow)

    def counts(self, record: Record) -> bool:
        """Return whether the record is part of a share."""
        return record.target != "raised" and self.includes(record) and not self.allows(record)

    def matching(self, records: Ledger) -> Selection:
        """Return the patterns that match any of these records."""

        def used(patterns: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(p for p in patterns if any(matches(p, record) for record in records))

        return Selection(used(self.only), used(self.allow))

    def __add__(self, other: Selection) -> Selection:
        return Selection(
            tuple(dict.fromkeys(self.only + other.only)),
            tuple(dict.fromkeys(self.allow + other.allow)),
        )
