"""Reading a baseline of format 1, whose lines name some fallbacks less exactly than today's."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from pytest_gpuaccel.results.baseline import Entry
from pytest_gpuaccel.results.records import ELSEWHERE, OWN_CODE

_CELL = re.compile(r"In\[\d+\]")


def respelled(listed: Collection[Entry], seen: Iterable[Entry]) -> dict[Entry, list[Entry]]:
    """For each line of format 1, the entries of this run that it stood for under other names."""
    found: dict[Entry, list[Entry]] = {}
    for entry in sorted(set(seen).difference(listed)):
        for old in listed:
            if _same_fallback(old, entry) and _same_file(old.file, entry.file):
                found.setdefault(old, []).append(entry)
    return found


def _same_fallback(old: Entry, entry: Entry) -> bool:
    """It had no modules, and no code for an estimator that calls others."""
    is_recoded = old.code in ("no-implementation", "subclass") and entry.code in (
        OWN_CODE,
        "subclass",
    )
    return (
        old.estimator in (entry.estimator, entry.short.estimator)
        and (old.method, old.detail) == (entry.method, entry.detail)
        and (old.code == entry.code or is_recoded)
    )


def _same_file(old: str, file: str) -> bool:
    """It had only the last name of a file elsewhere, and for an installed file, its caller."""
    if old == file or (_CELL.fullmatch(old) and file.endswith(".ipynb")):
        return True
    path = PurePosixPath(file.removeprefix(ELSEWHERE))
    if old == ELSEWHERE + path.name and file.startswith((ELSEWHERE, "../")):
        return True
    first = 1 if file.startswith(ELSEWHERE) else len(path.parts)
    return any(
        Path(folder, *path.parts[skipped:]).is_file()
        for folder in _site_folders()
        for skipped in range(first)
    )


def _site_folders() -> list[str]:
    return [entry for entry in sys.path if str(entry).endswith(("site-packages", "dist-packages"))]
