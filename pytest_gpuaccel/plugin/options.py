"""Command-line options and ini keys, merged into `Settings`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import pytest

from pytest_gpuaccel import settings
from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.settings import ReportRequest, Settings

T = TypeVar("T")


class _Option(NamedTuple):
    """A flag and its ini key. Values stay text for `settings`, whose errors take one line."""

    key: str
    ini_type: Literal["bool", "string", "float", "args", "linelist"]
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
    _Option("gpu_metric", "string", "METRIC", "A share of calls (default), fits or time"),
    _Option("gpu_report_only", "bool", "", "List missed thresholds, and fail nothing", True),
    _Option(
        "gpu_verify", "bool", "", "Repeat GPU calls on the CPU, and fail where they differ", True
    ),
    _Option("gpu_allow", "args", "PATTERN", "Leave Estimator[.method][:code] out of shares"),
    _Option("gpu_only", "args", "PATTERN", "Keep only Estimator[.method][:code] in shares"),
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
            action = "append" if option.ini_type in ("args", "linelist") else "store"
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


def read(config: pytest.Config) -> Settings:
    def setting(key: str, parse: Callable[[Any, str], T]) -> T | None:
        """The command line wins; the ini value is checked even so."""
        given, stored = config.getoption(key), _ini(config, key)
        from_ini = None if stored in (None, "") else parse(stored, key)
        return from_ini if given is None else parse(given, _flag(key))

    def patterns(key: str) -> tuple[str, ...]:
        stored = settings.parse_patterns(_ini(config, key) or [], key)
        return stored + settings.parse_patterns(config.getoption(key) or [], _flag(key))

    mode = setting("gpu_mode", settings.parse_mode)
    if config.getoption("gpu_mode") is None:
        mode = settings.mode_from_environment() or mode
    implied = any(config.getoption(o.key) is not None for o in _OPTIONS if o.implies_accel)
    baseline, update = _baseline(config), config.getoption("gpu_baseline_update")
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
        allow=patterns("gpu_allow"),
        only=patterns("gpu_only"),
        reports=_reports(config),
        baseline=baseline,
        baseline_update=update,
        verify=bool(setting("gpu_verify", lambda value, _: value)),
    )


def read_early(config: pytest.Config) -> tuple[settings.Mode, str] | None:
    """The mode and the backend, before the command line is fully parsed. None for our own."""
    given = config.known_args_namespace
    backend = getattr(given, "gpu_backend", None) or _ini(config, "gpu_backend")
    runs_nothing = any(
        getattr(given, name, False) for name in ("no_gpu_accel", "help", "collectonly")
    )
    if not backend or backend == settings.DEFAULT_BACKEND or runs_nothing:
        return None
    mode = given.gpu_mode or settings.mode_from_environment() or _ini(config, "gpu_mode") or "auto"
    return settings.parse_mode(mode, "gpu_mode"), backend


def _reports(config: pytest.Config) -> tuple[ReportRequest, ...]:
    stored = settings.parse_reports(_ini(config, "gpu_report") or [], config.rootpath, "gpu_report")
    given = config.getoption("gpu_report") or []
    return settings.parse_reports(given, config.invocation_params.dir, "--gpu-report") or stored


def _baseline(config: pytest.Config) -> Path | None:
    if (given := config.getoption("gpu_baseline")) is not None:
        return settings.parse_path(given, config.invocation_params.dir, "--gpu-baseline")
    stored = _ini(config, "gpu_baseline")
    return settings.parse_path(stored, config.rootpath, "gpu_baseline") if stored else None


def _ini(config: pytest.Config, key: str) -> Any:
    try:
        return config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise SettingError(f"{key}: {error}") from None


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
