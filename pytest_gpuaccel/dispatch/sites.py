"""Telling the user's code from library code, to find the line that made a call."""

from __future__ import annotations

import multiprocessing.process
import os
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType

import joblib
import sklearn

import pytest_gpuaccel
from pytest_gpuaccel.backends.contract import WRAPPER_FILE
from pytest_gpuaccel.dispatch.notebooks import cell_name
from pytest_gpuaccel.reports.files import read_sources

UNKNOWN_SITE = "<unknown>"

_LIBRARY_FOLDERS = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "scripts")),
    *(Path(package.__path__[0]) for package in (joblib, sklearn, pytest_gpuaccel)),
)
# Where a call or a task begins. What lies beyond is known from its context, not from the stack.
_BOUNDARY_FILES = frozenset(
    {
        str(Path(__file__).with_name(WRAPPER_FILE)),
        multiprocessing.process.__file__,
        str(Path(__file__).with_name("router.py")),
        str(Path(__file__).with_name("workers") / "tasks.py"),
    }
)


# Files that are the user's wherever they lie, such as the script that `gpuaccel run` was given.
claimed_files: set[str] = set()


def is_library_file(filename: str) -> bool:
    if filename in claimed_files:
        return False
    if filename.startswith("<"):
        return filename.startswith("<frozen ")
    path = Path(filename)
    if path.name == "conftest.py" or path.name.startswith("test_") or path.stem.endswith("_test"):
        return False  # tests are the user's even where they are installed
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(
        map(path.is_relative_to, _LIBRARY_FOLDERS)
    )


class SiteFinder:
    """Writes sites as `file:line`, relative to `root` where the file is under it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        # Each file as shown, or "" for a library's.
        self._shown: dict[str, str] = {}

    def find(self, frame: FrameType | None, *, nested: bool) -> str | None:
        """The nearest line of the user's; where `nested`, only within the enclosing call."""
        while frame is not None:
            filename = frame.f_code.co_filename
            shown = self._shown.get(filename)
            if shown is None:
                shown = self.shown(filename)
            if shown:
                return f"{shown}:{frame.f_lineno}"
            if nested and filename in _BOUNDARY_FILES:
                break
            frame = frame.f_back
        return None

    def shown(self, filename: str) -> str:
        if filename not in self._shown:
            self._shown[filename] = self._show(filename)
        return self._shown[filename]

    def filename_of(self, shown: str) -> str:
        """As its code knows it."""
        known = (name for name, each in self._shown.copy().items() if each == shown)
        return next(known, None) or str(self.root / shown)

    def sources(self, sites: Iterable[str]) -> dict[str, str]:
        return read_sources(sites, self.filename_of)

    def _show(self, filename: str) -> str:
        if is_library_file(filename):
            return ""
        if cell := cell_name(filename):
            return cell
        if filename.startswith("<"):
            return filename
        path = Path(os.path.abspath(filename))  # noqa: PTH100  (resolve() would follow links)
        with suppress(ValueError):
            path = path.relative_to(self.root)
        return path.as_posix()
