"""Decides whether a run covered the whole suite: only then is an unseen fallback fixed."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from pytest_gpuaccel.results.run import RunResults

# Options that can narrow a run before there are tests to deselect.
_NARROWING = ("lf", "stepwise", "ignore", "ignore_glob")


class Completeness:
    """Tracks which files and tests were collected, finished and recorded."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._finished: set[str] = set()
        # By names that differ where node ids are equal.
        self._recorded: set[str] = set()
        self._unfinished: set[str] = set()
        self._collection_failed = False

    def note_collected(self, report: pytest.CollectReport) -> None:
        """Note a collector's outcome."""
        self._files.add(report.nodeid)
        self._collection_failed |= report.failed
        if not report.passed:
            self._unfinished.add(report.nodeid)

    def note_ran(self, report: pytest.TestReport) -> None:
        """Note the outcome of a test's setup, call or teardown."""
        if report.when == "teardown":
            self._finished.add(report.nodeid)
        # An expected failure gets as far as it ever does.
        if not (report.passed or hasattr(report, "wasxfail")):
            self._unfinished.add(report.nodeid)

    def note_recorded(self, name: str) -> None:
        """Note that a test's results have arrived."""
        self._recorded.add(name)

    def why_cut_short(self, session: pytest.Session) -> str | None:
        """Return why the run did not do all that it was asked to, be that only a shard, or None."""
        if self._collection_failed:
            return "a test module could not be collected"
        ended_well = (
            pytest.ExitCode.OK,
            pytest.ExitCode.TESTS_FAILED,
            pytest.ExitCode.NO_TESTS_COLLECTED,
        )
        finished = max(len(self._finished), len(self._recorded))
        if session.exitstatus not in ended_well or finished < session.testscollected:
            return "the run stopped early"
        return None

    def why_partial(self, session: pytest.Session, results: RunResults, dropped: int) -> str | None:
        """Return why the run was not the whole suite, or None.

        `dropped` is how many collected tests were then left out, by whatever plugin.
        """
        config = session.config
        if results.incomplete:
            return results.incomplete
        narrowed = any(config.getoption(option, None) for option in _NARROWING)
        if dropped or narrowed or any("::" in argument for argument in config.args):
            return "tests were deselected"
        # A test that only missed its threshold ran to its end.
        if unfinished := self._unfinished - {test.nodeid for test, _ in results.missed_tests()}:
            more = f" and {len(unfinished) - 1:,} more" if len(unfinished) > 1 else ""
            return f"{min(unfinished)}{more} failed or skipped"
        if results.total.lost:
            return "records were lost"
        ran = self._files | {nodeid.partition("::")[0] for nodeid in self._finished}
        left_out = min(set(_test_files(config)) - ran, default=None)
        return left_out and f"{left_out} did not run"


def _test_files(config: pytest.Config) -> Iterator[str]:
    """Yield those that a bare `pytest` would find if no conftest left any out, as node ids."""
    root = config.rootpath
    patterns = config.getini("testpaths")
    tops = [top for each in patterns for top in glob.glob(each, root_dir=root, recursive=True)]  # noqa: PTH207
    for top in tops or ["."]:
        if (root / top).is_file():
            yield Path(top).as_posix()
        for folder, folders, names in os.walk(root / top):
            folders[:] = [name for name in folders if _is_searched(Path(folder, name), config)]
            for name in names:
                if any(fnmatch(name, pattern) for pattern in config.getini("python_files")):
                    yield Path(os.path.relpath(Path(folder, name), root)).as_posix()


def _is_searched(folder: Path, config: pytest.Config) -> bool:
    skipped = any(fnmatch(folder.name, pattern) for pattern in config.getini("norecursedirs"))
    return not (skipped or (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists())
