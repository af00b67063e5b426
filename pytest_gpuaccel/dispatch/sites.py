"""Telling the user's code from library code, to find the line that made a call."""

from __future__ import annotations

import multiprocessing.process
import os
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import FrameType

import joblib
import sklearn

import pytest_gpuaccel
from pytest_gpuaccel.backends.contract import WRAPPER_FILE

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


def is_library_file(filename: str) -> bool:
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
                shown = self._shown[filename] = self._show(filename)
            if shown:
                return f"{shown}:{frame.f_lineno}"
            if nested and filename in _BOUNDARY_FILES:
                break
            frame = frame.f_back
        return None

    def _show(self, filename: str) -> str:
        if is_library_file(filename):
            return ""
        if filename.startswith("<"):
            return filename
        path = Path(os.path.abspath(filename))  # noqa: PTH100  (resolve() would follow links)
        with suppress(ValueError):
            path = path.relative_to(self.root)
        return path.as_posix()
