"""What the tests of every estimator and kernel learn from each family's folder in tests/engine/.

- `estimator_traits.py` has `TRAITS`, by class name, where `traits.Traits` needs other values.
  Its `use_kernels()` launches each of the family's kernels on small, ragged data.
- `kernel_checks.py` checks each form of each kernel against scikit-learn, SciPy or NumPy, at shapes
  that leave a ragged last block and cross the kernel's tiles and strides.
"""

from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from traits import Traits

_FOLDERS = Path(__file__).parents[1] / "engine"


def load_from_each_family(file_name):
    modules = []
    for path in sorted(_FOLDERS.glob(f"*/{file_name}")):
        spec = spec_from_file_location(f"{path.parent.name}_{path.stem}", path)
        modules.append(module_from_spec(spec))
        spec.loader.exec_module(modules[-1])
    return modules


_MODULES = load_from_each_family("estimator_traits.py")
_TRAITS = {name: each for m in _MODULES for name, each in getattr(m, "TRAITS", {}).items()}

KERNEL_USERS = [module.use_kernels for module in _MODULES if hasattr(module, "use_kernels")]


def traits_of(model_or_name):
    name = model_or_name if isinstance(model_or_name, str) else type(model_or_name).__name__
    return _TRAITS.get(name, Traits())
