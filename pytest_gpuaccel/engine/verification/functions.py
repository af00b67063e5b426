"""Whether a function on the GPU gave what scikit-learn's gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any
from pytest_gpuaccel.engine.verification.gaps import gaps

# Shares of a result's largest value.
_TOLERANCES = {"float64": 1e-6, "float32": 1e-3}


@dataclass(frozen=True)
class FunctionComparison:
    """One call of a function, made on the GPU (`output`) and by scikit-learn (`expected`)."""

    # By name, with the defaults.
    arguments: Mapping[str, Any]
    output: Any
    expected: Any
    # Makes the call again on scikit-learn, with other values for the given arguments.
    repeat: Callable[..., Any]
    # The lowest precision among the arguments.
    precision: str

    @property
    def tolerance(self) -> float:
        """By what share of a result's largest value the two may differ."""
        return _TOLERANCES[self.precision]

    def output_gaps(self, floor: float = 0.0) -> list[str]:
        """Describe where the outputs differ. Their largest is taken to be at least `floor`."""
        return list(gaps("the output", self.output, self.expected, self.tolerance, floor))


Judge: TypeAlias = Callable[[FunctionComparison], Finding]


def judge_equal(case: FunctionComparison) -> Finding:
    """The output must equal scikit-learn's, up to rounding."""
    return differs_if_any(case.output_gaps())
