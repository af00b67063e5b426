"""Baselines: the fallbacks that a project has accepted for now, and what a run adds to them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple

from pytest_gpuaccel.results.records import INTERNAL_ERROR, Record

# Only a real GPU can meet these, so a prediction says nothing about whether they are fixed.
_UNPREDICTABLE = ("out-of-memory", "device-error")
_OUTSIDE_THE_PROJECT = ".../"


class Entry(NamedTuple):
    """A fallback with no test id and no line number, so that neither can disturb it."""

    file: str
    estimator: str
    method: str
    code: str
    detail: str = ""

    @classmethod
    def of(cls, record: Record) -> Entry:
        assert record.reason
        file = record.site.rpartition(":")[0] or record.site
        if file.startswith("<doctest "):
            file = "<doctest>"
        elif file.startswith("/") or PureWindowsPath(file).is_absolute():
            file = _OUTSIDE_THE_PROJECT + PurePosixPath(file).name  # differs between machines
        return cls(file, record.estimator, record.method, record.reason.code, record.reason.detail)

    @property
    def is_acceptable(self) -> bool:
        """An internal error is a bug to report, and accepting it would hide it for good."""
        return self.code != INTERNAL_ERROR

    @property
    def pattern(self) -> str:
        return f"{self.estimator}.{self.method}:{self.code}"

    def __str__(self) -> str:
        return f"{self.file} {self.pattern} {self.detail}".rstrip()


class Comparison(NamedTuple):
    """A run against a baseline."""

    path: str
    new: tuple[Entry, ...]
    unseen: tuple[Entry, ...]
    # Why the unseen entries may not be fixed; None where the whole suite ran.
    partial: str | None
    updated: bool = False

    @property
    def unaccepted(self) -> tuple[Entry, ...]:
        return tuple(e for e in self.new if not (self.updated and e.is_acceptable))

    @property
    def failed(self) -> bool:
        return bool(self.unaccepted)


class Change(NamedTuple):
    new: frozenset[Entry]
    unseen: frozenset[Entry]
    # From a listed entry whose file is gone, to the same fallback in another file.
    moved: dict[Entry, Entry]


def compare(
    listed: Collection[Entry],
    fallbacks: Iterable[tuple[Record, bool]],
    *,
    predicted: bool,
    exists: Callable[[str], bool],
) -> Change:
    """`fallbacks` pairs each record with whether a pattern allows it."""
    seen: set[Entry] = set()
    new: set[Entry] = set()
    for record, allowed in fallbacks:
        entry = Entry.of(record)
        seen.add(entry)
        if not (allowed or (entry in listed and entry.is_acceptable)):
            new.add(entry)
    unseen = {e for e in listed if e not in seen and not (predicted and e.code in _UNPREDICTABLE)}

    homeless: dict[tuple[str, ...], list[Entry]] = {}
    for entry in sorted(unseen, reverse=True):
        if not entry.file.startswith(("<", _OUTSIDE_THE_PROJECT)) and not exists(entry.file):
            homeless.setdefault(entry[1:], []).append(entry)
    moved = {
        homeless[e[1:]].pop(): e for e in sorted(new) if e.is_acceptable and homeless.get(e[1:])
    }
    return Change(frozenset(new - set(moved.values())), frozenset(unseen - moved.keys()), moved)
