"""Which fallbacks a running program accepts, by its patterns and its baseline."""

from __future__ import annotations

import sys
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_gpuaccel.reports import baseline_migration
from pytest_gpuaccel.reports.baseline_file import FORMAT, Baseline
from pytest_gpuaccel.results.baseline import Entry
from pytest_gpuaccel.results.patterns import matches
from pytest_gpuaccel.results.records import ELSEWHERE, Record


class Acceptance(NamedTuple):
    """Patterns, and the entries of a baseline."""

    allow: tuple[str, ...] = ()
    entries: frozenset[Entry] = frozenset()
    format: int = FORMAT

    @classmethod
    def of(cls, allow: tuple[str, ...], baseline: Baseline | None) -> Acceptance:
        return cls(allow, frozenset(baseline.entries), baseline.format) if baseline else cls(allow)

    def accepts(self, record: Record, root: Path) -> bool:
        """Return whether a pattern allows the fallback, or the baseline lists it."""
        if any(matches(pattern, record) for pattern in self.allow):
            return True
        if not (self.entries and (entry := Entry.of(record)).is_acceptable):
            return False
        return entry in self.entries or any(
            (listed[1:] == entry[1:] and _is_same_file(listed.file, entry.file, root))
            or (self.format == 1 and baseline_migration.stands_for(listed, entry))
            for listed in self.entries
        )

    def installed_packages(self) -> tuple[str, ...]:
        """Return the packages that hold the baseline's files, where those are installed.

        Without its checkout, nothing else tells a wheel of the user's from a library.
        """
        folders = [Path(each) for each in sys.path if str(each).endswith("-packages")]
        inner = {
            parts[first:]
            for parts in (_parts(entry.file) for entry in self.entries)
            for first in range(max(len(parts) - 1, 1))
        }
        found = (
            parts for parts in inner if any(each.joinpath(*parts).is_file() for each in folders)
        )
        return tuple(sorted({parts[0].removesuffix(".py") for parts in found}))


def _is_same_file(listed: str, file: str, root: Path) -> bool:
    """A baseline's paths start at the project's root, and the program may run from elsewhere."""
    if (root / listed).is_file():
        return False  # then a call from that file has its name
    shorter, longer = sorted((_parts(listed), _parts(file)), key=len)
    return longer[-len(shorter) :] == shorter


def _parts(file: str) -> tuple[str, ...]:
    return tuple(each for each in PurePosixPath(file.removeprefix(ELSEWHERE)).parts if each != "..")
