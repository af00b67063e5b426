"""Finds an estimator's library class, and whether a subclass changes what it computes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from pytest_gpuaccel.results.records import Reason

# What a subclass may override without changing a result.
_HARMLESS = frozenset(
    {"get_params", "set_params", "set_output", "get_feature_names_out", "get_metadata_routing"}
)


class Lineage(NamedTuple):
    """The nearest class that is the library's own, or `object`; and the classes added to it."""

    base: type
    additions: tuple[type, ...]

    def subclass_reason(self) -> Reason | None:
        """Return a reason if an added class overrides something that can change a result."""
        for addition in self.additions:
            for name, value in vars(addition).items():
                if name.startswith("__") or name in _HARMLESS or name.endswith("_request"):
                    continue
                if (callable(value) or hasattr(value, "__get__")) and hasattr(self.base, name):
                    return changed_by_subclass(
                        self.base, f"it overrides {self.base.__name__}.{name}"
                    )
        return None


def changed_by_subclass(base: type, message: str) -> Reason:
    """Return the reason for a subclass of `base` that cannot run on the GPU."""
    hint = f"use a plain {base.__name__}, and move the extra work into a pipeline step"
    return Reason("subclass", message, hint)


@lru_cache(maxsize=1024)
def lineage_of(cls: type[Any], library: str = "sklearn") -> Lineage:
    """Return the lineage from the nearest class that is the library's and has `fit`."""
    for base in cls.__mro__:
        module = str(base.__module__)
        if module.partition(".")[0] == library and ".tests." not in module and hasattr(base, "fit"):
            return Lineage(base, tuple(each for each in cls.__mro__ if each not in base.__mro__))
    return Lineage(object, ())


def sklearn_class_of(estimator: object) -> type:
    """Return the nearest class of the estimator's that is scikit-learn's own."""
    cls: type = estimator.__class__
    return lineage_of(cls).base
