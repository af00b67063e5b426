"""Compares a run with a baseline: the fallbacks that a project has accepted for now."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple

from pytest_gpuaccel.results.records import ELSEWHERE, INTERNAL_ERROR, Record

# Only a real GPU can meet these, so a prediction says nothing about whether they are fixed.
_UNPREDICTABLE = ("out-of-memory", "device-error")
_NOTEBOOK_CELL = re.compile(r"(?<=\.ipynb):In\[(\d+|\?)\]$")


class Entry(NamedTuple):
    """A fallback with no test id and no line number, so that neither can disturb it."""

    file: str
    estimator: str
    method: str
    code: str
    detail: str = ""

    @classmethod
    def of(cls, record: Record) -> Entry:
        """Return the entry that would accept this fallback."""
        assert record.reason
        file = _NOTEBOOK_CELL.sub("", record.site.rpartition(":")[0] or record.site)
        if file.startswith("<doctest "):
            file = "<doctest>"
        elif file.startswith("/") or PureWindowsPath(file).is_absolute():
            file = ELSEWHERE + PurePosixPath(file).name  # differs between machines
        return cls(
            file, _class_name(record, file), record.method, record.reason.code, record.reason.detail
        )

    @property
    def is_acceptable(self) -> bool:
        """False for an internal error, a bug that accepting would hide for good."""
        return self.code != INTERNAL_ERROR

    @property
    def short(self) -> Entry:
        """The same entry without the class's module."""
        return self._replace(estimator=self.estimator.rpartition(".")[2])

    @property
    def pattern(self) -> str:
        return f"{self.estimator}.{self.method}:{self.code}"

    def __str__(self) -> str:
        return f"{self.file} {self.pattern} {self.detail}".rstrip()


def _class_name(record: Record, file: str) -> str:
    """Return it after its module, unless the class is scikit-learn's or the calling file's own."""
    if record.is_function or record.module in ("", "__main__"):
        return record.estimator
    path = f".{file.removesuffix('.py').removesuffix('/__init__').replace('/', '.')}"
    parts = record.module.split(".")
    own = next(
        (n for n in range(len(parts), 0, -1) if path.endswith(".".join(["", *parts[:n]]))), 0
    )
    # What is left of the file's own module is the scopes around the class, but for a test's name.
    around = [part for part in parts[own:] if not (own and part.lower().startswith("test"))]
    # A leading dot tells such scopes from a module.
    return "." * bool(own and around) + ".".join([*around, record.estimator])


class Comparison(NamedTuple):
    """The outcome of comparing a run with a baseline."""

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
    """What an update would add to a baseline, remove from it and rename in it."""

    new: frozenset[Entry]
    unseen: frozenset[Entry]
    # From a listed entry whose file or whose class's module is gone, to the same fallback.
    moved: dict[Entry, Entry]


def compare(
    listed: Collection[Entry],
    fallbacks: Iterable[tuple[Record, bool]],
    *,
    predicted: bool,
    exists: Callable[[str], bool],
    has_module: Callable[[str], bool],
) -> Change:
    """Return how a run differs from `listed`.

    `fallbacks` pairs each record with whether a pattern allows it.
    """
    seen: set[Entry] = set()
    new: set[Entry] = set()
    for record, allowed in fallbacks:
        entry = Entry.of(record)
        seen.add(entry)
        if not (allowed or (entry in listed and entry.is_acceptable)):
            new.add(entry)
    unseen = {e for e in listed if e not in seen and not (predicted and e.code in _UNPREDICTABLE)}

    moved: dict[Entry, Entry] = {}
    for old in sorted(unseen):
        module = old.estimator.rpartition(".")[0]
        file_is_gone = not old.file.startswith(("<", ELSEWHERE)) and not exists(old.file)
        module_is_gone = module[:1] not in ("", ".") and not has_module(module)
        for entry in sorted(new) if file_is_gone or module_is_gone else ():
            same_class = entry.estimator == old.estimator or (
                module_is_gone and entry.short.estimator == old.short.estimator
            )
            same_file = file_is_gone or entry.file == old.file
            if entry.is_acceptable and entry[2:] == old[2:] and same_class and same_file:
                moved[old] = entry
                new.remove(entry)
                break
    return Change(frozenset(new), frozenset(unseen - moved.keys()), moved)
