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

# Holds the child's configuration: see `pack`.
VARIABLE: str = sitecustomize.VARIABLE


def pack(log_path: str, entry_point: str, payload: str) -> str:
    """Return a child's configuration, in hexadecimal so that no shell or parser can trip on it.

    The child reports to the file at `log_path`. Once it has imported scikit-learn, it calls
    `entry_point` with this configuration. Only that function reads `payload`.
    """
    rest = f"{entry_point} {payload}"
    return f"{os.fsencode(log_path).hex()}-{rest.encode().hex()}"


def unpack(config: str) -> tuple[str, str, str]:
    """Return the arguments that `pack` was given."""
    log_path, rest = map(bytes.fromhex, config.split("-"))
    entry_point, _, payload = rest.decode().partition(" ")
    return os.fsdecode(log_path), entry_point, payload


def entry_point_of(function: Callable[..., object]) -> str:
    """Return the name by which another process finds one of this package's functions."""
    return f"{function.__module__}:{function.__name__}"


def load_entry_point(entry_point: str) -> Callable[..., Any]:
    """Import and return the function that `entry_point_of` named."""
    module, _, name = entry_point.partition(":")
    # It comes from the environment, which under `python -I` must not choose what is imported.
    if module.partition(".")[0] != __package__:
        raise ValueError(f"{entry_point!r} is not in {__package__}")
    return getattr(importlib.import_module(module), name)


def append(path: str, line: str) -> None:
    """Add a line to the log. A child that cannot removes the log, which counts as a loss."""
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
    """Run as the start-up hook. `site` can call it twice in a virtual environment."""
    if not sitecustomize.will_record and (config := os.environ.get(VARIABLE)):
        prepare_recording(config)


def prepare_recording(config: str) -> None:
    """Report to the parent now, and begin recording once scikit-learn is loaded."""
    sitecustomize.will_record = True
    export_config(config, os.environ.get("PYTHONPATH"))
    append(unpack(config)[0], f'["started", {os.getpid()}, null]')
    sys.meta_path[:] = [each for each in sys.meta_path if getattr(each, "awaits", "") != "sklearn"]
    if "sklearn" in sys.modules:
        _begin(config)
    else:
        sys.meta_path.insert(0, ImportWatcher("sklearn", lambda: _begin(config)))


def export_config(config: str, python_path: str | None) -> None:
    """Have every Python that descends from this process report to the same log."""
    os.environ[VARIABLE] = config
    sitecustomize.pass_on(python_path)


def _begin(config: str) -> None:
    log_path, entry_point, _ = unpack(config)
    try:
        load_entry_point(entry_point)(config)
    except Exception as error:  # the child's own work goes on, and the gate reports the loss
        import json

        loss = {"calls": [], "lost": [f"a child process could not start recording: {error!r}"]}
        append(log_path, json.dumps(["records", os.getpid(), loss]))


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

    def create_module(self, spec: object) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        sys.meta_path.remove(self)
        self._action()
