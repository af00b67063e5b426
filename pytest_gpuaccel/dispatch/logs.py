"""Writes dispatch's messages to `logging`."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress
from logging import DEBUG, INFO

from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.results.records import NO_USAGE, Call, Reason, Usage
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.settings import log_level_from_environment

__all__ = ["DEBUG", "INFO"]

_log = logging.getLogger("pytest_gpuaccel")
is_on = _log.isEnabledFor
_internal_errors: set[str] = set()


class _UnlessConfigured(logging.Handler):
    """Writes to stderr until the program sets up logging, as `logging.lastResort` would."""

    def emit(self, record: logging.LogRecord) -> None:
        if len(_log.handlers) == 1 and not (_log.propagate and logging.root.handlers):
            with suppress(OSError, ValueError):  # a closed stream must not fail the call
                sys.stderr.write(f"gpuaccel: {record.getMessage()}\n")


_log.addHandler(_UnlessConfigured())


class _Default(int):
    """A level that nobody asked for by name. Its type tells it from one set through `logging`."""


class _Chosen(int):
    """A level from `install()` or `-v`."""


def choose_level(level: int | None) -> None:
    """Set the level. None restores the default, unless the program set one through `logging`."""
    if level is not None:
        _set(_Chosen(level))
    elif _log.level == logging.NOTSET or isinstance(_log.level, _Default | _Chosen):
        # Never the root logger's: a program that logs at INFO has not asked to see each call.
        _set(_Default(log_level_from_environment() or logging.WARNING))


def ensure_level() -> None:
    """Apply the default level, unless one was chosen."""
    if not isinstance(_log.level, _Chosen):
        choose_level(None)


def level_for_workers() -> int | None:
    """Return the level to pass on, or None where workers would find the same themselves."""
    return None if isinstance(_log.level, _Default) else int(_log.level) or None


def _set(level: int) -> None:
    if (type(level), level) != (type(_log.level), _log.level):  # it empties every logger's cache
        _log.setLevel(level)


def stays_on_cpu(why: str, command: str | None = None) -> None:
    """Warn that nothing will be dispatched, with the command that would fix it."""
    _log.warning(
        "%s, so scikit-learn stays on the CPU%s", why, f"; run: {command}" if command else ""
    )


def internal_error(call: Call) -> None:
    """Warn of an internal error, once for each method, since a loop would repeat it."""
    assert call.reason
    name = f"{call.estimator}.{call.method}"
    if name not in _internal_errors:
        _internal_errors.add(name)
        _log_text(logging.WARNING, f"{name} counts as CPU work: {call.reason.message}")
        _log.info("%s", call.reason.traceback)


def left_to_the_host(reason: Reason) -> None:
    """Log why a container stacked, split or scored on the host. It warns once of our own fault."""
    is_new_fault = bool(reason.traceback) and reason.message not in _internal_errors
    if is_new_fault:
        _internal_errors.add(reason.message)
    text = f"a container did its own work on the host: {reason.message}"
    _log_text(logging.WARNING if is_new_fault else DEBUG, text)


def planned(call: MethodCall, reason: Reason | None) -> None:
    """Log where a call was planned to run."""
    verdict = f"the CPU [{reason.code}]" if reason else "the GPU"
    _log_text(DEBUG, f"{call.name}: planned for {verdict}, given {_described(call.data)}")


def finished(call: Call, seconds: float, usage: Usage, origin: Origin) -> None:
    """Log a recorded call."""
    name = f"{call.estimator}.{call.method}"
    if call.target == "container":
        _log_text(DEBUG, f"{name}: {wording.duration(seconds)} of its own, at {call.site}")
        return
    outcome = f"raised {call.error}" if call.error else call.target.upper()
    why = f": {call.reason.message} [{call.reason.code}]" if call.reason else ""
    label = " (predicted)" * origin.predicted
    _log_text(INFO, f"{name}: {outcome}{label}, {wording.duration(seconds)}, at {call.site}{why}")
    if usage != NO_USAGE:
        _log_text(DEBUG, f"{name}: moved {wording.usage_phrase(usage)}")


def _described(data: object) -> str:
    facts = (getattr(data, name, None) for name in ("dtype", "shape"))
    return " ".join([type(data).__name__, *(str(fact) for fact in facts if fact is not None)])


def _log_text(severity: int, text: str) -> None:
    _log.log(severity, "%s", wording.printable(text))
