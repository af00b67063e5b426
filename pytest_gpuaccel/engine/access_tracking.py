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
_READERS = frozenset((*sklearn_private.STATE_READERS, "apply", "predict", "predict_proba"))

# It gains the name of each attribute that is ever tracked.
_revealing = {"__dict__", "__getstate__", "__reduce__", "__reduce_ex__"}
# By the id of each object that nothing has touched since it got its token.
_tokens: dict[int, _Token] = {}
# scikit-learn's classes that have the hooks, which `_HOOKS` names.
_hooked: set[type] = set()
_HOOKS = "__getattribute__", "__setattr__"
_hooking = threading.RLock()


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
        with _hooking:
            if not all(map(_hook_class_of, {type(owner): owner for owner in owners}.values())):
                return None
            tracker = cls(owners, names)
        # Only now, so that another thread's read is noticed by the one or by the other.
        return tracker if ownership.are_exclusive(owners, names) else None

    def is_untouched(self, owners: Sequence[object]) -> bool:
        """Tell whether these are the same owners, and their attributes cannot have changed."""
        tokens = list(map(_tokens.get, map(id, owners)))
        return tokens == self._tokens and _ids_of(owners, self._names) == self._ids


def touch(owner: object) -> None:
    """End the tracking of an object whose attributes may change."""
    _tokens.pop(id(owner), None)


def stop() -> None:
    """End all tracking, and leave scikit-learn's classes as they were."""
    with _hooking:
        _tokens.clear()
        while _hooked:
            cls = _hooked.pop()
            for name in _HOOKS:
                delattr(cls, name)


def _ids_of(owners: Sequence[object], names: Sequence[str]) -> list[int]:
    """`object.__setattr__` passes by the hook."""
    return [id(each.get(name)) for name in names for each in ownership.vars_of_each(owners)]


def _hook_class_of(owner: object) -> bool:
    """Hook scikit-learn's class and never a subclass, which cloudpickle may store by value."""
    defining = {cls for cls in type(owner).__mro__[:-1] if not vars(cls).keys().isdisjoint(_HOOKS)}
    if not defining:
        _hook(sklearn_class_of(owner))
    return defining <= _hooked  # another class's own could hand the state out in any way


def _hook(cls: Any) -> None:
    plain_get: Any = object.__getattribute__

    # A subclass can have a mixin with methods of these names after scikit-learn's class.
    def get_attribute(self: object, name: str) -> Any:
        is_exact = type(self) is cls
        value = plain_get(self, name) if is_exact else super(cls, self).__getattribute__(name)
        if name in _revealing and id(self) in _tokens and not _only_reads(sys._getframe()):
            touch(self)
        return value

    def set_attribute(self: object, name: str, value: object) -> None:
        super(cls, self).__setattr__(name, value)
        if name in _revealing:
            touch(self)

    cls.__getattribute__, cls.__setattr__ = get_attribute, set_attribute
    _hooked.add(cls)


def _only_reads(hook: FrameType) -> bool:
    """Judge by the caller. A property that is written in C has no frame between two hooks."""
    frame = hook.f_back
    while frame is not None and frame.f_code is hook.f_code:
        frame = frame.f_back
    if frame is None:
        return False
    if str(frame.f_globals.get("__name__")).startswith(_OUR_PACKAGE):
        return True
    code = frame.f_code
    return code.co_name in _READERS and code.co_filename.startswith(sklearn_private.SOURCE_FOLDER)
