"""Gives pytest the options and ini keys of `settings.OPTIONS`, and reads their values."""

from __future__ import annotations

import argparse
import re
import shlex
from typing import Literal

import pytest

from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.settings import OPTIONS, Option, OptionValues, Settings, read_settings

# The attribute of a teardown report, and the key of an xdist worker's output, that hold our data.
PAYLOAD = "gpuaccel"
FIXTURE = "gpu_profile"

_COMMENT = re.compile(r"(^|\s+)[#;].*")
_INI_TYPES: dict[str, Literal["bool", "string", "float", "linelist"]] = {
    "flag": "bool",
    "text": "string",
    "number": "float",
    "list": "linelist",
    "replaced-list": "linelist",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpuaccel", "GPU coverage for scikit-learn")
    for option in OPTIONS:
        group.addoption(_flag(option.name), **option.argparse_keywords())
        if option.has_ini_key:
            parser.addini(_key(option.name), option.help, _INI_TYPES[option.kind], default=None)
    group.addoption(
        "--no-gpu-accel",
        action="store_true",
        help="Switch off dispatch and every gate, require_gpu markers included",
    )


def uses_fixture(item: pytest.Item) -> bool:
    """Return whether the test takes `gpu_profile`, itself or through another fixture."""
    return FIXTURE in getattr(item, "fixturenames", ())


def read(config: pytest.Config, arguments: argparse.Namespace) -> Settings:
    """Return the run's settings. The command line, `arguments`, need not be fully parsed yet."""
    given = {option.name: getattr(arguments, _key(option.name)) for option in OPTIONS}
    stored = {option.name: _ini_value(config, option) for option in OPTIONS if option.has_ini_key}
    return read_settings(
        OptionValues(given, config.invocation_params.dir, _flag),
        OptionValues(stored, config.rootpath, _key),
    )


def read_early(config: pytest.Config) -> Settings | None:
    """Return the settings before any conftest.py is loaded, or None if nothing will be recorded."""
    given = config.known_args_namespace
    runs_nothing = any(
        getattr(given, name, False) for name in ("no_gpu_accel", "help", "collectonly")
    )
    return None if runs_nothing else read(config, given)


def _ini_value(config: pytest.Config, option: Option) -> object:
    """Return it without a comment, which pytest leaves in unless the file is TOML."""
    key = _key(option.name)
    try:
        value = config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise SettingError(f"{key}: {error}") from None
    if not (config.inipath and config.inipath.suffix == ".toml"):
        if isinstance(value, list):
            value = [line for each in value if (line := _COMMENT.sub("", each))]
        elif isinstance(value, str):
            value = _COMMENT.sub("", value)
    if option.kind == "list":
        return _words(value or [], key)
    return None if value == "" else value


def _words(lines: list[str], key: str) -> list[str]:
    try:
        return [word for line in lines for word in shlex.split(_COMMENT.sub("", line))]
    except (TypeError, ValueError) as error:
        raise SettingError(f"{key}: {error}, in {lines!r}") from None


def _flag(name: str) -> str:
    return f"--gpu-{name}"


def _key(name: str) -> str:
    return f"gpu_{name.replace('-', '_')}"


def may_fork_tests(config: pytest.Config) -> bool:
    """Return whether pytest-forked is there, whose marker can put any test in a fork."""
    return config.pluginmanager.has_plugin("pytest_forked")
