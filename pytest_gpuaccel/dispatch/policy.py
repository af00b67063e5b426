"""What a running program does about a fallback that it has not accepted."""

from __future__ import annotations

import base64
import json
import os
import pkgutil
import sys
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TypeAlias

from pytest_gpuaccel.dispatch.acceptance import Acceptance
from pytest_gpuaccel.dispatch.sites import SiteFinder
from pytest_gpuaccel.dispatch.sources import module_at
from pytest_gpuaccel.errors import FallbackError, FallbackWarning
from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.results import figures
from pytest_gpuaccel.results.baseline import Entry
from pytest_gpuaccel.results.figures import FallbackFigures
from pytest_gpuaccel.results.records import (
    AFTER_FATAL_ERROR,
    INTERNAL_ERROR,
    Ledger,
    Record,
    split_site,
)

Callback: TypeAlias = Callable[[FallbackFigures], object]
# "warn", "raise" or "ignore". None warns only of what no gate could have foreseen.
Action: TypeAlias = str | Callback | None

_UNFORESEEABLE = ("device-error", INTERNAL_ERROR, "out-of-memory", "forked-process")
# Past so many different fallbacks, only a new code warns, so that memory stays flat.
_MAX_WARNED = 10_000


class Policy:
    """An action, and the fallbacks that it does not apply to."""

    def __init__(self, action: Action, acceptance: Acceptance) -> None:
        self.action, self.acceptance = action, acceptance
        self.process = os.getpid()
        if action is not None:
            acceptance.claim_installed_files()
        self._warned: set[tuple[object, ...]] = set()

    def applies_to(self, record: Record, sites: SiteFinder) -> bool:
        """Return whether there is anything to do about this fallback."""
        assert record.reason
        if self.action == "ignore":
            return False
        if self.action is None and record.reason.code not in _UNFORESEEABLE:
            return False
        if self.action in (None, "warn") and self._cause_of(record) in self._warned:
            return False
        return not self.acceptance.accepts(record, sites)

    def act(self, record: Record, sites: SiteFinder) -> None:
        """Call back, warn or raise."""
        __tracebackhide__ = True
        (fallback,) = figures.fallbacks(Ledger([record]))
        if callable(self.action):
            self.action(fallback)
            return
        where = f"{fallback.estimator}.{fallback.method} at {fallback.site}"
        why = f"{fallback.message} [{fallback.code}]; {fallback.hint}"
        raises = self.action == "raise"
        verdict = "cannot run on the GPU" if raises else "runs on the CPU"
        text = wording.printable(f"{where} {verdict}: {why}")
        report = FallbackError(text) if raises else FallbackWarning(text)
        report.fallback = fallback
        if not isinstance(report, FallbackWarning):
            raise report
        file, line = split_site(record.site)
        file = sites.filename_of(file)
        warnings.warn_explicit(report, FallbackWarning, file, line, module_at(file) or None)
        # Only now, so that a filter that makes it an error does so every time.
        self._warned.add(self._cause_of(record))

    @cached_property
    def packed(self) -> str:
        """Itself as short text for a worker, whose environment may have to carry it."""
        allow, entries, version = self.acceptance
        is_callback = callable(self.action)
        action = _importable_name(self.action) if is_callback else self.action
        text = json.dumps([is_callback, action, allow, sorted(entries), version])
        return base64.b64encode(zlib.compress(text.encode())).decode()

    def _cause_of(self, record: Record) -> tuple[object, ...]:
        """A fork has not warned of what its parent has."""
        assert record.reason
        code, detail = record.reason.code, record.reason.detail
        if self.action is None or len(self._warned) >= _MAX_WARNED:
            return os.getpid(), code, detail == AFTER_FATAL_ERROR
        return os.getpid(), code, detail, record.name, record.site


@lru_cache(maxsize=16)
def unpack(packed: str, own: Policy | None) -> Policy:
    """Return a parent's policy in a worker, which has `own` from a fork or its own `install()`.

    An action that the worker has named itself wins. A callback that has no name to be imported by,
    and that the worker lacks, becomes "warn".
    """
    if own and own.action is not None and own.process == os.getpid():
        return own
    is_callback, action, allow, entries, version = json.loads(
        zlib.decompress(base64.b64decode(packed))
    )
    if is_callback:
        name, action = action, own.action if own and callable(own.action) else "warn"
        with suppress(ImportError, AttributeError, ValueError):
            action = pkgutil.resolve_name(name)
    return Policy(
        action, Acceptance(tuple(allow), frozenset(Entry(*each) for each in entries), version)
    )


def _importable_name(callback: object) -> str:
    """Return "" unless its name gives the same object in a worker, whose `__main__` differs."""
    module, name = (getattr(callback, each, "") for each in ("__module__", "__qualname__"))
    is_found = module != "__main__" and getattr(sys.modules.get(module), name, None) is callback
    return f"{module}:{name}" if is_found else ""
