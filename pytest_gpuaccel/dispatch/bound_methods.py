"""Updates bound methods taken before wrapping, as by `predict = model.predict` in a module."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any


def rebind(wrappers: Mapping[Callable[..., Any], Callable[..., Any]]) -> None:
    """Point every variable, attribute, item and partial that holds one at its wrapper."""
    stale = tuple(
        method
        for method in gc.get_objects()
        if type(method) is MethodType
        and type(method.__func__) is FunctionType
        and method.__func__ in wrappers
    )
    if not stale:
        return
    fresh = {id(method): MethodType(wrappers[method.__func__], method.__self__) for method in stale}
    for holder in gc.get_referrers(*stale):
        _swap(holder, fresh)


def _swap(holder: object, fresh: dict[int, MethodType]) -> None:
    if type(holder) is CellType:
        holder.cell_contents = fresh[id(holder.cell_contents)]
    elif type(holder) is partial:
        function = fresh.get(id(holder.func), holder.func)
        holder.__setstate__((function, holder.args, holder.keywords, vars(holder)))  # type: ignore[attr-defined]
    elif type(holder) is list:
        holder[:] = [fresh.get(id(item), item) for item in holder]
    else:
        items = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        if isinstance(items, dict):
            items.update({key: fresh[id(item)] for key, item in items.items() if id(item) in fresh})
