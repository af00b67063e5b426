"""Wrapping the functions that extensions count, such as `xgboost.train`, with no import of ours."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from pytest_gpuaccel.backends.contract import WRAPPER_FILE
from pytest_gpuaccel.child_start import ImportWatcher
from pytest_gpuaccel.dispatch.wrapper_importlib_bootstrap import is_planted, wrap_function

# New code for a function must close over as many variables as the old. It never reaches them.
_RELAY = """
def enclose({cells}):
    def relay(*args, _gpuaccel_wrapper, **kwargs):
        __tracebackhide__ = True
        return _gpuaccel_wrapper(*args, **kwargs)
        [{cells}]
    return relay
"""
_awaited: set[str] = set()


def wrap_once_imported(path: str, extension: str) -> None:
    module, _, name = path.rpartition(".")
    once_imported(module, functools.partial(_wrap, module, name, extension), key=path)


def once_imported(name: str, action: Callable[[], None], key: str) -> None:
    """Now if the module is loaded, and otherwise as soon as it is."""
    module = sys.modules.get(name)
    if module is not None and not _is_loading(module):
        action()
    elif key not in _awaited:
        _awaited.add(key)
        if module is None:
            sys.meta_path.insert(0, ImportWatcher(name, action))
        else:  # in a child Python, its own import of scikit-learn has brought us here
            _at_first_use(module, action)


def _is_loading(module: ModuleType) -> bool:
    return (
        getattr(object.__getattribute__(module, "__dict__").get("__spec__"), "_initializing", False)
        is True
    )


def _at_first_use(module: ModuleType, action: Callable[[], None]) -> None:
    usual: Any = type(module)

    class Awaited(usual):
        def __getattribute__(self, name: str) -> Any:
            if not _is_loading(module):
                object.__setattr__(module, "__class__", usual)
                action()
            return usual.__getattribute__(module, name)

    object.__setattr__(module, "__class__", Awaited)


def _wrap(module: str, name: str, extension: str) -> None:
    """In place, so that it counts whoever holds it, and however early they took it."""
    function = getattr(sys.modules[module], name, None)
    if function is None:
        warnings.warn(
            f"the extension {extension!r} counts {module}.{name}, which is not there", stacklevel=1
        )
    if type(function) is not FunctionType or is_planted(function):
        return
    cells = function.__closure__ or ()
    stock = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, cells
    )
    stock.__kwdefaults__ = function.__kwdefaults__
    vars(stock).update(vars(function))
    source, names = _RELAY.format(cells=", ".join(f"_{i}" for i in range(len(cells)))), {}  # type: ignore[var-annotated]
    exec(compile(source, f"<frozen relay>/{WRAPPER_FILE}", "exec"), names)
    function.__code__ = names["enclose"](*cells).__code__
    function.__kwdefaults__ = {"_gpuaccel_wrapper": wrap_function(stock, module, name)}
    function.__defaults__, vars(function)["__wrapped__"] = None, stock
