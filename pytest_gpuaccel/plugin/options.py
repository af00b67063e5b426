"""Command-line options and ini keys, merged into `Settings`."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import pytest

from pytest_gpuaccel import settings
from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.settings import ReportRequest, Settings

T = TypeVar("T")

# The attribute of a teardown report, and the key of an xdist worker's output, that hold our data.
PAYLOAD = "gpuaccel"
FIXTURE = "gpu_profile"

_COMMENT = re.compile(r"(^|\s+)[#;].*")


class _Option(NamedTuple):
    """A flag and its ini key. Values stay text for `settings`, whose errors take one line."""

    key: str
    ini_type: Literal["bool", "string", "float", "linelist"]
    metavar: str
    help: str
    implies_accel: bool = False


_OPTIONS = (
    _Option("gpu_accel", "bool", "", "Dispatch and record scikit-learn calls in every test", True),
    _Option(
        "gpu_mode",
        "string",
        "MODE",
        "gpu: run on the GPU. predict: run on the CPU, and record where each call would run. "
        "auto (default): predict only where there is no NVIDIA driver",
    ),
    _Option("gpu_backend", "string", "NAME", "Whose dispatch is measured (default: cupy)"),
    _Option(
        "gpu_min_pct", "float", "N", "Fail each unmarked test under N percent on the GPU", True
    ),
    _Option("gpu_fail_under", "float", "N", "Fail a whole run under N percent on the GPU", True),
    _Option("gpu_metric", "string", "METRIC", "A share of calls (default), fits, time or wall"),
    _Option("gpu_report_only", "bool", "", "List missed thresholds, and fail nothing", True),
    _Option(
        "gpu_verify", "bool", "", "Repeat GPU calls on the CPU, and fail where they differ", True
    ),
    _Option("gpu_allow", "linelist", "PATTERN", "Leave Estimator[.method][:code] out of shares"),
    _Option("gpu_only", "linelist", "PATTERN", "Keep only Estimator[.method][:code] in shares"),
    _Option(
        "gpu_source",
        "linelist",
        "PACKAGE",
        "Whose lines reports point at; may be repeated (default: the rootdir's own project)",
    ),
    _Option("gpu_baseline", "string", "FILE", "Fail the run on fallbacks not listed in FILE", True),
    _Option(
        "gpu_report",
        "linelist",
        "KIND[:PATH]",
        f"One of {', '.join(settings.REPORT_FILES)}; may be repeated",
        True,
    ),
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuaccel", "GPU coverage for scikit-learn")
    for option in _OPTIONS:
        flag = _flag(option.key)
        if option.ini_type == "bool":
            group.addoption(flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.ini_type == "linelist" else "store"
            group.addoption(flag, action=action, metavar=option.metavar, help=option.help)
        parser.addini(option.key, option.help, type=option.ini_type, default=None)
    group.addoption(
        "--gpu-baseline-update",
        action="store_true",
        help="Add new fallbacks to the baseline, and after a whole run remove the fixed ones",
    )
    group.addoption(
        "--no-gpu-accel",
        action="store_true",
        help="Switch off dispatch and every gate, require_gpu markers included",
    )


def uses_fixture(item: pytest.Item) -> bool:
    """Return whether the test takes `gpu_profile`, itself or through another fixture."""
    return FIXTURE in getattr(item, "fixturenames", ())


def read(config: pytest.Config, options: argparse.Namespace) -> Settings:
    """`options` is the command line, which need not be fully parsed yet."""

    def setting(key: str, parse: Callable[[Any, str], T]) -> T | None:
        """The command line wins; the ini value is checked even so."""
        given, stored = getattr(options, key), _ini(config, key)
        from_ini = None if stored in (None, "") else parse(stored, key)
        return from_ini if given is None else parse(given, _flag(key))

    def added_up(key: str, parse: Callable[[Any, str], tuple[str, ...]]) -> tuple[str, ...]:
        return parse(_ini_words(config, key), key) + parse(getattr(options, key) or [], _flag(key))

    mode = setting("gpu_mode", settings.parse_mode)
    if options.gpu_mode is None:
        mode = settings.mode_from_environment() or mode
    implied = any(getattr(options, o.key) is not None for o in _OPTIONS if o.implies_accel)
    baseline, update = _baseline(config, options.gpu_baseline), options.gpu_baseline_update
    if update and baseline is None:
        raise SettingError(
            "--gpu-baseline-update: name the file with --gpu-baseline or gpu_baseline"
        )
    return Settings(
        accel=bool(_ini(config, "gpu_accel")) or implied or update,
        mode=mode or "auto",
        backend=setting("gpu_backend", lambda name, _: name) or settings.DEFAULT_BACKEND,
        metric=setting("gpu_metric", settings.parse_metric) or "calls",
        min_pct=setting("gpu_min_pct", settings.parse_percentage),
        fail_under=setting("gpu_fail_under", settings.parse_percentage),
        report_only=bool(setting("gpu_report_only", lambda value, _: value)),
        allow=added_up("gpu_allow", settings.parse_patterns),
        only=added_up("gpu_only", settings.parse_patterns),
        source=added_up("gpu_source", settings.parse_packages),
        reports=_reports(config, options.gpu_report or []),
        baseline=baseline,
        baseline_update=update,
        verify=bool(setting("gpu_verify", lambda value, _: value)),
    )


def read_early(config: pytest.Config) -> Settings | None:
    """Before any conftest.py is loaded. None for a run that will record nothing."""
    given = config.known_args_namespace
    runs_nothing = any(
        getattr(given, name, False) for name in ("no_gpu_accel", "help", "collectonly")
    )
    return None if runs_nothing else read(config, given)


def _reports(config: pytest.Config, given: list[str]) -> tuple[ReportRequest, ...]:
    stored = settings.parse_reports(_ini(config, "gpu_report") or [], config.rootpath, "gpu_report")
    return settings.parse_reports(given, config.invocation_params.dir, "--gpu-report") or stored


def _baseline(config: pytest.Config, given: str | None) -> Path | None:
    if given is not None:
        return settings.parse_path(given, config.invocation_params.dir, "--gpu-baseline")
    stored = _ini(config, "gpu_baseline")
    return settings.parse_path(stored, config.rootpath, "gpu_baseline") if stored else None


def _ini(config: pytest.Config, key: str) -> Any:
    """Without the comment after a value, which pytest leaves in unless the file is TOML."""
    try:
        value = config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise SettingError(f"{key}: {error}") from None
    if config.inipath and config.inipath.suffix == ".toml":
        return value
    if isinstance(value, list):
        return [line for each in value if (line := _COMMENT.sub("", each))]
    return _COMMENT.sub("", value) if isinstance(value, str) else value


def _ini_words(config: pytest.Config, key: str) -> list[str]:
    lines = _ini(config, key) or []
    try:
        return [word for line in lines for word in shlex.split(_COMMENT.sub("", line))]
    except (TypeError, ValueError) as error:
        raise SettingError(f"{key}: {error}, in {lines!r}") from None


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
