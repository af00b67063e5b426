"""What a thread or another process must know to count calls as their starter would."""

from __future__ import annotations

import itertools
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_gpuaccel.dispatch import context, logs, switch
from pytest_gpuaccel.dispatch.context import Context, Enclosing, Scope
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
    return here._replace(launch_site=site or here.launch_site)


def next_turn() -> int:
    """Processes take the machine's GPUs in the order in which they are first sent work."""
    return next(_turns)


class Briefing(NamedTuple):
    # None switches dispatch off.
    origin: Origin | None
    root: str = ""
    launch_site: str | None = None
    enclosing_site: str | None = None
    in_container: bool = False
    region: RegionPath = ()
    wants_timeline: bool = False
    log_level: int | None = None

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
        )
        if launch.enclosing and launch.enclosing.open:
            outer = launch.enclosing
            return briefing._replace(enclosing_site=outer.site, in_container=outer.is_container)
        return briefing

    @property
    def site(self) -> str:
        return self.launch_site or self.enclosing_site or "an unknown line"

    def prepare(self) -> None:
        """In the other process: wrap its methods."""
        if self.origin:
            _engine_for(self.origin, self.root)

    def context(self, ledger: Ledger, turn: int) -> Context:
        """In the other process."""
        if self.origin is None:
            return Context(context.OFF)
        engine = _engine_for(self.origin, self.root)
        engine.turn = engine.turn or turn
        logs.choose_level(self.log_level)
        if self.wants_timeline and ledger.spans is None:
            ledger.spans = []
        outer = (
            Enclosing(0, self.in_container, self.enclosing_site) if self.enclosing_site else None
        )
        return Context(Scope(engine, (ledger,)), None, outer, self.launch_site, tuple(self.region))


def briefing_from_json(fields: list[Any]) -> Briefing:
    """JSON has made a list of every tuple."""
    origin, *rest = fields
    return Briefing(origin and Origin(*origin), *rest)


@cache
def _engine_for(origin: Origin, root: str) -> Engine:
    return switch.prepare(origin, Path(root))
