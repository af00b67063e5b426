"""Which of a library's classes an estimator is, and whether a subclass changes what it computes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from pytest_gpuaccel.results.records import Reason

# What a subclass may override without changing a result.
_HARMLESS = frozenset(
    {"get_params", "set_params", "set_output", "get_feature_names_out", "get_metadata_routing"}
)


class Descent(NamedTuple):
    """The nearest class that is the library's own, or `object`; and what stands in front of it."""

    stock: type
    additions: tuple[type, ...]

    def subclass_reason(self) -> Reason | None:
        for addition in self.additions:
            for name, value in vars(addition).items():
                if name.startswith("__") or name in _HARMLESS or name.endswith("_request"):
                    continue
                if (callable(value) or hasattr(value, "__get__")) and hasattr(self.stock, name):
                    return changed_by_subclass(
                        self.stock, f"it overrides {self.stock.__name__}.{name}"
                    )
        return None


def changed_by_subclass(stock: type, message: str) -> Reason:
    hint = f"use a plain {stock.__name__}, and move the extra work into a pipeline step"
    return Reason("subclass", message, hint)


@lru_cache(maxsize=1024)
def descent(cls: type[Any], library: str = "sklearn") -> Descent:
    for stock in cls.__mro__:
        module = str(stock.__module__)
        if (
            module.partition(".")[0] == library
            and ".tests." not in module
            and hasattr(stock, "fit")
        ):
            return Descent(stock, tuple(base for base in cls.__mro__ if base not in stock.__mro__))
    return Descent(object, ())
