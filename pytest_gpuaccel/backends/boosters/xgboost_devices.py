"""The device that each native booster was last asked to use.

With no GPU, XGBoost overwrites that setting with "cpu", so the booster itself cannot tell.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator
from typing import Any

# By id, since a subclass need not be hashable. Nothing is put on the booster, which may be pickled.
_asked: dict[int, str | None] = {}


def asked_of(booster: Any) -> str | None:
    """None for one that was unpickled, or made before `follow` was called."""
    return _asked.get(id(booster))


@functools.cache
def follow(booster_class: Any) -> None:
    """Listen to the ways in which a booster is made, and to `set_param`."""
    stock_init, stock_set_param = booster_class.__init__, booster_class.set_param
    stock_slice = booster_class.__getitem__

    @functools.wraps(stock_init)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        # A copy is made by giving the original as `model_file`, and keeps its device.
        originals = [each for each in (*args, *kwargs.values()) if isinstance(each, booster_class)]
        _note(self, asked_of(originals[0]) if originals else "cpu")
        stock_init(self, *args, **kwargs)

    @functools.wraps(stock_set_param)
    def set_param(self: Any, params: Any, value: Any = None) -> None:
        if isinstance(params, Iterator):  # it is read twice
            params = list(params)
        stock_set_param(self, params, value)
        given = {params: value} if isinstance(params, str) else dict(params)
        if given.get("device") is not None:
            _note(self, str(given["device"]))

    @functools.wraps(stock_slice)
    def __getitem__(self: Any, rounds: Any) -> Any:
        part = stock_slice(self, rounds)
        _note(part, asked_of(self))
        return part

    booster_class.__init__, booster_class.set_param = __init__, set_param
    booster_class.__getitem__ = __getitem__


def _note(booster: Any, device: str | None) -> None:
    if id(booster) not in _asked:
        weakref.finalize(booster, _asked.pop, id(booster), None)
    _asked[id(booster)] = device
