"""Parses the two markers, and finds which one applies to a test."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pytest

from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.settings import (
    Metric,
    Settings,
    parse_metric,
    parse_patterns,
    parse_percentage,
)


class Requirement(NamedTuple):
    """A parsed `require_gpu` marker."""

    min_pct: float
    metric: Metric | None
    selection: Selection

    def gate(self, settings: Settings) -> Gate:
        """Return the test's gate, with the run's patterns and default metric."""
        selection = Selection(settings.only, settings.allow) + self.selection
        return Gate(self.min_pct, self.metric or settings.metric, selection)


class Exempt(NamedTuple):
    """A parsed `no_gpu_accel` marker."""


def require_gpu(
    min_pct: float = 100,
    *,
    metric: Metric | None = None,
    only: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
) -> Requirement:
    """Parse the arguments of the marker of this name."""
    if isinstance(min_pct, str | bytes):
        raise SettingError(f"min_pct: expected a number from 0 to 100, got {min_pct!r}")
    return Requirement(
        parse_percentage(min_pct, "min_pct"),
        None if metric is None else parse_metric(metric, "metric"),
        Selection(parse_patterns(only, "only"), parse_patterns(allow, "allow")),
    )


def no_gpu_accel() -> Exempt:
    """Parse the marker of this name, which takes no arguments."""
    return Exempt()


_PARSERS: dict[str, Callable[..., Requirement | Exempt]] = {
    "require_gpu": require_gpu,
    "no_gpu_accel": no_gpu_accel,
}


def closest_marker(item: pytest.Item) -> Requirement | Exempt | None:
    """Return the marker that applies. The overridden ones are checked too."""
    closest = None
    for level in _levels(item):
        marks = [mark for mark in level if mark.name in _PARSERS]
        if len({mark.name for mark in marks}) > 1:
            raise SettingError(f"{item.nodeid}: require_gpu and no_gpu_accel contradict each other")
        parsed = [_parse(mark, item) for mark in marks]
        if parsed and closest is None:
            closest = parsed[-1]
    return closest


def fail_if_required(item: pytest.Item, settings: Settings) -> None:
    """Fail a test that ran unrecorded, and gained `require_gpu` on the way."""
    if not settings.report_only and isinstance(closest_marker(item), Requirement):
        pytest.fail(
            "require_gpu was added after this test began, so its calls were not recorded: "
            "add it as a decorator or during collection, or run with --gpu-accel",
            pytrace=False,
        )


def _parse(mark: pytest.Mark, item: pytest.Item) -> Requirement | Exempt:
    parser = _PARSERS[mark.name]
    try:
        return parser(*mark.args, **mark.kwargs)
    except TypeError as error:
        accepted = ", ".join(inspect.signature(parser).parameters) or "no arguments"
        raise SettingError(f"{item.nodeid}: {error}; it takes {accepted}") from None
    except SettingError as error:
        raise SettingError(f"{item.nodeid}: {mark.name}: {error}") from None


def _levels(item: pytest.Item) -> Iterator[Sequence[pytest.Mark]]:
    """Yield groups of marks, the closest first.

    pytest puts a parameter's marks on its function's node, and a base class's on its subclass's,
    and `get_closest_marker` then prefers the farther of each pair.
    """
    for node in item.iter_parents():
        if not any(mark.name in _PARSERS for mark in node.own_markers):
            continue
        by_parameter = list(getattr(getattr(node, "callspec", None), "marks", ()))
        classes = node.obj.__mro__ if isinstance(node, pytest.Class) else ()
        by_class = [_marks_of(cls) for cls in classes]
        placed = {id(mark) for level in (by_parameter, *by_class) for mark in level}
        yield by_parameter
        yield [mark for mark in node.own_markers if id(mark) not in placed]
        yield from by_class


def _marks_of(cls: type) -> list[Any]:
    marks = vars(cls).get("pytestmark", [])
    return [getattr(mark, "mark", mark) for mark in (marks if isinstance(marks, list) else [marks])]
