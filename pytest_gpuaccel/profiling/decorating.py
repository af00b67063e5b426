"""Runs a function inside a `with` block, whatever kind of function it is."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from pytest_gpuaccel.errors import SettingError

Function = TypeVar("Function", bound=Callable[..., Any])
Block = Callable[[], AbstractContextManager[object]]


def decorated(function: Function, block: Block) -> Function:
    """Return a function, coroutine function or generator function that runs inside `block()`."""
    if isinstance(function, type | staticmethod | classmethod) or not callable(function):
        raise SettingError(f"expected a function to decorate, got {function!r}")
    if inspect.isasyncgenfunction(function):
        raise SettingError("an async generator cannot be decorated: use `with` inside it")

    def plain(*args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        with block():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with block():
            return await function(*args, **kwargs)

    def generator(*args: object, **kwargs: object) -> Generator[Any, Any, Any]:
        return (yield from _step_by_step(function(*args, **kwargs), block))

    wrapper: Callable[..., Any] = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    return cast(Function, functools.wraps(function)(wrapper))


def _step_by_step(steps: Generator[Any, Any, Any], block: Block) -> Generator[Any, Any, Any]:
    """Leave the block at each `yield`, or it would take in the consumer's work."""
    advance: Callable[[Any], Any] = steps.send
    given = None
    while True:
        with block():
            try:
                item = advance(given)
            except StopIteration as end:
                return end.value
        try:
            advance, given = steps.send, (yield item)
        except BaseException as error:
            advance, given = steps.throw, error
