"""Wrapping the functions that extensions count, such as `xgboost.train`, with no import of ours."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType

from pytest_gpuaccel.child_start import ImportWatcher
from pytest_gpuaccel.dispatch.bound_methods import replace_everywhere
from pytest_gpuaccel.dispatch.wrapper_importlib_bootstrap import is_planted, wrap_function

_awaited: set[object] = set()


def wrap_once_imported(path: str) -> None:
    module, _, name = path.rpartition(".")
    once_imported(module, partial(_wrap, module, name), key=path)


def once_imported(module: str, action: Callable[[], None], key: object) -> None:
    """Now if it is loaded, and otherwise as soon as it is."""
    if module in sys.modules:
        action()
    elif key not in _awaited:
        _awaited.add(key)
        sys.meta_path.insert(0, ImportWatcher(module, action))


def _wrap(module: str, name: str) -> None:
    function = getattr(sys.modules[module], name, None)
    if type(function) is FunctionType and not is_planted(function):
        replace_everywhere(function, wrap_function(function, module, name))
