"""The two functions that are planted in other people's classes.

cloudpickle stores them along with any class defined in `__main__` or in a function. So they use no
name from this package, and reach it through `sys.modules`: they work where it is not installed.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from pytest_gpuaccel.backends.contract import WRAPPER_FILE


def wrap_method(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def wrapper(self, *args, **kwargs):  # type: ignore[no-untyped-def]
        __tracebackhide__ = True
        enter = getattr(sys.modules.get("pytest_gpuaccel.dispatch.router"), "enter", None)
        call = enter and enter(function, name, self, args, kwargs)
        if call is None:
            return function(self, *args, **kwargs)
        # The stock method is called from here, so that this is the only frame that we add.
        with call:
            result = call.intercept()
            if result is NotImplemented:
                result = function(self, *args, **kwargs)
            return call.finish(result)

    return functools.update_wrapper(_disguised(wrapper), function)


def subclass_hook(owner: type[Any]) -> Any:
    """An `__init_subclass__` for `owner` that does what it did, then wraps the new class."""
    own = vars(owner).get("__init_subclass__")

    def __init_subclass__(cls, **kwargs):  # type: ignore[no-untyped-def]
        (own.__get__(None, cls) if own else super(owner, cls).__init_subclass__)(**kwargs)
        wrap = getattr(sys.modules.get("pytest_gpuaccel.dispatch.wrapping"), "wrap_new_class", None)
        if wrap:
            wrap(cls)

    return classmethod(_disguised(__init_subclass__))


def is_planted(attribute: object) -> bool:
    code = getattr(getattr(attribute, "__func__", attribute), "__code__", None)
    return code is not None and code.co_filename == WRAPPER_FILE


def _disguised(function: Callable[..., Any]) -> Callable[..., Any]:
    function.__code__ = function.__code__.replace(co_filename=WRAPPER_FILE)
    return function
