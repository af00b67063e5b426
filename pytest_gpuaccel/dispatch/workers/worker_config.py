"""Describes what a thread or another process must know to count calls as its parent would."""

from __future__ import annotations

import itertools
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_gpuaccel.child_start import load_entry_point
from pytest_gpuaccel.dispatch import callers, context, logs, steps
from pytest_gpuaccel.dispatch.context import CallState, Context, Library, Scope, StepInfo
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.results.records import Ledger, RegionPath
from pytest_gpuaccel.results.run import Origin

_worker_indices = itertools.count(1)


def launch_context() -> Context:
    """Return the context for work that starts now, with the user's line that starts it."""
    here = context.current()
    dispatcher = context.scope_of(here).dispatcher
    if dispatcher is None:
        return here
    nested = bool(here.enclosing and here.enclosing.open) or here.launch_site is not None
    site = dispatcher.sites.find(sys._getframe(1), nested=nested)
    library = here.enclosing.library if here.enclosing else None
    from_outside = library is not None and not callers.is_inside(library, sys._getframe(1), here)
    return here._replace(launch_site=site or here.launch_site, launched_from_outside=from_outside)


def next_worker_index() -> int:
    """Return the next worker index.

    Processes take the GPUs in the order in which they are first sent work.
    """
    return next(_worker_indices)


class WorkerConfig(NamedTuple):
    """A `Context` as plain data, to be pickled or sent as JSON."""

    # None switches dispatch off.
    origin: Origin | None
    # `Dispatcher.factory`.
    factory: str = ""
    root: str = ""
    launch_site: str | None = None
    enclosing_site: str | None = None
    # Whether the enclosing call was given estimators.
    in_container: bool = False
    region: RegionPath = ()
    wants_timeline: bool = False
    log_level: int | None = None
    source: tuple[str, ...] = ()
    # The rest of what `CallState` and `Context` say of the call that starts the work.
    is_container: bool = False
    library: Library | None = None
    step_info: StepInfo | None = None
    hides_all: bool = False
    launched_from_outside: bool = False
    # As `Policy.packed` gives it, or "" for none.
    policy: str = ""

    @classmethod
    def of(cls, launch: Context) -> WorkerConfig:
        """Return the configuration for work that is started in this context."""
        dispatcher, ledgers = context.scope_of(launch)
        if dispatcher is None:
            return cls(None)
        policy = context.policy_for(dispatcher)
        worker_config = cls(
            dispatcher.origin,
            dispatcher.factory,
            str(dispatcher.sites.root),
            launch.launch_site,
            region=launch.region,
            wants_timeline=any(ledger.spans is not None for ledger in ledgers),
            log_level=logs.level_for_workers(),
            source=dispatcher.sites.packages,
            policy=policy.packed if policy else "",
        )
        if launch.enclosing and launch.enclosing.open:
            outer = launch.enclosing
            return worker_config._replace(
                enclosing_site=outer.site,
                in_container=outer.holds_steps,
                is_container=outer.is_container,
                library=outer.library,
                step_info=steps.step_info_of(outer),
                hides_all=outer.hides_all,
                launched_from_outside=launch.launched_from_outside,
            )
        return worker_config

    @property
    def site(self) -> str:
        return self.launch_site or self.enclosing_site or "an unknown line"

    def prepare(self) -> None:
        """Wrap the methods of the worker process."""
        if self.origin:
            self._dispatcher(self.origin)

    def context(self, ledger: Ledger, worker_index: int) -> Context:
        """Return the context in which the worker process records to `ledger`."""
        if self.origin is None:
            return Context(context.OFF)
        dispatcher = self._dispatcher(self.origin)
        dispatcher.worker_index = dispatcher.worker_index or worker_index
        logs.choose_level(self.log_level)
        if self.wants_timeline and ledger.spans is None:
            ledger.spans = []
        return Context(
            Scope(dispatcher, (ledger,)),
            None,
            self._enclosing(),
            self.launch_site,
            tuple(self.region),
            self.launched_from_outside,
        )

    def _dispatcher(self, origin: Origin) -> Dispatcher:
        return _dispatcher_for(self.factory, origin, self.root, tuple(self.source), self.policy)

    def _enclosing(self) -> CallState | None:
        """Rebuild the enclosing call's state.

        JSON, which a child gets, has made lists of tuples.
        """
        if self.enclosing_site is None:
            return None
        outer = CallState(
            0,
            self.enclosing_site,
            self.is_container,
            self.in_container,
            Library(*self.library) if self.library else None,
            None,
        )
        outer.step_info = StepInfo(*self.step_info) if self.step_info else None
        outer.hides_all = self.hides_all
        return outer


def config_from_json(fields: list[Any]) -> WorkerConfig:
    """Rebuild a configuration of which JSON has made a list."""
    origin, *rest = fields
    return WorkerConfig(origin and Origin(*origin), *rest)


@cache
def _dispatcher_for(
    factory: str, origin: Origin, root: str, source: tuple[str, ...], policy: str
) -> Dispatcher:
    dispatcher: Dispatcher = load_entry_point(factory)(origin, Path(root), source)
    dispatcher.parents_policy = policy
    return dispatcher
