"""One module for each family of estimators, which may have any of these:

- `TRAITS`: by class name, where the defaults of `traits.Traits` do not do.
- `TWINS`: NumPy functions that stand in for the kernels of their names, where the emulator is too
  slow. A test must hold each to its kernel, as tests/device/test_kernels.py does.
- `use_kernels()`: calls that launch each of its kernels, on small and ragged data.
"""

import importlib
import pkgutil

from traits import Traits

_MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
]
_TRAITS = {name: each for m in _MODULES for name, each in getattr(m, "TRAITS", {}).items()}

TWINS = {twin.__name__: twin for module in _MODULES for twin in getattr(module, "TWINS", ())}
KERNEL_USERS = [module.use_kernels for module in _MODULES if hasattr(module, "use_kernels")]


def traits_of(model_or_name):
    name = model_or_name if isinstance(model_or_name, str) else type(model_or_name).__name__
    return _TRAITS.get(name, Traits())
