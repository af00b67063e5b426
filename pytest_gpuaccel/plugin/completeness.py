"""Whether a run covered the whole suite: only then is a fallback that it never met a fixed one."""

from __future__ import annotations

import glob
import os
from fnmatch import fnmatch
from pathlib import Path

import pytest

from pytest_gpuaccel.reports.wording import plural
from pytest_gpuaccel.results.run import RunResults

# Options that narrow a run with no word of it from xdist's workers, or without deselecting.
_NARROWING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


class Completeness:
    """A plugin, which only a run with a baseline registers."""

    def __init__(self) -> None:
        self._unfinished: set[str] = set()
        self._finished: set[str] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._unfinished.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self._finished.add(report.nodeid)
        if report.failed or report.skipped:
            self._unfinished.add(report.nodeid)

    def why_partial(self, session: pytest.Session, results: RunResults, dropped: int) -> str | None:
        """`dropped` is how many collected tests were then left out, by whatever plugin."""
        config = session.config
        if dropped or any(config.getoption(option, None) for option in _NARROWING):
            return "tests were deselected"
        stopped = session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if stopped or len(self._finished) < session.testscollected:
            return "the run stopped early"
        # A test that only missed its threshold ran to its end.
        if unfinished := self._unfinished - {test.nodeid for test, _ in results.missed_tests()}:
            return f"{plural(len(unfinished), 'test')} failed or skipped"
        if results.total.lost:
            return "records were lost"
        return "only some test files ran" if _leaves_out_files(config) else None


def _leaves_out_files(config: pytest.Config) -> bool:
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS:
        return False
    if any("::" in argument for argument in config.args):
        return True
    given = {(config.invocation_params.dir / argument).resolve() for argument in config.args}
    root = config.rootpath.resolve()
    tops = [top for pattern in config.getini("testpaths") for top in _matches(root, pattern)]
    return any(_has_other_tests(top, given, config) for top in tops or [root])


def _matches(root: Path, pattern: str) -> list[Path]:
    return [(root / name).resolve() for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207


def _has_other_tests(top: Path, given: set[Path], config: pytest.Config) -> bool:
    if not given.isdisjoint([top, *top.parents]):
        return False
    if not top.is_dir():
        return True
    for folder, folders, names in os.walk(top):
        folders[:] = [
            name
            for name in folders
            if Path(folder, name) not in given
            and not Path(folder, name, "pyvenv.cfg").exists()
            and not any(fnmatch(name, skipped) for skipped in config.getini("norecursedirs"))
        ]
        for name in names:
            is_test = any(fnmatch(name, pattern) for pattern in config.getini("python_files"))
            if is_test and Path(folder, name) not in given:
                return True
    return False
