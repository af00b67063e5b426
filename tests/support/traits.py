"""What the tests of every estimator need to know of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

# Relative to each result's largest value. docs/faithfulness.md states these.
TOLERANCE = {"float64": 1e-8, "float32": 2e-4}
ITERATIVE_TOLERANCE = {"float64": 1e-6, "float32": 5e-3}


def _first_learned(model):
    names = ("coef_", "scale_", "components_", "cluster_centers_", "_fit_X")
    return next(getattr(model, name) for name in names if hasattr(model, name))


@dataclass(frozen=True)
class Traits:
    # Those that keep it quick on small data. The property tests also draw others, but for `fixed`.
    parameters: Mapping = field(default_factory=dict)
    fixed: tuple[str, ...] = ()
    # Makes the usual `X` one that it takes.
    prepare: Callable = lambda X: X
    # By method, from the model, `X` and `y`, where the usual ones do not do.
    arguments: Mapping[str, Callable] = field(default_factory=dict)
    tolerance: Mapping = field(default_factory=lambda: TOLERANCE)
    # Attributes whose values can rightly differ from scikit-learn's.
    ignore: tuple[str, ...] = ()
    # Those whose values can in float32 alone.
    ignore_in_float32: tuple[str, ...] = ()
    # Where all can: values then go by the judges of --gpu-verify, and only their forms must match.
    judged: bool = False
    # A fitted array that its results depend on.
    learned: Callable = _first_learned
    takes_matrix: bool = True
    takes_sparse: bool = True
    # Methods that have no work for a GPU on sparse input, and so are given dense input.
    dense_methods: tuple[str, ...] = ()
    sparse_parameters: Mapping = field(default_factory=dict)
    # Methods that only make Python objects, and so are host-only.
    host_methods: tuple[str, ...] = ()
    # The most rows on which scikit-learn fits in a second or two.
    max_rows: int = 540_000
    # The cases of `BAD_INPUT` in test_every_estimator.py that scikit-learn accepts for it.
    accepts: tuple[str, ...] = ()
    # How many of the faults that test_faults.py injects into a fit must change its outputs.
    min_material_faults: int = 2
    # Tests of every estimator that cannot apply to it, each with the reason. A key can also be one
    # `form` of input or one `fault`.
    exempt: Mapping[str, str] = field(default_factory=dict)
