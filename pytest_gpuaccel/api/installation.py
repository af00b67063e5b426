"""Switches dispatch on for a whole process, with a policy for its fallbacks and running totals."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from pytest_gpuaccel.api.recordings import Recording
from pytest_gpuaccel.dispatch import context, logs, startup
from pytest_gpuaccel.dispatch.acceptance import Acceptance
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher, resolve_mode
from pytest_gpuaccel.dispatch.policy import Action, Policy
from pytest_gpuaccel.errors import SettingError, UnsupportedReleaseError
from pytest_gpuaccel.reports import baseline_file
from pytest_gpuaccel.reports.baseline_file import Baseline
from pytest_gpuaccel.results.run import Origin, RunResults
from pytest_gpuaccel.results.totals import Totals
from pytest_gpuaccel.settings import (
    DEFAULT_BACKEND,
    Mode,
    mode_from_environment,
    parse_action,
    parse_log_level,
    parse_mode,
    parse_path,
    parse_patterns,
)


class Stats(Recording):
    """This process's calls from `install()` up to the moment at which it was made."""


def install(
    *,
    mode: Mode | None = None,
    backend: str = DEFAULT_BACKEND,
    log_level: str | int | None = None,
    on_fallback: Action = None,
    allow: str | Collection[str] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> None:
    """Send supported scikit-learn calls in this process to the GPU, until `uninstall()`.

    `mode` defaults to `GPUACCEL_MODE`, then to "auto". In "gpu" mode a missing GPU raises
    `GpuAccelError`; in "auto" mode a missing driver is logged, and calls stay on the CPU.
    An unsupported release of scikit-learn raises in "gpu" mode, and is logged in the others.
    `log_level` is "warn", "info" or "debug", and defaults to `GPUACCEL_LOG_LEVEL`, then to "warn".

    `on_fallback` is "warn", "raise", "ignore" or a callable, for each fallback that neither the
    `allow` patterns nor the `baseline` file accepts. By default, only the causes that no test could
    have foreseen give a warning, once each.
    """
    level = None if log_level is None else parse_log_level(log_level, "log_level")
    acceptance = Acceptance.of(parse_patterns(allow, "allow"), _read_baseline(baseline))
    policy = Policy(parse_action(on_fallback, "on_fallback"), acceptance)
    if on_fallback is None:
        policy = context.process.commands_policy or policy
    try:
        dispatcher = start_dispatcher(mode, backend, may_fork=True)
    except UnsupportedReleaseError as error:
        if _chosen(mode) == "gpu" or on_fallback == "raise":
            raise
        logs.choose_level(level)
        logs.stays_on_cpu(error.problem, error.command)
        context.process.installed, context.process.policy = context.OFF, None
        return
    logs.choose_level(level)
    if dispatcher.origin.note:
        logs.stays_on_cpu(dispatcher.origin.note)
    switch_on(dispatcher, policy)


def switch_on(dispatcher: Dispatcher, policy: Policy) -> None:
    """Dispatch throughout this process, and count from zero."""
    context.process.policy, context.process.totals = policy, Totals(dispatcher.origin)
    context.process.installed = Scope(dispatcher)


def stats() -> Stats:
    """Return this process's totals since `install()`, with the attributes of a `Profile`."""
    totals = context.process.totals
    if totals is None:
        totals = Totals(Origin("gpu", DEFAULT_BACKEND))
    results = RunResults(totals.origin, shared={"process": totals.snapshot()})
    return Stats(lambda: results)


def uninstall() -> None:
    """Undo `install()`. A running test's or profile's dispatch is not affected."""
    if dispatcher := context.process.installed.dispatcher:
        dispatcher.backend.forget_models()
    context.process.installed, context.process.totals = context.OFF, None
    context.process.policy = context.process.commands_policy
    logs.choose_level(None)


def start_dispatcher(mode: Mode | None, backend: str, *, may_fork: bool = False) -> Dispatcher:
    """Return a new dispatcher for a mode as the user gave it, with its wrappers installed."""
    origin = resolve_mode(_chosen(mode), backend, may_fork=may_fork)
    return startup.create_dispatcher(origin, Path.cwd())


def _chosen(mode: Mode | None) -> Mode:
    return (mode_from_environment() or "auto") if mode is None else parse_mode(mode, "mode")


def _read_baseline(path: object) -> Baseline | None:
    if path is None:
        return None
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"baseline: expected a path, got {path!r}")
    return baseline_file.read(parse_path(os.fspath(path), Path.cwd(), "baseline"))
