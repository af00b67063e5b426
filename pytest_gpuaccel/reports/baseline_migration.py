"""Reads a baseline of format 1, whose lines name some fallbacks less exactly than format 2's."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from pytest_gpuaccel.results.baseline import Entry
from pytest_gpuaccel.results.records import ELSEWHERE, OWN_CODE
from pytest_gpuaccel.results.run import RunResults

_CELL = re.compile(r"In\[\d+\]")


def respelled(listed: Collection[Entry], results: RunResults) -> dict[Entry, list[Entry]]:
    """Map each line of format 1 to the entries of this run that it stood for under other names."""
    ledgers = {name: (test.ledger, test.teardown) for name, test in results.tests.items()}
    test_files: dict[Entry, set[str]] = defaultdict(set)
    for name, parts in (ledgers | {k: (v,) for k, v in results.shared.items()}).items():
        for record in (record for ledger in parts for record in ledger if record.reason):
            test_files[Entry.of(record)].add(name.partition("::")[0].removesuffix(" (collection)"))
    found: dict[Entry, list[Entry]] = {}
    for entry in sorted(test_files.keys() - listed):
        for old in listed:
            if _same_fallback(old, entry) and _same_file(old.file, entry.file, test_files[entry]):
                found.setdefault(old, []).append(entry)
    return found


def stands_for(old: Entry, entry: Entry) -> bool:
    """Return whether a line of format 1 names this entry, where no tests say who called it."""
    return _same_fallback(old, entry) and _same_file(old.file, entry.file, set())


def _same_fallback(old: Entry, entry: Entry) -> bool:
    """Compare as format 1 did, with no modules, and no code for an estimator that calls others."""
    is_recoded = old.code in ("no-implementation", "subclass") and entry.code in (
        OWN_CODE,
        "subclass",
    )
    return (
        old.estimator in (entry.estimator, entry.short.estimator)
        and (old.method, old.detail) == (entry.method, entry.detail)
        and (old.code == entry.code or is_recoded)
    )


def _same_file(old: str, file: str, test_files: set[str]) -> bool:
    """Compare as format 1 did.

    It had only the last name of a file elsewhere, and for an installed file, its caller.
    """
    if old == file or (_CELL.fullmatch(old) and file.endswith(".ipynb")):
        return True
    path = PurePosixPath(file.removeprefix(ELSEWHERE))
    if old == ELSEWHERE + path.name and file.startswith((ELSEWHERE, "../")):
        return True
    may_be_caller = old in test_files or PurePosixPath(old).name == "conftest.py"
    return may_be_caller and _is_installed(file)


def _is_installed(file: str) -> bool:
    path = PurePosixPath(file.removeprefix(ELSEWHERE))
    first = 1 if file.startswith(ELSEWHERE) else len(path.parts)
    return any(
        Path(folder, *path.parts[skipped:]).is_file()
        for folder in _site_folders()
        for skipped in range(first)
    )


def _site_folders() -> list[str]:
    return [entry for entry in sys.path if str(entry).endswith(("site-packages", "dist-packages"))]
