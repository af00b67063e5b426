"""Replaces a function for good, with one that is handed the original."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any


def patch(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Have `owner.name` call `replacement`, with the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        return replacement(original, *args, **kwargs)

    if isinstance(owner, ModuleType):
        patched.__module__ = owner.__name__  # where pickle is to find it: `os`, and not `posix`
    setattr(owner, name, patched)
    if original in os.supports_fd:
        os.supports_fd.add(patched)


def patch_coroutine(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Do as `patch` does for an `async def`, which its callers may check that it still is."""
    original = getattr(owner, name)

    @functools.wraps(original)
    async def patched(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return await replacement(original, *args, **kwargs)

    setattr(owner, name, patched)
