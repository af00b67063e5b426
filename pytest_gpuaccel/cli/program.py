"""Runs a script or a module as `python` would: the same `__main__`, arguments and exit."""

from __future__ import annotations

import builtins
import importlib.util
import io
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType, TracebackType

from pytest_gpuaccel.errors import GpuAccelError

_INTERRUPTED = 128 + signal.SIGINT
_OUR_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"


class Program:
    """A script, a folder, a zip file or a module, with its arguments."""

    def __init__(self, name: str, arguments: Sequence[str], *, is_module: bool) -> None:
        """Raise now for a script that cannot be read, and run none of the user's code."""
        self.name = name
        self._arguments = list(arguments)
        self._is_module = is_module
        self._source = None
        self._path = Path(name).absolute()
        self._search_first = str(Path.cwd() if is_module else self._path)
        if not is_module and pkgutil.get_importer(self._search_first) is None:
            self._search_first = str(self._path.resolve().parent)
            try:
                self._source = self._path.read_bytes()
            except OSError as error:
                raise GpuAccelError(f"cannot open {name!r}: {error.strerror}") from None

    def run(self, own_files: set[str]) -> int:
        """Run it, add its file to `own_files`, and return its exit code."""
        if not sys.flags.safe_path:
            sys.path[0] = self._search_first
        elif self._source is None and not self._is_module:
            sys.path.insert(0, self._search_first)
        sys.argv = ["-m" if self._is_module else self.name, *self._arguments]
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        if sys.version_info < (3, 14):  # from which annotations are evaluated on demand
            main.__annotations__ = {}
        earlier_threads = set(threading.enumerate())
        try:
            code = self._load(main)
            own_files.add(code.co_filename)
            exec(code, vars(main))
        except _NotFound as error:
            raise GpuAccelError(str(error)) from None
        except SystemExit as error:
            exit_code = _exit_code(error.code)
        except BaseException as error:
            _hide_our_frames(error, set())
            sys.excepthook(type(error), error, error.__traceback__)
            exit_code = _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
        else:
            exit_code = 0
        try:
            _let_others_finish(earlier_threads)
        except KeyboardInterrupt:
            return exit_code or _INTERRUPTED
        return exit_code

    def _load(self, main: ModuleType) -> CodeType:
        if self._source is not None:
            path = str(self._path)
            vars(main).update(__file__=path, __cached__=None)
            main.__loader__ = SourceFileLoader("__main__", path)
            compiled: CodeType | None = pkgutil.read_code(io.BytesIO(self._source))
            return compiled or compile(self._source, path, "exec", dont_inherit=True)
        spec = self._find_spec()
        code = spec and spec.loader and spec.loader.get_code(spec.name)  # type: ignore[attr-defined]
        if not (spec and code):
            where = (
                f"module named {self.name!r}" if self._is_module else f"__main__ in {self.name!r}"
            )
            raise _NotFound(f"there is no {where} to run")
        vars(main).update(__file__=spec.origin, __cached__=spec.cached, __spec__=spec)
        main.__loader__, main.__package__ = spec.loader, spec.parent
        if self._is_module:
            sys.argv[0] = str(spec.origin)
        return code

    def _find_spec(self) -> ModuleSpec | None:
        if not self._is_module:  # a folder or a zip file
            finder = pkgutil.get_importer(self._search_first)
            return finder.find_spec("__main__") if finder else None
        if not all(self.name.split(".")):
            return None
        try:
            spec = importlib.util.find_spec(self.name)
            if spec and spec.submodule_search_locations is not None:
                return importlib.util.find_spec(f"{self.name}.__main__")
        except ModuleNotFoundError as error:
            if not f"{self.name}.".startswith(f"{error.name}."):
                raise  # from the package's own imports
            return None
        return spec


class _NotFound(Exception):
    """There is nothing to run. It is told apart from a `GpuAccelError` of the program's."""


def _exit_code(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) % 256 if os.name == "posix" else int(code or 0)
    print(code, file=sys.stderr)
    return 1


def _hide_our_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries = []
    entry = error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    kept: TracebackType | None = None
    # The innermost stay, where the error is our own.
    raised_by_us = True
    for entry in reversed(entries):
        filename = entry.tb_frame.f_code.co_filename
        raised_by_us &= filename.startswith(_OUR_FOLDER) and filename != __file__
        if raised_by_us or not filename.startswith(_OUR_FOLDER):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept
    for linked in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
        _hide_our_frames(linked if isinstance(linked, BaseException) else None, seen)


def _let_others_finish(earlier: set[threading.Thread]) -> None:
    """Wait for the script's threads and processes as Python would, since their calls count."""
    if any(not thread.daemon for thread in set(threading.enumerate()) - earlier):
        # Drains executors, and ends the main thread for those that wait on it. It has no public
        # name; multiprocessing calls it too.
        threading._shutdown()  # type: ignore[attr-defined]
    for child in multiprocessing.active_children():
        if not child.daemon and not type(child).__module__.startswith(("joblib", "loky")):
            child.join()
