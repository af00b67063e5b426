"""Tells whether an object's attributes are the only way to reach their memory.

It counts as Python's garbage collector does: if every reference to some objects comes from among
them, nothing outside holds one. A NumPy view counts, since it refers to the array that it is of.
"""

from __future__ import annotations

import gc
import sys
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

_Owner = TypeVar("_Owner")

_IMMUTABLE = (type, str, int, float, np.number, np.bool_, type(None))
# The last is what a memoryview shares with those that are made from it.
_CONTAINERS = (dict, list, tuple, memoryview, type(gc.get_referents(memoryview(b""))[0]))


@singledispatch
def referents(value: Any) -> Sequence[object] | None:
    """Return what it refers to, once for each reference, or None if others can write its memory.

    That goes for any class that is not known, such as a mapped file. A family registers its own.
    """
    if type(value) is np.ndarray:
        if value.base is None:
            return () if value.flags.owndata and not value.dtype.hasobject else None
        return (value.base,)
    if type(value) in (bytes, bytearray):
        return ()
    if type(value) in _CONTAINERS or sparse.issparse(value):
        return gc.get_referents(value)
    return None


def own_vars(owner: object) -> dict[str, Any]:
    """As `vars`, without the cost of a class's own `__getattribute__`."""
    return object.__getattribute__(owner, "__dict__")


def shallow_copy(owner: _Owner, **changes: object) -> _Owner:
    """As `copy.copy`, with some other attributes, and without the cost of `__getstate__`."""
    duplicate = object.__new__(type(owner))
    own_vars(duplicate).update(own_vars(owner), **changes)
    return duplicate


def vars_of_each(owners: Iterable[object]) -> Iterator[dict[str, Any]]:
    """As `map(own_vars, owners)`."""
    return map(object.__getattribute__, owners, repeat("__dict__"))


def are_exclusive(owners: Sequence[object], names: Sequence[str]) -> bool:
    """Tell whether nothing else refers to these attributes, their parts or the owners' `vars`.

    The caller must hold no such reference itself.
    """
    reached = _reachable(owners, names)
    if reached is None:
        return False
    objects, inside = reached
    objects.append([])  # to learn what the counting itself adds
    outside = [sys.getrefcount(each) - inside[id(each)] for each in objects]
    return set(outside) == {outside[-1]} and not any(map(weakref.getweakrefcount, objects))


def _reachable(
    owners: Sequence[object], names: Sequence[str]
) -> tuple[list[object], Counter[int]] | None:
    dicts = [*{id(each): each for each in vars_of_each(owners)}.values()]
    if not all(name in each for each in dicts for name in names):
        return None
    objects: list[object] = [*dicts]
    inside = Counter(map(id, dicts))
    pending = [each[name] for each in dicts for name in names]
    while pending:
        value = pending.pop()
        if _is_immutable(value):
            continue
        inside[id(value)] += 1
        if inside[id(value)] == 1:
            if (found := referents(value)) is None:
                return None
            objects.append(value)
            pending += found
    return objects, inside


def _is_immutable(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return isinstance(value, _IMMUTABLE)
