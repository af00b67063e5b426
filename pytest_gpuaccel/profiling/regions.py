"""Named parts of a program. Each record made inside one carries its name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial

from pytest_gpuaccel.dispatch import context, timeline
from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.profiling.decorating import Function, decorated

# Kept off the `Region`, so that one can be open in several threads and tasks at once.
_open_visits: ContextVar[tuple[tuple[Region, AbstractContextManager[None]], ...]] = ContextVar(
    "gpuaccel_regions", default=()
)


class Region:
    """The result of `region()`: a context manager and a decorator, for any number of uses."""

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name):
            raise SettingError(f'region: expected a name, as in region("load"), got {name!r}')
        self._name = str(name)

    def __call__(self, function: Function) -> Function:
        return decorated(function, partial(Region, self._name))

    def __enter__(self) -> None:
        visit = _visit(self._name)
        visit.__enter__()
        _open_visits.set((*_open_visits.get(), (self, visit)))

    def __exit__(self, *exception: object) -> None:
        visits = list(_open_visits.get())
        # Not always the last: a generator can hold its region open while others come and go.
        if own := [index for index, (region, _) in enumerate(visits) if region is self]:
            _, visit = visits.pop(own[-1])
            _open_visits.set(tuple(visits))
            visit.__exit__(None, None, None)


@contextmanager
def _visit(name: str) -> Iterator[None]:
    outer = context.current()
    path, scope = (*outer.region, name), context.scope_of(outer)
    context.variable.set(outer._replace(region=path))
    began = scope.dispatcher.clock() if scope.dispatcher else 0.0
    try:
        with timeline.marked("region", name, scope):
            yield
    finally:
        here = context.current()
        if here.region[: len(path)] == path:
            context.variable.set(here._replace(region=outer.region))
        if scope.dispatcher:
            seconds = max(scope.dispatcher.clock() - began, 0.0)
            for ledger in context.scope_of(here).ledgers:
                ledger.add_visit(path, seconds)
