"""The plugin's gate and report options, which subcommands take with or without `--gpu-`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pytest_gpuaccel import settings
from pytest_gpuaccel.settings import Settings

T = TypeVar("T")


def add(parser: argparse.ArgumentParser, name: str, help: str, **more: Any) -> None:
    parser.add_argument(f"--{name}", f"--gpu-{name}", help=help, **more)


def add_to(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "append", "default": []}
    add(parser, "report", ", ".join(settings.REPORT_FILES), metavar="KIND[:PATH]", **many)
    add(parser, "fail-under", "exit 1 if the whole run is under N percent", metavar="N")
    add(parser, "min-pct", "exit 1 if an unmarked test or a script is under N percent", metavar="N")
    add(parser, "baseline", "exit 1 on a fallback that FILE does not list", metavar="FILE")
    add(parser, "metric", "what a share is of: calls, fits, time or wall")
    add(parser, "allow", "leave these calls out of shares", metavar="PATTERN", **many)
    add(parser, "only", "keep only such calls in shares", metavar="PATTERN", **many)


def read(options: argparse.Namespace) -> Settings:
    def parsed(name: str, parse: Callable[[Any, str], T]) -> T | None:
        given = getattr(options, name.replace("-", "_"))
        return None if given is None else parse(given, f"--{name}")

    here = Path.cwd()
    return Settings(
        reports=settings.parse_reports(options.report, here, "--report"),
        fail_under=parsed("fail-under", settings.parse_percentage),
        min_pct=parsed("min-pct", settings.parse_percentage),
        baseline=parsed("baseline", lambda path, source: settings.parse_path(path, here, source)),
        metric=parsed("metric", settings.parse_metric) or "calls",
        allow=settings.parse_patterns(options.allow, "--allow"),
        only=settings.parse_patterns(options.only, "--only"),
    )
