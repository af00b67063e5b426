"""The options of pytest and of the `gpuaccel` command, and their parsing into `Settings`.

`OPTIONS` declares each one, and `read_settings` merges their values. Each `parse_` function takes
`source`, the setting's name as the user wrote it, for its error message. Every pytest run imports
this module, so it must import nothing heavy.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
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
FLOAT64_VARIABLE = "GPUACCEL_FLOAT64"
MODEL_MEMORY_VARIABLE = "GPUACCEL_MODEL_MEMORY_MIB"
# With the numbers that `logging` gives them.
LOG_LEVELS = {"error": 40, "warn": 30, "warning": 30, "info": 20, "debug": 10}
DEFAULT_BACKEND = "cupy"


class ReportKind(NamedTuple):
    """How one kind of report is written."""

    # Its file where none is given. None is the terminal.
    default_file: str | None
    # `module:function` in reports/, by name so that reading the options imports no renderer.
    renderer: str


REPORT_KINDS = {
    "term": ReportKind(None, "terminal:render"),
    "term-full": ReportKind(None, "terminal:render_full"),
    "lines": ReportKind(None, "line_report:render"),
    "speedup": ReportKind(None, "speedup:render"),
    "json": ReportKind("gpuaccel.json", "json_report:render"),
    "html": ReportKind("gpuaccel.html", "html_report:render"),
    "md": ReportKind("gpuaccel.md", "markdown:render"),
    "trace": ReportKind("gpuaccel-trace.json", "trace:render"),
}

_PATTERN_SYNTAX = r"[^\s.:,]+(\.[^\s.:,]+)*(:[^\s.:,]+)?"


class ReportRequest(NamedTuple):
    """A report to make, and its file. None is the terminal."""

    kind: str
    path: Path | None


FALLBACK_ACTIONS = ("warn", "raise", "ignore")

FULL_SUMMARY = ReportRequest("term-full", None)
LINES_ON_TERMINAL = ReportRequest("lines", None)
SPEEDUP_ON_TERMINAL = ReportRequest("speedup", None)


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
        """Return whether a report of this kind was requested."""
        return any(kind == report_kind for kind, _ in self.reports)


def parse_percentage(value: object, source: str) -> float:
    """Parse a number from 0 to 100."""
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value)  # type: ignore[arg-type]
            if 0 <= number <= 100:  # False for NaN
                return number
    raise SettingError(f"{source}: expected a number from 0 to 100, got {value!r}")


def parse_choice(value: object, choices: Collection[str], source: str) -> str:
    """Return the value if it is one of the choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise SettingError(f"{source}: expected one of {', '.join(choices)}, got {value!r}")


def parse_mode(value: object, source: str) -> Mode:
    """Parse one of `MODES`."""
    return cast(Mode, parse_choice(value, MODES, source))


def parse_action(value: object, source: str) -> Any:
    """Parse what to do about a fallback: one of `FALLBACK_ACTIONS`, a callable, or None."""
    import inspect  # which is slow to load, and which few runs need

    if inspect.iscoroutinefunction(value):
        raise SettingError(
            f"{source}: expected a plain function, since nothing would await this one"
        )
    if value is None or callable(value):
        return value
    return parse_choice(value, FALLBACK_ACTIONS, source)


def parse_metric(value: object, source: str) -> Metric:
    """Parse one of `METRICS`."""
    return cast(Metric, parse_choice(value, METRICS, source))


def mode_from_environment() -> Mode | None:
    """Return the mode in `GPUACCEL_MODE`, if that is set."""
    value = os.environ.get(MODE_VARIABLE, "").strip()
    return parse_mode(value, MODE_VARIABLE) if value else None


def parse_log_level(value: object, source: str) -> int:
    """Parse a level's name in any case, or one of the numbers of `logging`."""
    if type(value) is int and value > 0:
        return value
    name = value.lower() if isinstance(value, str) else value
    return LOG_LEVELS[parse_choice(name, LOG_LEVELS, source)]


def log_level_from_environment() -> int | None:
    """Return the level in `GPUACCEL_LOG_LEVEL`, if that is set."""
    value = os.environ.get(LOG_LEVEL_VARIABLE, "").strip()
    return parse_log_level(value, LOG_LEVEL_VARIABLE) if value else None


def model_memory_from_environment() -> int | None:
    """Return the bytes that `GPUACCEL_MODEL_MEMORY_MIB` lets models keep, if that is set."""
    value = os.environ.get(MODEL_MEMORY_VARIABLE, "").strip()
    if value and not re.fullmatch(r"[0-9]{1,12}", value):
        raise SettingError(
            f"{MODEL_MEMORY_VARIABLE}: expected a whole number of MiB, got {value!r}"
        )
    return int(value) << 20 if value else None


def float64_speed_from_environment() -> str:
    """Return what `GPUACCEL_FLOAT64` says of the GPU's float64: "slow", "fast" or "auto"."""
    value = os.environ.get(FLOAT64_VARIABLE, "").strip() or "auto"
    return parse_choice(value, ("auto", "fast", "slow"), FLOAT64_VARIABLE)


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
    """Check the syntax. Over two names must be a module's class, or an installed function."""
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
    """Parse names of packages as they are imported, and drop repeats."""
    packages = tuple(dict.fromkeys(values))
    for package in packages:
        if not all(name.isidentifier() for name in package.split(".")):
            raise SettingError(
                f"{source}: expected a package's name as it is imported, got {package!r}"
            )
    return packages


def parse_path(value: str, base: Path, source: str) -> Path:
    """Parse a path, with a relative one starting at `base`."""
    if not value:
        raise SettingError(f"{source}: expected a path")
    # The shell leaves a tilde alone in the middle of an argument.
    return base / os.path.expanduser(value)  # noqa: PTH111


def parse_reports(values: Iterable[str], base: Path, source: str) -> tuple[ReportRequest, ...]:
    """Parse each `KIND[:PATH]`, with a relative path starting at `base`."""
    requests = []
    for value in values:
        kind, colon, path = value.partition(":")
        parse_choice(kind, REPORT_KINDS, source)
        name = path if colon else REPORT_KINDS[kind].default_file
        where = None if name is None else parse_path(name, base, f"{source}={value}")
        requests.append(ReportRequest(kind, where))
    return tuple(dict.fromkeys(requests))


class Option(NamedTuple):
    """One setting: `--gpu-NAME` and `gpu_NAME` to pytest, and `--NAME` to the command."""

    name: str
    help: str
    # The values of a "list" add up over the ini file and the command line. Those of a
    # "replaced-list" on the command line replace the ini file's. Both may be repeated.
    kind: Literal["flag", "text", "number", "list", "replaced-list"] = "flag"
    metavar: str | None = None
    # Takes the value, the folder at which a relative path starts, and the name for an error.
    parse: Callable[[Any, Path, str], object] = lambda value, folder, source: value
    # The subcommands of `gpuaccel` that take it. pytest takes every option.
    commands: tuple[str, ...] = ("run",)
    # Whether giving it on pytest's command line records every test.
    implies_accel: bool = False
    has_ini_key: bool = True

    @property
    def field(self) -> str:
        """The field of `Settings` that it sets."""
        return "reports" if self.name == "report" else self.name.replace("-", "_")

    def argparse_keywords(self) -> dict[str, Any]:
        """Return the keywords that add it to a parser. The value stays text, or None if unset."""
        if self.kind == "flag":
            return {"action": "store_true", "default": None, "help": self.help}
        action = "append" if self.kind.endswith("list") else "store"
        return {"action": action, "metavar": self.metavar, "help": self.help}


def _without_folder(parse: Callable[[Any, str], object]) -> Callable[[Any, Path, str], object]:
    return lambda value, folder, source: parse(value, source)


_GATING_COMMANDS = ("run", "report")

OPTIONS = (
    Option(
        "accel",
        "Dispatch and record scikit-learn calls in every test",
        commands=(),
        implies_accel=True,
    ),
    Option(
        "mode",
        "gpu: run on the GPU. predict: run on the CPU, and record where each call would run. "
        "auto (default): predict only where there is no NVIDIA driver",
        "text",
        "MODE",
        _without_folder(parse_mode),
    ),
    Option("backend", f"Whose dispatch is measured (default: {DEFAULT_BACKEND})", "text", "NAME"),
    Option(
        "min-pct",
        "Fail each unmarked test, or a script, under N percent on the GPU",
        "number",
        "N",
        _without_folder(parse_percentage),
        commands=_GATING_COMMANDS,
        implies_accel=True,
    ),
    Option(
        "fail-under",
        "Fail a whole run under N percent on the GPU",
        "number",
        "N",
        _without_folder(parse_percentage),
        commands=_GATING_COMMANDS,
        implies_accel=True,
    ),
    Option(
        "metric",
        "A share of calls (default), fits, time or wall",
        "text",
        "METRIC",
        _without_folder(parse_metric),
        commands=_GATING_COMMANDS,
    ),
    Option("report-only", "List missed thresholds, and fail nothing", implies_accel=True),
    Option("verify", "Repeat GPU calls on the CPU, and fail where they differ", implies_accel=True),
    Option(
        "allow",
        "Leave Estimator[.method][:code] out of shares",
        "list",
        "PATTERN",
        _without_folder(parse_patterns),
        commands=_GATING_COMMANDS,
    ),
    Option(
        "only",
        "Keep only Estimator[.method][:code] in shares",
        "list",
        "PATTERN",
        _without_folder(parse_patterns),
        commands=_GATING_COMMANDS,
    ),
    Option(
        "source",
        "Whose lines reports point at; may be repeated (default: your own project)",
        "list",
        "PACKAGE",
        _without_folder(parse_packages),
    ),
    Option(
        "baseline",
        "Fail the run on fallbacks not listed in FILE",
        "text",
        "FILE",
        parse_path,
        commands=_GATING_COMMANDS,
        implies_accel=True,
    ),
    Option(
        "report",
        f"One of {', '.join(REPORT_KINDS)}; may be repeated",
        "replaced-list",
        "KIND[:PATH]",
        parse_reports,
        commands=_GATING_COMMANDS,
        implies_accel=True,
    ),
    Option(
        "baseline-update",
        "Add new fallbacks to the baseline, and after a whole run remove the fixed ones",
        implies_accel=True,
        has_ini_key=False,
    ),
)


class OptionValues(NamedTuple):
    """The unparsed values from one place: a command line, or an ini file."""

    # By the name of each option that the place takes. None for one that is not set.
    values: Mapping[str, object]
    # Where a relative path starts.
    folder: Path
    # Gives an option's name as it is written there.
    spell: Callable[[str], str]


def read_settings(command_line: OptionValues, ini: OptionValues | None = None) -> Settings:
    """Parse and merge the values. The command line wins, then the environment, then the ini file.

    A value in the ini file is checked even where it is overridden.
    """
    places = [ini, command_line] if ini else [command_line]
    fields: dict[str, Any] = {}
    for option in OPTIONS:
        for values, folder, spell in places:
            if (given := values.get(option.name)) is not None:
                value: Any = option.parse(given, folder, spell(option.name))
                earlier = fields.get(option.field, ())
                fields[option.field] = earlier + value if option.kind == "list" else value
    if "mode" in command_line.values and command_line.values["mode"] is None:
        fields["mode"] = mode_from_environment() or fields.get("mode", "auto")
    if any(o.implies_accel and command_line.values.get(o.name) is not None for o in OPTIONS):
        fields["accel"] = True
    fields["backend"] = fields.get("backend") or DEFAULT_BACKEND
    settings = Settings(**fields)
    if settings.baseline_update and settings.baseline is None:
        ways = " or ".join(place.spell("baseline") for place in reversed(places))
        raise SettingError(f"{command_line.spell('baseline-update')}: name the file with {ways}")
    return settings
