"""A pytest plugin for scikit-learn's own tests: which to keep, which must differ, and outcomes."""

from __future__ import annotations

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import kept_calls
import pytest

from pytest_gpuaccel.compat import releases
from pytest_gpuaccel.engine.registry import supported_estimators

DIFFERENCES = Path(__file__).with_name("differences.toml")
# Their tests go through every estimator, of which only ours are kept.
COMMON_MODULE = "test_common.py"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path, help="write each test's outcome to this JSON file")
    parser.addoption("--differences", type=Path, help="these tests must fail")
    parser.addoption("--keep-calls", type=Path, help="pickle the calls that differ in this folder")


def pytest_configure(config: pytest.Config) -> None:
    if folder := config.getoption("keep_calls"):
        config.add_cleanup(kept_calls.keep_in(folder))
    if config.getoption("outcomes") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Outcomes(config.getoption("outcomes")))


def read_differences(path: Path) -> dict[str, str]:
    """The reason for each test id, in which `*` stands for any text."""
    entries = read_entries(path, "difference")
    return {test: entry["reason"] for entry in entries for test in entry["tests"]}


def read_entries(path: Path, table: str) -> list[dict[str, Any]]:
    """Those that apply to the installed scikit-learn."""
    entries = tomllib.loads(path.read_text(encoding="utf-8")).get(table, [])
    release = ".".join(map(str, releases.installed()))
    return [entry for entry in entries if release in entry.get("releases", [release])]


def matches(pattern: str, nodeid: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), nodeid))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    ours = re.compile(rf"\b({'|'.join(supported_estimators())})\b")
    items[:] = [item for item in items if item.path.name != COMMON_MODULE or _names(item, ours)]
    if path := config.getoption("differences"):
        for pattern, reason in read_differences(path).items():
            for item in items:
                if matches(pattern, item.nodeid):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def _names(item: pytest.Item, estimators: re.Pattern[str]) -> bool:
    parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
    return any(
        estimators.search(getattr(each, "__name__", type(each).__name__)) for each in parameters
    )


class Outcomes:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._outcomes: dict[str, str] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._outcomes.get(report.nodeid, "passed") == "passed":
            self._outcomes[report.nodeid] = report.outcome

    def pytest_sessionfinish(self) -> None:
        self._path.write_text(json.dumps(self._outcomes), encoding="utf-8")
