"""One module for each family of estimators, which may have any of these:

- `TRAITS`: by class name, where the defaults of `traits.Traits` do not do.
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

KERNEL_USERS = [module.use_kernels for module in _MODULES if hasattr(module, "use_kernels")]


def traits_of(model_or_name):
    name = model_or_name if isinstance(model_or_name, str) else type(model_or_name).__name__
    return _TRAITS.get(name, Traits())
