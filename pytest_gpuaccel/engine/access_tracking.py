"""Knows that large fitted state is unchanged, without reading it.

An edit needs a reference. If there was none outside the model when tracking began, one can come
only from reading the attribute, or `vars`, or the state for a copy. So the model's class is given a
`__getattribute__` and a `__setattr__` that end the tracking.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.engine import ownership

_OUR_PACKAGE = f"{__name__.partition('.')[0]}."
# Those of scikit-learn's functions that neither write fitted state nor hand it out.
_READERS = frozenset((*sklearn_private.FITTED_CHECKS, "apply", "predict", "predict_proba"))

# It gains the name of each attribute that is ever tracked.
_revealing = {"__dict__", "__getstate__", "__reduce__", "__reduce_ex__"}
# By the id of each object that nothing has touched since it got its token.
_tokens: dict[int, _Token] = {}
_hooking = threading.Lock()


class _Token:
    """Stands for one object during one time in which it is untouched."""

    def __init__(self, owner: object) -> None:
        key, tokens = id(owner), _tokens
        self._owner = weakref.ref(owner, lambda _: tokens.pop(key, None))


class Tracker:
    """Follows some attributes of a model, or of each of an ensemble's members."""

    def __init__(self, owners: Sequence[object], names: Sequence[str]) -> None:
        _revealing.update(names)
        self._names = names
        self._tokens = [_tokens.setdefault(id(owner), _Token(owner)) for owner in owners]
        self._ids = _ids_of(owners, names)

    @classmethod
    def begin(cls, owners: Sequence[object], names: Sequence[str]) -> Tracker | None:
        """Return a tracker, or None if an edit could go unnoticed."""
        if not all(map(_hook_class_of, {type(owner): owner for owner in owners}.values())):
            return None
        # In this order, so that another thread's read is noticed by the one or by the other.
        tracker = cls(owners, names)
        return tracker if ownership.are_exclusive(owners, names) else None

    def is_untouched(self, owners: Sequence[object]) -> bool:
        """Tell whether these are the same owners, and their attributes cannot have changed."""
        tokens = list(map(_tokens.get, map(id, owners)))
        return tokens == self._tokens and _ids_of(owners, self._names) == self._ids


def touch(owner: object) -> None:
    """End the tracking of an object whose attributes may change."""
    _tokens.pop(id(owner), None)


def _ids_of(owners: Sequence[object], names: Sequence[str]) -> list[int]:
    """`object.__setattr__` passes by the hook."""
    return [id(each.get(name)) for each in ownership.vars_of_each(owners) for name in names]


def _hook_class_of(owner: object) -> bool:
    """Hook scikit-learn's class and never a subclass, which cloudpickle may store by value."""
    sklearn_class: Any = sklearn_class_of(owner)
    cls: Any = type(owner)
    with _hooking:
        if _hooks_of(sklearn_class) == (object.__getattribute__, object.__setattr__):
            sklearn_class.__getattribute__, sklearn_class.__setattr__ = _get, _set
    return _hooks_of(cls) == (_get, _set)


def _hooks_of(cls: Any) -> tuple[object, object]:
    return cls.__getattribute__, cls.__setattr__


def _get(self: object, name: str, plain: Any = object.__getattribute__) -> Any:
    value = plain(self, name)
    if name in _revealing and id(self) in _tokens and not _only_reads(sys._getframe().f_back):
        touch(self)
    return value


def _set(self: object, name: str, value: object) -> None:
    object.__setattr__(self, name, value)
    if name in _revealing:
        touch(self)


def _only_reads(frame: FrameType | None) -> bool:
    if frame is None:
        return False
    if str(frame.f_globals.get("__name__")).startswith(_OUR_PACKAGE):
        return True
    code = frame.f_code
    return code.co_name in _READERS and code.co_filename.startswith(sklearn_private.SOURCE_FOLDER)
