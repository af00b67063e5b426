"""How a family declares what it runs on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_gpuaccel.engine.parameters import Parameters, has_parameter
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.engine.verification.functions import Judge, judge_equal
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_ABSENT = object()


@dataclass(frozen=True)
class FallbackRule:
    """Values of one attribute that send all of a model's methods to the CPU."""

    attribute: str
    refuses: Callable[[Any], object]
    # The refused values in words, for the support table.
    refused: str
    hint: str
    # Applies only where this holds for the model.
    when: Callable[[Any], object] = lambda _: True

    def check(self, model: object) -> Reason | None:
        """Return the reason to fall back, if the rule applies to this model."""
        name = self.attribute
        # Parameters come and go between releases, and fitted attributes come with `fit`.
        is_read = name[-1] == "_" or has_parameter(model, name)
        value = getattr(model, name, _ABSENT) if is_read else _ABSENT
        if value is _ABSENT or not (self.refuses(value) and self.when(model)):
            return None
        return unsupported_setting(self.attribute, value, self.hint)


@dataclass(frozen=True)
class EstimatorSpec:
    """What the engine runs of one estimator."""

    # scikit-learn's name for the class.
    name: str
    # Each takes a `Job`, then the arguments of scikit-learn's method under the same names.
    methods: Mapping[str, Callable[..., object]]
    parameters: Parameters = field(kw_only=True)
    rules: tuple[FallbackRule, ...] = ()
    # The public methods that each of scikit-learn's calls, beyond those usual in every estimator.
    # A patch on one of them sends the call to the CPU.
    delegates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For a fallback that depends on the input. Like the rules, it must need no GPU.
    check_call: Callable[[MethodCall], Reason | None] = lambda _: None
    verifier: Verifier = field(default_factory=Verifier)
    # False where a method can work unfitted, and so checks for itself.
    needs_fit: bool = True
    # Whether a model reads a frame's columns one by one, and not as a matrix of one dtype.
    reads_columns: Callable[[Any], bool] = lambda _: False
    # The classes of `ResidentArray` that its fits and `transform` take as they are.
    placeholders: tuple[type, ...] = ()


@dataclass(frozen=True)
class FunctionSpec:
    """What the engine runs of one function. scikit-learn has checked its parameters by then."""

    # scikit-learn's name for it.
    name: str
    # Takes a `Job`, then by name those of scikit-learn's arguments that it needs. What
    # scikit-learn gathers with `**` comes as one dict.
    function: Callable[..., object]
    # The arguments other than `matrices`.
    parameters: Parameters = field(default_factory=Parameters)
    # The arguments that are feature matrices, which alone may stay on the device.
    matrices: tuple[str, ...] = ("X",)
    # For a fallback with a hint, from the arguments by name. It must need no GPU.
    check_call: Callable[[Mapping[str, Any]], Reason | None] = lambda _: None
    # What `check_call` refuses, in words, for the support table.
    refused: str = ""
    judge: Judge = judge_equal


def unsupported_setting(name: str, value: object, hint: str) -> Reason:
    """Word the reason for a parameter's value that the GPU does not run."""
    setting = f"{name}={_shown(value)}"
    return Reason("unsupported-parameter", f"{setting} is not supported on the GPU", hint, setting)


def _shown(value: object) -> str:
    """Never show an address or a whole array, so that equal causes make one record."""
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if callable(value):
        return "<callable>"
    return "<array>" if hasattr(value, "__len__") and not isinstance(value, dict) else "<object>"
