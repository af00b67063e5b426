"""The parameters and values that an estimator's GPU code was written for.

Anything else that a user sets falls back, so that what a release of scikit-learn adds is never
ignored.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.engine.ownership import own_vars


class Kind(NamedTuple):
    """A kind of value, for those that are too many to list."""

    name: str
    includes: Callable[[object], bool]


def _is_array(value: object) -> bool:
    is_sized = hasattr(value, "__len__") or hasattr(value, "__array__")
    return is_sized and not (isinstance(value, Mapping) or np.isscalar(value))


_NUMBERS = (int, float, np.bool_, Real)  # the abstract class last, since it is slow
_PLAIN_NUMBERS = frozenset({int, float, bool})
NUMBER = Kind("a number or a boolean", lambda value: isinstance(value, _NUMBERS))
ARRAY = Kind("an array or a list", _is_array)
DICT = Kind("a dict", lambda value: isinstance(value, dict))
CALLABLE = Kind("a callable", callable)
RANDOM_STATE = Kind("a RandomState", lambda value: isinstance(value, np.random.RandomState))
# For a parameter that only scikit-learn's own code reads, or that a rule judges.
ANYTHING = Kind("anything", lambda _: True)

Value = Kind | str | None

NUMBER_OR_NONE = (NUMBER, None)
ARRAY_OR_NONE = (ARRAY, None)
SEED = (NUMBER, RANDOM_STATE, None)
CLASS_WEIGHT = (DICT, "balanced", None)


class Parameters:
    """`numbers` take a number or a boolean, and each of `others` takes the values that it lists.

    A parameter may be one that only some of the supported releases have.
    """

    def __init__(self, *numbers: str, **others: tuple[Value, ...]) -> None:
        self.values: dict[str, tuple[Value, ...]] = dict.fromkeys(numbers, (NUMBER,)) | others

    def plus(self, *numbers: str, **others: tuple[Value, ...]) -> Parameters:
        """Return these parameters with some more, or with other values for some."""
        return Parameters(**self.values | Parameters(*numbers, **others).values)

    def takes(self, name: str, value: object) -> bool:
        """Tell whether this value of a parameter is declared."""
        options = self.values.get(name, ())
        if (value is None or isinstance(value, str)) and value in options:
            return True
        if type(value) in _PLAIN_NUMBERS and options and options[0] is NUMBER:  # the usual case
            return True
        return any(isinstance(each, Kind) and each.includes(value) for each in options)

    def first_unknown(self, model: object, declarer: Callable[..., object]) -> str | None:
        """Return a parameter with an undeclared value, or an undeclared one that the user set.

        `declarer` is scikit-learn's class or function, whose signature gives the defaults.
        """
        own = own_vars(model)
        for name, default, is_default_known in _defaults(self, declarer):
            value = own[name] if name in own else getattr(model, name, default)
            if is_default_known and value is default:
                continue
            if name in self.values:
                if not self.takes(name, value):
                    return name
            elif not _is_same(value, default):
                return name
        return None


def has_parameter(model: object, name: str) -> bool:
    """Tell whether the installed release has it. A subclass's own attribute does not count."""
    cls: type = model.__class__
    return name in _names(cls)


def parameter(model: object, name: str, absent: object) -> Any:
    """Return a parameter that only some releases or estimators have, or else `absent`."""
    return getattr(model, name) if has_parameter(model, name) else absent


@lru_cache(maxsize=1024)
def _names(cls: type) -> frozenset[str]:
    return frozenset(inspect.signature(lineage_of(cls).base).parameters)


@cache
def _defaults(declared: Parameters, declarer: Callable[..., object]) -> list[tuple[str, Any, bool]]:
    given = inspect.signature(declarer).parameters.items()
    return [(name, each.default, declared.takes(name, each.default)) for name, each in given]


def _is_same(value: object, default: object) -> bool:
    """Pickling and `clone` make equal copies."""
    return value is default or (type(value) is type(default) and repr(value) == repr(default))
