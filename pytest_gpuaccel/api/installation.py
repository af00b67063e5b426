"""Switches dispatch on for a whole process, with nothing recorded."""

from __future__ import annotations

from pathlib import Path

from pytest_gpuaccel.dispatch import context, logs, startup
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher, resolve_mode
from pytest_gpuaccel.errors import UnsupportedReleaseError
from pytest_gpuaccel.settings import (
    DEFAULT_BACKEND,
    Mode,
    mode_from_environment,
    parse_log_level,
    parse_mode,
)


def install(
    *, mode: Mode | None = None, backend: str = DEFAULT_BACKEND, log_level: str | int | None = None
) -> None:
    """Send supported scikit-learn calls in this process to the GPU, until `uninstall()`.

    `mode` defaults to `GPUACCEL_MODE`, then to "auto". In "gpu" mode a missing GPU raises
    `GpuAccelError`; in "auto" mode a missing driver is logged, and calls stay on the CPU.
    An unsupported release of scikit-learn raises in "gpu" mode, and is logged in the others.
    `log_level` is "warn", "info" or "debug", and defaults to `GPUACCEL_LOG_LEVEL`, then to "warn".
    """
    level = None if log_level is None else parse_log_level(log_level, "log_level")
    try:
        dispatcher = start_dispatcher(mode, backend)
    except UnsupportedReleaseError as error:
        if _chosen(mode) == "gpu":
            raise
        logs.choose_level(level)
        logs.stays_on_cpu(error.problem, error.command)
        context.process.installed = context.OFF
        return
    logs.choose_level(level)
    if dispatcher.origin.note:
        logs.stays_on_cpu(dispatcher.origin.note)
    context.process.installed = Scope(dispatcher)


def uninstall() -> None:
    """Undo `install()`. A running test's or profile's dispatch is not affected."""
    context.process.installed = context.OFF
    logs.choose_level(None)


def start_dispatcher(mode: Mode | None, backend: str) -> Dispatcher:
    """Return a new dispatcher for a mode as the user gave it, with its wrappers installed."""
    return startup.create_dispatcher(resolve_mode(_chosen(mode), backend), Path.cwd())


def _chosen(mode: Mode | None) -> Mode:
    return (mode_from_environment() or "auto") if mode is None else parse_mode(mode, "mode")
