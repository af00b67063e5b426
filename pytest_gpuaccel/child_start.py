"""The first code to run in a child Python, from the start-up hook or from multiprocessing.

The hook is `pytest_gpuaccel.pth` up to Python 3.14, and from 3.15 `pytest_gpuaccel.start`, which
every Python in the environment runs. So this loads nothing heavy until the child itself imports
scikit-learn, which most never do.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from contextlib import suppress

from pytest_gpuaccel.child_site import sitecustomize

TYPE_CHECKING = False  # importing typing would double what this module costs
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Holds the child's orders: see `pack`.
VARIABLE: str = sitecustomize.VARIABLE

# Whether this process will record its calls. If not, `sitecustomize` reports them as lost.
is_armed = False


def pack(journal_path: str, briefing: str) -> str:
    """In hexadecimal, so that no shell or parser of environments can trip on it."""
    return f"{os.fsencode(journal_path).hex()}-{briefing.encode().hex()}"


def unpack(orders: str) -> tuple[str, str]:
    journal_path, briefing = map(bytes.fromhex, orders.split("-"))
    return os.fsdecode(journal_path), briefing.decode()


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
        os.unlink(os.path.realpath(path))  # noqa: PTH108


def from_environment() -> None:
    """The start-up hook. `site` can run it twice in a virtual environment."""
    if not is_armed and (orders := os.environ.get(VARIABLE)):
        arm(orders)


def arm(orders: str) -> None:
    """Answer the starter now, and begin recording once scikit-learn is loaded."""
    global is_armed
    is_armed = True
    hand_down(orders, os.environ.get("PYTHONPATH"))
    append(unpack(orders)[0], f'["started", {os.getpid()}, null]')
    sys.meta_path[:] = [each for each in sys.meta_path if getattr(each, "awaits", "") != "sklearn"]
    if "sklearn" in sys.modules:
        _begin(orders)
    else:
        sys.meta_path.insert(0, ImportWatcher("sklearn", lambda: _begin(orders)))


def hand_down(orders: str, python_path: str | None) -> None:
    """Have every Python that descends from this process report to the same journal."""
    os.environ[VARIABLE] = orders
    sitecustomize.pass_on(python_path)


def _begin(orders: str) -> None:
    try:
        # By name, as the wrappers find dispatch: this module stands below it.
        importlib.import_module("pytest_gpuaccel.dispatch.workers.children").obey(orders)
    except Exception as error:  # the child's own work goes on, and the gate hears why it is blind
        import json

        loss = {"calls": [], "lost": [f"a child process could not start recording: {error!r}"]}
        append(unpack(orders)[0], json.dumps(["records", os.getpid(), loss]))


class ImportWatcher:
    """Finds a module as usual, and stands in for its loader, to act once the module has run."""

    def __init__(self, awaits: str, action: Callable[[], None]) -> None:
        self.awaits = awaits
        self._action = action
        self._loader: Any = None
        self._finding = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != self.awaits or self._finding:
            return None
        self._finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec and spec.loader:
            self._loader, spec.loader = spec.loader, self
        return spec

    def create_module(self, spec: Any) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        sys.meta_path.remove(self)
        self._action()
