"""Checks of every kernel's own source against scikit-learn, SciPy or NumPy, a module a family.

Their shapes leave a ragged last block, and cross the tiles and strides that the kernels name.
tests/engine/test_kernel_forms.py runs them, and holds them complete.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
