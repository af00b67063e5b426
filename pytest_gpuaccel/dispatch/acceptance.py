"""Which fallbacks a running program accepts, by its patterns and its baseline."""

from __future__ import annotations

import sys
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_gpuaccel.dispatch.sites import SiteFinder, claimed_files
from pytest_gpuaccel.dispatch.sources import module_at
from pytest_gpuaccel.reports.baseline_file import FORMAT, Baseline
from pytest_gpuaccel.reports.baseline_migration import stands_for
from pytest_gpuaccel.results.baseline import Entry
from pytest_gpuaccel.results.patterns import matches
from pytest_gpuaccel.results.records import ELSEWHERE, Record, split_site


class Acceptance(NamedTuple):
    """Patterns, and the entries of a baseline."""

    allow: tuple[str, ...] = ()
    entries: frozenset[Entry] = frozenset()
    format: int = FORMAT

    @classmethod
    def of(cls, allow: tuple[str, ...], baseline: Baseline | None) -> Acceptance:
        return cls(allow, frozenset(baseline.entries), baseline.format) if baseline else cls(allow)

    def accepts(self, record: Record, sites: SiteFinder) -> bool:
        """Return whether a pattern allows the fallback, or the baseline lists it."""
        if any(matches(pattern, record) for pattern in self.allow):
            return True
        if not (self.entries and (entry := Entry.of(record)).is_acceptable):
            return False
        if entry in self.entries:
            return True
        if self.format == 1 and any(stands_for(listed, entry) for listed in self.entries):
            return True
        # The baseline's paths start at the project's root, and the program may run from elsewhere.
        file = sites.filename_of(split_site(record.site)[0])
        return any(
            Entry.of(record._replace(site=f"{listed.file}:1")) == listed
            for listed in self.entries
            if listed[2:] == entry[2:] and _is_same_module(listed.file, file, sites.root)
        )

    def claim_installed_files(self) -> None:
        """Have sites point into each installed package that holds one of the baseline's files.

        Without its checkout, nothing else tells a wheel of the user's from a library.
        """
        folders = [Path(each) for each in sys.path if str(each).endswith("-packages")]
        inner = {
            parts[first:]
            for parts in (_parts(entry.file) for entry in self.entries)
            for first in range(max(len(parts) - 1, 1))
        }
        tops = {
            folder / parts[0]
            for folder in folders
            for parts in inner
            if folder.joinpath(*parts).is_file()
        }
        claimed_files.update(str(file) for top in tops for file in (top, *top.rglob("*.py")))


@lru_cache(maxsize=4096)
def _is_same_module(listed: str, file: str, root: Path) -> bool:
    if (root / listed).is_file():
        return False  # then a call from that file has its name
    parts, path = _parts(listed), Path(file).absolute().parts
    if path[-len(parts) :] == parts:
        return True
    # As it is imported. A lone name could be any folder's, but for the usual one of sources.
    depth = module_at(file).count(".") + 1 + (path[-1] == "__init__.py")
    return parts[-depth:] == path[-depth:] and (depth > 1 or parts[:-1] == ("src",))


def _parts(file: str) -> tuple[str, ...]:
    return tuple(each for each in PurePosixPath(file.removeprefix(ELSEWHERE)).parts if each != "..")
