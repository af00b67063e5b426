"""Validation of settings, wherever they were given.

Each parser takes `source`, the setting's name as the user wrote it, for its error message.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from pytest_gpuaccel.errors import SettingError

Mode = Literal["auto", "gpu", "predict"]
Metric = Literal["calls", "fits", "time", "wall"]

MODES: tuple[Mode, ...] = ("auto", "gpu", "predict")
METRICS: tuple[Metric, ...] = ("calls", "fits", "time", "wall")
MODE_VARIABLE = "GPUACCEL_MODE"
LOG_LEVEL_VARIABLE = "GPUACCEL_LOG_LEVEL"
# With the numbers that `logging` gives them.
LOG_LEVELS = {"error": 40, "warn": 30, "warning": 30, "info": 20, "debug": 10}
DEFAULT_BACKEND = "cupy"
# Each kind of report, and its file where none is given. None is the terminal.
REPORT_FILES: dict[str, str | None] = {
    "term": None,
    "term-full": None,
    "lines": None,
    "json": "gpuaccel.json",
    "html": "gpuaccel.html",
    "md": "gpuaccel.md",
    "trace": "gpuaccel-trace.json",
}

_PATTERN_SYNTAX = r"[^\s.:,]+(\.[^\s.:,]+)*(:[^\s.:,]+)?"


class ReportRequest(NamedTuple):
    kind: str
    path: Path | None


FULL_SUMMARY = ReportRequest("term-full", None)
LINES_ON_TERMINAL = ReportRequest("lines", None)


class Settings(NamedTuple):
    """One run's settings, after the command line, the environment and the ini file are merged."""

    accel: bool = False
    mode: Mode = "auto"
    backend: str = DEFAULT_BACKEND
    metric: Metric = "calls"
    min_pct: float | None = None
    fail_under: float | None = None
    report_only: bool = False
    allow: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    reports: tuple[ReportRequest, ...] = ()
    baseline: Path | None = None
    baseline_update: bool = False
    verify: bool = False
    source: tuple[str, ...] = ()

    def wants(self, report_kind: str) -> bool:
        return any(kind == report_kind for kind, _ in self.reports)


def parse_percentage(value: object, source: str) -> float:
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value)  # type: ignore[arg-type]
            if 0 <= number <= 100:  # False for NaN
                return number
    raise SettingError(f"{source}: expected a number from 0 to 100, got {value!r}")


def parse_choice(value: object, choices: Collection[str], source: str) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise SettingError(f"{source}: expected one of {', '.join(choices)}, got {value!r}")


def parse_mode(value: object, source: str) -> Mode:
    return cast(Mode, parse_choice(value, MODES, source))


def parse_metric(value: object, source: str) -> Metric:
    return cast(Metric, parse_choice(value, METRICS, source))


def mode_from_environment() -> Mode | None:
    value = os.environ.get(MODE_VARIABLE, "").strip()
    return parse_mode(value, MODE_VARIABLE) if value else None


def parse_log_level(value: object, source: str) -> int:
    """A name in any case, or one of the numbers of `logging`."""
    if type(value) is int and value > 0:
        return value
    name = value.lower() if isinstance(value, str) else value
    return LOG_LEVELS[parse_choice(name, LOG_LEVELS, source)]


def log_level_from_environment() -> int | None:
    value = os.environ.get(LOG_LEVEL_VARIABLE, "").strip()
    return parse_log_level(value, LOG_LEVEL_VARIABLE) if value else None


def parse_patterns(value: object, source: str) -> tuple[str, ...]:
    """Accept one pattern or a collection of them."""
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    patterns: Collection[Any] = value if isinstance(value, list | tuple) else [value]
    for pattern in patterns:
        if not (isinstance(pattern, str) and _is_pattern(pattern)):
            raise SettingError(
                f"{source}: expected a pattern of the form Estimator[.method][:code], "
                f"such as 'Ridge.fit', 'mypackage.Model' or '*:host-only', got {pattern!r}"
            )
    return tuple(patterns)


def _is_pattern(text: str) -> bool:
    """Over two names must be a class after its module, or a function of an installed package."""
    if not re.fullmatch(_PATTERN_SYNTAX, text):
        return False
    names = text.partition(":")[0].split(".")
    if len(names) <= 2:
        return True
    if not all(name.isidentifier() for name in names[:-1]):
        return False
    has_class = any(name.lstrip("_")[:1].isupper() for name in names[-2:])
    return has_class or names[0] in sys.modules or find_spec(names[0]) is not None


def parse_packages(values: Iterable[str], source: str) -> tuple[str, ...]:
    packages = tuple(dict.fromkeys(values))
    for package in packages:
        if not all(name.isidentifier() for name in package.split(".")):
            raise SettingError(
                f"{source}: expected a package's name as it is imported, got {package!r}"
            )
    return packages


def parse_path(value: str, base: Path, source: str) -> Path:
    if not value:
        raise SettingError(f"{source}: expected a path")
    # The shell leaves a tilde alone in the middle of an argument.
    return base / os.path.expanduser(value)  # noqa: PTH111


def parse_reports(values: Iterable[str], base: Path, source: str) -> tuple[ReportRequest, ...]:
    """Parse each `KIND[:PATH]`, with a relative path starting at `base`."""
    requests = []
    for value in values:
        kind, colon, path = value.partition(":")
        name = path if colon else REPORT_FILES[parse_choice(kind, REPORT_FILES, source)]
        where = None if name is None else parse_path(name, base, f"{source}={value}")
        requests.append(ReportRequest(parse_choice(kind, REPORT_FILES, source), where))
    return tuple(dict.fromkeys(requests))
