"""Tracks the device that each native booster was last asked to use.

With no GPU, XGBoost overwrites that setting with "cpu", so the booster itself cannot tell.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator
from typing import Any

# By id, since a subclass need not be hashable. Nothing is put on the booster, which may be pickled.
_requested: dict[int, str | None] = {}


def requested_device(booster: object) -> str | None:
    """Return the device, or None for a booster that was unpickled or made before `follow` ran."""
    return _requested.get(id(booster))


@functools.cache
def follow(booster_class: Any) -> None:
    """Patch the ways in which a booster is made, and `set_param`, to note the device."""
    original_init, original_set_param = booster_class.__init__, booster_class.set_param
    original_slice = booster_class.__getitem__

    @functools.wraps(original_init)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        # A copy is made by giving the original as `model_file`, and keeps its device.
        originals = [each for each in (*args, *kwargs.values()) if isinstance(each, booster_class)]
        _note(self, requested_device(originals[0]) if originals else "cpu")
        original_init(self, *args, **kwargs)

    @functools.wraps(original_set_param)
    def set_param(self: Any, params: Any, value: Any = None) -> None:
        if isinstance(params, Iterator):  # it is read twice
            params = list(params)
        original_set_param(self, params, value)
        given = {params: value} if isinstance(params, str) else dict(params)
        if given.get("device") is not None:
            _note(self, str(given["device"]))

    @functools.wraps(original_slice)
    def __getitem__(self: object, rounds: object) -> Any:
        part = original_slice(self, rounds)
        _note(part, requested_device(self))
        return part

    booster_class.__init__, booster_class.set_param = __init__, set_param
    booster_class.__getitem__ = __getitem__


def _note(booster: object, device: str | None) -> None:
    if id(booster) not in _requested:
        weakref.finalize(booster, _requested.pop, id(booster), None)
    _requested[id(booster)] = device
