"""A call on an estimator or a function, as dispatch hands it to a backend."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_gpuaccel.results.records import Reason

# The name of the file that holds the code of every method wrapper.
WRAPPER_FILE = "wrapper_importlib_bootstrap.py"


class MethodCall(NamedTuple):
    """One call, with its arguments and the function that it was made on."""

    # None for a function.
    estimator: Any
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The function that would have run without dispatch.
    stock: Callable[..., Any]
    # A function's module.
    module: str = ""
    # Whether one of scikit-learn's containers made the estimator, for want of one from the user.
    is_built_inside: bool = False
    # Whether `explain` asks, and nothing will run.
    is_forecast: bool = False
    # Whether the result goes straight to a call that can take it on the device.
    keeps_output: bool = False
    # Inside a search, its `KnownVectors`.
    known_vectors: Any = None

    @property
    def owner(self) -> str:
        """The estimator's class name, or the function's module."""
        return self.module or type(self.estimator).__name__

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.method}"

    @property
    def data(self) -> Any:
        """The first argument: `X`, or a label encoder's `y`."""
        if self.args:
            return self.args[0]
        return self.kwargs.get("X", self.kwargs.get("y"))

    def argument(self, position: int, name: str, default: object = None) -> Any:
        """Return a method's argument, however it was given. `X` is at position 0."""
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def arguments(self) -> dict[str, Any]:
        """Return a function's arguments by name, with the defaults of those that are not given."""
        bound = _signature(self.stock).bind(*self.args, **self.kwargs)
        bound.apply_defaults()
        return bound.arguments

    def with_each_argument(self, convert: Callable[[Any], Any]) -> MethodCall:
        """Return the call with each of its arguments converted."""
        kwargs = {name: convert(value) for name, value in self.kwargs.items()}
        return self._replace(args=tuple(map(convert, self.args)), kwargs=kwargs)

    def run_stock(self, /, *args: object, **kwargs: object) -> Any:
        """Call the original method or function with these arguments."""
        receiver = () if self.estimator is None else (self.estimator,)
        return self.stock(*receiver, *args, **kwargs)


_signature = lru_cache(maxsize=256)(inspect.signature)


class Fallback(Exception):
    """A GPU attempt gave up, leaving the estimator and the input as they were."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason
