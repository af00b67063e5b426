"""The forms in which a kernel is compiled, and which of them a check undertakes to run."""

import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.registry import supported_estimators

PRECISIONS = ("float32", "float64")
# This variant reads bins, so its source names `real` only in a branch that it leaves out.
_WITHOUT_PRECISION = {("sum_trees", 1)}


class Form(NamedTuple):
    name: str
    variant: int
    dtype: str | None


class Check(NamedTuple):
    """`run(backend, device, **arguments)` launches the forms, and fails if a result is wrong."""

    run: Callable[..., None]
    arguments: dict
    forms: frozenset[Form]

    @property
    def name(self):
        return "-".join([self.run.__name__, *map(str, self.arguments.values())])


@cache
def declared_kernels():
    supported_estimators()  # imports them
    modules = [module for name, module in sys.modules.items() if name.startswith("pytest_gpuaccel")]
    values = [value for module in modules for value in vars(module).values()]
    return {value.name: value for value in values if type(value) is Kernel}


@cache
def form_of(name, variant, dtype):
    """Without a variant or a precision that the kernel does not have."""
    kernel = declared_kernels()[name]
    variant = variant if kernel.variants > 1 else 0
    has_precision = kernel.dtypes == PRECISIONS and (name, variant) not in _WITHOUT_PRECISION
    return Form(name, variant, dtype if has_precision else None)


def forms_of(name):
    variants = range(declared_kernels()[name].variants)
    return {form_of(name, variant, dtype) for variant in variants for dtype in PRECISIONS}


CHECKS = []


def checks(*names, dtypes=None, variants=None):
    """Register a function for each dtype and variant given, which it takes by those names."""

    def register(run):
        for dtype in dtypes or [None]:
            for variant in variants or [None]:
                given = {"dtype": dtype, "variant": variant}
                arguments = {key: value for key, value in given.items() if value is not None}
                forms = frozenset(form_of(name, variant or 0, dtype) for name in names)
                CHECKS.append(Check(run, arguments, forms))
        return run

    return register
