"""The wrappers that replace the methods and functions of other packages.

cloudpickle stores them by value along with any class defined in `__main__` or in a function. So
they use nothing of this package but strings, and reach it through `sys.modules`: they work where it
is not installed.

The file's name matters. `warnings` skips frames whose file name holds both "importlib" and
"_bootstrap", so a `stacklevel` still reaches the line that it would without a wrapper.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

from pytest_gpuaccel.method_call import WRAPPER_FILE

_HOOKS = "pytest_gpuaccel.dispatch.wrapper_hooks"


def wrap_method(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Return a wrapper that sends each call of the method through dispatch."""

    def wrapper(self, /, *args, **kwargs):  # type: ignore[no-untyped-def]
        __tracebackhide__ = True
        enter = getattr(sys.modules.get(_HOOKS), "enter_method", None)
        call = enter and enter(function, name, self, args, kwargs)
        if call is None:
            return function(self, *args, **kwargs)
        # The original method is called from here, so that this is the only frame that we add.
        with call:
            result = call.intercept()
            if result is NotImplemented:
                result = function(self, *args, **kwargs)
            return call.finish(result)

    # The same, with the parameters that `inspect.getfullargspec` finds on a decorated `transform`.
    def wrapper_of_transform(self, X, *args, **kwargs):  # type: ignore[no-untyped-def]
        __tracebackhide__ = True
        enter = getattr(sys.modules.get(_HOOKS), "enter_method", None)
        call = enter and enter(function, name, self, (X, *args), kwargs)
        if call is None:
            return function(self, X, *args, **kwargs)
        with call:
            result = call.intercept()
            if result is NotImplemented:
                result = function(self, X, *args, **kwargs)
            return call.finish(result)

    takes_X = hasattr(function, "__wrapped__") and _required(function) == ("self", "X")
    chosen: Any = wrapper_of_transform if takes_X else wrapper
    return keep_signature(functools.update_wrapper(chosen, function), function)


def _required(function: object) -> tuple[str, ...]:
    """Return the names of its own positional parameters, if none has a default."""
    code = getattr(function, "__code__", None)
    if code is None or getattr(function, "__defaults__", None):
        return ()
    return code.co_varnames[: code.co_argcount]


def wrap_function(function: Callable[..., Any], module: str, name: str) -> Callable[..., Any]:
    """Return a wrapper that sends each call of the function through dispatch."""

    def wrapper(*args, **kwargs):  # type: ignore[no-untyped-def]
        __tracebackhide__ = True
        enter = getattr(sys.modules.get(_HOOKS), "enter_function", None)
        call = enter and enter(function, module, name, args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        with call:
            result = call.intercept()
            if result is NotImplemented:
                result = function(*args, **kwargs)
            return call.finish(result)

    return keep_signature(functools.update_wrapper(wrapper, function), function)


def keep_signature(wrapper: Any, function: Any) -> Any:
    """Have `inspect.getfullargspec`, which ignores `__wrapped__`, see the function's signature."""
    if not hasattr(function, "__wrapped__"):
        with suppress(Exception):  # a compiled method, or an annotation that cannot be evaluated
            wrapper.__signature__ = inspect.signature(function)
        return wrapper
    # As under scikit-learn's decorator of `fit`, which takes `(estimator, *args, **kwargs)`.
    names, own = _required(function), wrapper.__code__
    if len(names) == own.co_argcount == 1 and names[0] not in own.co_varnames + own.co_freevars:
        wrapper.__code__ = own.replace(co_varnames=(*names, *own.co_varnames[1:]))
    return wrapper


def wrap_descriptor(descriptor: Any, name: str) -> Any:
    """Wrap a method that is no plain function: static, decorated by a class, compiled and so on."""

    def call_it(self, /, *args, **kwargs):  # type: ignore[no-untyped-def]
        return descriptor.__get__(self, type(self))(*args, **kwargs)

    wrapper = wrap_method(call_it, name)

    class Bound(functools.partial):  # type: ignore[type-arg]
        def __getattr__(self, attribute):  # type: ignore[no-untyped-def]
            return getattr(descriptor.__get__(self.args[0], type(self.args[0])), attribute)

    class Wrapped:
        method_wrapper = wrapper
        __isabstractmethod__ = getattr(descriptor, "__isabstractmethod__", False)

        def __get__(self, instance, owner=None):  # type: ignore[no-untyped-def]
            found = descriptor.__get__(instance, owner)
            if instance is None or not callable(found):
                return found
            return functools.update_wrapper(Bound(wrapper, instance), found, updated=())

    return Wrapped()


def subclass_hook(owner: type[Any]) -> Any:
    """Return an `__init_subclass__` for `owner` that does what it did, then wraps the new class."""
    own = vars(owner).get("__init_subclass__")

    def __init_subclass__(cls, /, **kwargs):  # type: ignore[no-untyped-def]
        (own.__get__(None, cls) if own else super(owner, cls).__init_subclass__)(**kwargs)
        wrap = getattr(sys.modules.get(_HOOKS), "wrap_new_class", None)
        if wrap:
            wrap(cls)

    return classmethod(__init_subclass__)


def is_wrapper(attribute: object) -> bool:
    """Return whether the attribute was made by this module."""
    function = getattr(type(attribute), "method_wrapper", None) or attribute
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    return type(code) is CodeType and code.co_filename.endswith(WRAPPER_FILE)
