"""What a thread or another process must know to count calls as their starter would."""

from __future__ import annotations

import itertools
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_gpuaccel.dispatch import callers, context, logs, steps, switch
from pytest_gpuaccel.dispatch.context import Context, Enclosing, Library, Outline, Scope
from pytest_gpuaccel.dispatch.engine import Engine
from pytest_gpuaccel.results.records import Ledger, RegionPath
from pytest_gpuaccel.results.run import Origin

_turns = itertools.count(1)


def launch_context() -> Context:
    """The context for work that is being started now, with the user's line that starts it."""
    here = context.current()
    engine = context.scope_of(here).engine
    if engine is None:
        return here
    nested = bool(here.enclosing and here.enclosing.open) or here.launch_site is not None
    site = engine.sites.find(sys._getframe(1), nested=nested)
    library = here.enclosing.library if here.enclosing else None
    from_outside = library is not None and not callers.is_inside(library, sys._getframe(1), here)
    return here._replace(launch_site=site or here.launch_site, launched_from_outside=from_outside)


def next_turn() -> int:
    """Processes take the machine's GPUs in the order in which they are first sent work."""
    return next(_turns)


class Briefing(NamedTuple):
    # None switches dispatch off.
    origin: Origin | None
    root: str = ""
    launch_site: str | None = None
    enclosing_site: str | None = None
    # Whether the enclosing call was given estimators.
    in_container: bool = False
    region: RegionPath = ()
    wants_timeline: bool = False
    log_level: int | None = None
    source: tuple[str, ...] = ()
    # The rest of what `Enclosing` and `Context` say of the call that starts the work.
    is_container: bool = False
    library: Library | None = None
    outline: Outline | None = None
    hides_all: bool = False
    launched_from_outside: bool = False

    @classmethod
    def of(cls, launch: Context) -> Briefing:
        engine, ledgers = context.scope_of(launch)
        if engine is None:
            return cls(None)
        briefing = cls(
            engine.origin,
            str(engine.sites.root),
            launch.launch_site,
            region=launch.region,
            wants_timeline=any(ledger.spans is not None for ledger in ledgers),
            log_level=logs.level_for_workers(),
            source=engine.sites.packages,
        )
        if launch.enclosing and launch.enclosing.open:
            outer = launch.enclosing
            return briefing._replace(
                enclosing_site=outer.site,
                in_container=outer.holds_steps,
                is_container=outer.is_container,
                library=outer.library,
                outline=steps.outline_of(outer),
                hides_all=outer.hides_all,
                launched_from_outside=launch.launched_from_outside,
            )
        return briefing

    @property
    def site(self) -> str:
        return self.launch_site or self.enclosing_site or "an unknown line"

    def prepare(self) -> None:
        """In the other process: wrap its methods."""
        if self.origin:
            _engine_for(self.origin, self.root, tuple(self.source))

    def context(self, ledger: Ledger, turn: int) -> Context:
        """In the other process."""
        if self.origin is None:
            return Context(context.OFF)
        engine = _engine_for(self.origin, self.root, tuple(self.source))
        engine.turn = engine.turn or turn
        logs.choose_level(self.log_level)
        if self.wants_timeline and ledger.spans is None:
            ledger.spans = []
        return Context(
            Scope(engine, (ledger,)),
            None,
            self._enclosing(),
            self.launch_site,
            tuple(self.region),
            self.launched_from_outside,
        )

    def _enclosing(self) -> Enclosing | None:
        """JSON, which briefs a child process, makes lists of the tuples."""
        if self.enclosing_site is None:
            return None
        outer = Enclosing(
            0,
            self.enclosing_site,
            self.is_container,
            self.in_container,
            Library(*self.library) if self.library else None,
            None,
        )
        outer.outline = Outline(*self.outline) if self.outline else None
        outer.hides_all = self.hides_all
        return outer


def briefing_from_json(fields: list[Any]) -> Briefing:
    """JSON has made a list of every tuple."""
    origin, *rest = fields
    return Briefing(origin and Origin(*origin), *rest)


@cache
def _engine_for(origin: Origin, root: str, source: tuple[str, ...]) -> Engine:
    return switch.prepare(origin, Path(root), source)
