"""The first code to run in a child Python, from `pytest_gpuaccel.pth` or from multiprocessing.

It loads nothing heavy until the child itself imports scikit-learn, which most never do.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from contextlib import suppress

TYPE_CHECKING = False  # importing typing would double what this module costs
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# Holds the journal's path, a newline, then the briefing as JSON.
VARIABLE = "GPUACCEL_PARENT"


def append(path: str, line: str) -> None:
    """A child that cannot write removes the journal, which its starter takes as a loss."""
    data = f"{line}\n".encode()
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            if os.write(descriptor, data) == len(data):
                return
        finally:
            os.close(descriptor)
    except OSError:
        pass
    with suppress(OSError):
        os.unlink(path)  # noqa: PTH108


def from_environment() -> None:
    arm(os.environ[VARIABLE])


def arm(orders: str) -> None:
    """Answer the starter now, and begin recording once scikit-learn is loaded."""
    os.environ[VARIABLE] = orders
    append(orders.partition("\n")[0], f'["started", {os.getpid()}, null]')
    sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _ImportWatcher)]
    if "sklearn" in sys.modules:
        _begin(orders)
    else:
        sys.meta_path.insert(0, _ImportWatcher(orders))


def _begin(orders: str) -> None:
    from pytest_gpuaccel.dispatch.workers import children

    children.obey(orders)


class _ImportWatcher:
    """Also watches this package, since beginning in the middle of its import would be circular."""

    def __init__(self, orders: str) -> None:
        self._orders = orders
        self._finding = False
        self._depth = 0

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if self._finding or not (name == "sklearn" or name.startswith("pytest_gpuaccel.")):
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec and spec.loader:
            spec.loader = _WatchedLoader(spec, self)  # type: ignore[assignment]
        return spec

    def load(self, module: ModuleType, loader: object) -> None:
        self._depth += 1
        try:
            loader.exec_module(module)  # type: ignore[attr-defined]
        finally:
            self._depth -= 1
        if not self._depth and "sklearn" in sys.modules and self in sys.meta_path:
            sys.meta_path.remove(self)
            _begin(self._orders)


class _WatchedLoader:
    """Stands in for the real loader until the module runs, and then puts it back."""

    def __init__(self, spec: ModuleSpec, watcher: _ImportWatcher) -> None:
        self._spec = spec
        self._loader = spec.loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._watcher.load(module, self._loader)
