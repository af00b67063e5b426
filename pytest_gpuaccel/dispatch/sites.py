"""Finds a call's site: the line of the user's source that made it."""

from __future__ import annotations

import multiprocessing.process
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from weakref import WeakSet

from pytest_gpuaccel.dispatch import sources
from pytest_gpuaccel.dispatch.notebooks import cell_name
from pytest_gpuaccel.method_call import WRAPPER_FILE
from pytest_gpuaccel.reports.files import locate, read_sources

UNKNOWN_SITE = "<unknown>"

_HERE = Path(__file__).parent
# Where a call or a task begins. What lies beyond is known from its context, not from the stack.
CALL_FILES = frozenset({str(_HERE / WRAPPER_FILE), str(_HERE / "calls" / "active.py")})
TASK_FILES = frozenset({multiprocessing.process.__file__, str(_HERE / "workers" / "tasks.py")})
_BOUNDARY_FILES = CALL_FILES | TASK_FILES

# Files that are the user's wherever they lie, such as the script that `gpuaccel run` was given.
claimed_files: set[str] = set()

_finders: WeakSet[SiteFinder] = WeakSet()


def is_library_file(filename: str) -> bool:
    """Return whether no `SiteFinder` takes the file for the user's."""
    return not any(finder.shown(filename) for finder in list(_finders))


class SiteFinder:
    """Writes sites as `file:line`. With `packages`, it prefers their lines and those of tests."""

    def __init__(self, root: Path, packages: tuple[str, ...] = ()) -> None:
        self.root = root
        self.packages = packages
        self._project = sources.Project(root, packages)
        # Each file as shown, or "" for a library's; and the same for the preferred files alone.
        self._shown: dict[str, str] = {}
        self._preferred: dict[str, str] = {}
        _finders.add(self)

    def find(self, frame: FrameType | None, *, nested: bool) -> str | None:
        """Return the nearest line of the user's; where `nested`, only within the enclosing call."""
        if self.packages:
            site = _nearest(frame, nested, self._preferred, self._prefer)
            if site or nested:
                return site
        return _nearest(frame, nested, self._shown, self.shown)

    def shown(self, filename: str) -> str:
        """Return the file's name as sites show it, or "" for a library's."""
        if filename not in self._shown:
            self._shown[filename] = self._show(filename)
        return self._shown[filename]

    def filename_of(self, shown: str) -> str:
        """Return a shown file's name as its code has it.

        A cell magic's body is a second file with its cell's name.
        """
        known = (name for name, each in reversed(self._shown.copy().items()) if each == shown)
        return next(known, None) or locate(self.root, shown)

    def sources(self, sites: Iterable[str]) -> dict[str, str]:
        """Return the source line at each site that has one."""
        return read_sources(sites, self.filename_of)

    def _show(self, filename: str) -> str:
        if cell := cell_name(filename):
            return cell
        if filename.startswith("<"):
            # cloudpickle gives the second name to every function that it sends to a worker.
            return "" if filename.startswith(("<frozen ", "<dynamic-code>")) else filename
        return self._project.name_of(filename, is_claimed=filename in claimed_files)

    def _prefer(self, filename: str) -> str:
        shown = self.shown(filename)
        is_preferred = shown and (filename in claimed_files or self._project.prefers(filename))
        return self._preferred.setdefault(filename, shown if is_preferred else "")


def _nearest(
    frame: FrameType | None, nested: bool, known: dict[str, str], show: Callable[[str], str]
) -> str | None:
    while frame is not None:
        filename = frame.f_code.co_filename
        shown = known.get(filename)
        if shown is None:
            shown = show(filename)
        if shown:
            return f"{shown}:{frame.f_lineno}"
        if nested and filename in _BOUNDARY_FILES:
            break
        frame = frame.f_back
    return None
