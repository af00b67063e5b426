"""The estimators and functions that the engine runs, gathered from its families."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from types import ModuleType

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.engine.spec import EstimatorSpec, FunctionSpec


@cache
def supported_estimators() -> dict[str, EstimatorSpec]:
    """Return the `SPECS` of every package in the engine, by scikit-learn's class name."""
    return {spec.name: spec for family in _families() for spec in getattr(family, "SPECS", ())}


@cache
def supported_functions() -> dict[str, FunctionSpec]:
    """Return the `FUNCTIONS` of every package in the engine, by scikit-learn's name."""
    return {spec.name: spec for family in _families() for spec in getattr(family, "FUNCTIONS", ())}


def _families() -> list[ModuleType]:
    packages = pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}.")
    return [importlib.import_module(each.name) for each in packages if each.ispkg]


def spec_of(estimator: object) -> EstimatorSpec | None:
    """Return the spec of the scikit-learn class that it is or descends from, if there is one."""
    return supported_estimators().get(sklearn_class_of(estimator).__name__)
