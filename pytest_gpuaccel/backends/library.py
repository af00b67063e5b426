"""The base class and helpers of the extensions for other GPU libraries."""

from __future__ import annotations

import inspect
from functools import lru_cache
from typing import Any

from pytest_gpuaccel.backends.built_in import BuiltInExtension
from pytest_gpuaccel.compat.lineage import Lineage
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason


class LibraryExtension(BuiltInExtension):
    """An extension named after its library's package, which it never imports before the user."""

    # The name of the library's class from which all that it claims descend, if there is one.
    base_class = ""

    def claims(self, cls: type) -> bool:
        if not self.base_class:
            return _descent(cls, self.name).base is not object
        return any(
            base.__name__ == self.base_class and _is_in(base, self.name) for base in cls.__mro__
        )

    def library_class(self, estimator: Any) -> type:
        """Return the estimator's nearest class that is the library's own, or `object`."""
        return _descent(estimator.__class__, self.name).base

    def subclass_reason(self, call: MethodCall) -> Reason | None:
        """Return a reason if a subclass's code does the work, of which the device says nothing."""
        if call.estimator is None:
            return None
        found = _descent(call.estimator.__class__, self.name)
        if not hasattr(found.base, call.method):
            message = f"its {call.method} is not {self.name}'s"
        elif call.method in getattr(call.estimator, "__dict__", ()):
            message = f"its {call.method} has been replaced"
        elif overridden := found.subclass_reason():
            message = overridden.message
        else:
            return None
        hint = (
            f"use {self.name}'s own class; or, if your code keeps the work on the GPU, "
            f"accept it with --gpu-allow={call.owner}:subclass"
        )
        return Reason("subclass", message, hint)

    def fell_back(self) -> Reason:
        """Return the reason for a call that asked for the GPU and ran on the CPU."""
        return Reason(
            "fell-back",
            f"{self.name} was asked for the GPU, and ran on the CPU",
            f"see its warning: it needs a visible GPU, and a build of {self.name} for one",
        )


def on_the_cpu(name: str, value: object, instead: str) -> Reason:
    """Return the reason for a setting with which the library runs on the CPU."""
    setting = f"{name}={value!r}"
    return Reason("unsupported-parameter", f"{setting} runs on the CPU", f"use {instead}", setting)


def refused_on_gpu(name: str, value: object, instead: str) -> Reason:
    """Return the reason for a setting with which the library raises on a GPU."""
    setting = f"{name}={value!r}"
    return Reason(
        "unsupported-parameter", f"{setting} is refused on the GPU", f"use {instead}", setting
    )


def arguments_of(call: MethodCall) -> dict[str, Any]:
    """Return the arguments that were given, by name, without the estimator."""
    return dict(zip(_positional_names(call), call.args, strict=False)) | call.kwargs


def call_with(call: MethodCall, name: str, value: object) -> Any:
    """Run the original with another value for one of the arguments that were given."""
    args, kwargs = list(call.args), dict(call.kwargs)
    if name in kwargs:
        kwargs[name] = value
    else:
        args[_positional_names(call).index(name)] = value
    if call.estimator is not None:
        args.insert(0, call.estimator)
    return call.stock(*args, **kwargs)


def _positional_names(call: MethodCall) -> list[str]:
    parameters = inspect.signature(call.stock).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names if call.estimator is None else names[1:]


def _is_in(cls: type, package: str) -> bool:
    return str(cls.__module__).partition(".")[0] == package


@lru_cache(maxsize=1024)
def _descent(cls: type[Any], package: str) -> Lineage:
    """Return its lineage in the package.

    A native booster has no `fit`, and a mixin no `predict` either.
    """
    for own in cls.__mro__:
        if _is_in(own, package) and (hasattr(own, "fit") or hasattr(own, "predict")):
            return Lineage(own, tuple(base for base in cls.__mro__ if base not in own.__mro__))
    return Lineage(object, ())
