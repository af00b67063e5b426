"""Random problems and parameters for every registered estimator, against scikit-learn.

Parameters are drawn from each class's own constraints, so a new estimator needs nothing here.
"""

import copy
import os
import zlib
from numbers import Integral

import numpy as np
import pandas as pd
import pytest
from families import traits_of
from parity import form_of, layout_of, outcome
from samples import CLASSES, arguments, data_for, make, validated_methods
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from verified import verifying

from pytest_gpuaccel import explain
from pytest_gpuaccel.engine.registry import supported_estimators

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", 8)))
# They would start workers, print or take the emulator minutes; and a radius of None finds nothing.
LEFT_ALONE = {"n_jobs", "radius", "verbose", "random_state", "n_estimators"}
# The GPU's own steps, or float64, can converge where scikit-learn's do not, and the reverse.
SOLVER_WARNINGS = ConvergenceWarning, RuntimeWarning
FORMS = (
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=0)[::2],
    pd.DataFrame,
    sparse.csr_matrix,
    sparse.csc_array,
)


def values_of(constraint, rng):
    if isinstance(constraint, str):
        return [True, False] if constraint == "boolean" else []
    if hasattr(constraint, "options"):
        return sorted(constraint.options, key=str)
    if not hasattr(constraint, "closed"):
        return [None] if constraint is None else []
    low = constraint.left or 0
    if constraint.type is Integral:
        return [int(low + rng.integers(1, 5))]
    return [float(rng.uniform(low, constraint.right or low + 1))]


def draw_model(name, rng):
    model = make(name)
    for parameter in sorted(
        model.get_params(deep=False).keys() - LEFT_ALONE - {*traits_of(name).fixed}
    ):
        constraints = model._parameter_constraints.get(parameter, ())
        values = [value for each in constraints for value in values_of(each, rng)]
        if values and parameter != "tol" and rng.random() < 0.3:
            model.set_params(**{parameter: values[rng.integers(len(values))]})
    return model


def draw_problem(model, rng):
    rows, columns = int(rng.integers(25, 120)), int(rng.choice([3, 4, 7, 20, 40]))
    X, y = data_for(model, rows, columns, np.float64, int(rng.integers(1 << 30)))
    X *= (rng.random(X.shape) < 0.7) * 10.0 ** rng.integers(-2, 3)
    if rng.random() < 0.3:  # as in a table that nobody has scaled
        X[:, 0] = X[:, 0] * 1000 + 2000
        X[:, -2:] = np.eye(3, 2)[rng.integers(3, size=len(X))]
    if get_tags(model).target_tags.multi_output and rng.random() < 0.3:
        y = np.column_stack([y, np.roll(y, 1)])
    elif y.dtype.kind == "i" and rng.random() < 0.5:
        y = np.array(["cat", "dog"])[y % 2]
    weights = rng.integers(0, 4, rows).astype(float) if rng.random() < 0.4 else None
    return traits_of(model).prepare(X).astype(rng.choice(["float32", "float64"])), y, weights


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("seed", SEEDS)
def test_results_state_exceptions_and_warnings_are_sklearns(name, seed, backend):
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    for _ in range(20):
        theirs = draw_model(name, rng)
        X, y, weights = draw_problem(theirs, rng)
        if explain(theirs, X, y).on_gpu:
            break
    ours, form = clone(theirs), FORMS[seed % len(FORMS)]
    describe = form_of if traits_of(name).judged else layout_of
    resized = supported_estimators()[name].verifier.resized
    for method in validated_methods(ours):
        first, *rest = arguments(theirs, method, X, y)
        weighted = (
            weights is not None and method == "fit" and has_fit_parameter(ours, "sample_weight")
        )
        takes_form = np.ndim(first) == 2 and method not in traits_of(name).dense_methods
        call = (
            (form(first) if takes_form else first, *rest),
            {"sample_weight": weights} if weighted else {},
        )

        def run(model, method=method, call=call):
            args, kwargs = copy.deepcopy(call)
            return outcome(lambda: getattr(model, method)(*args, **kwargs))

        expected, expected_warnings = run(theirs)
        with verifying(backend) as ledger:
            actual, actual_warnings = run(ours)
        if isinstance(expected, Exception):
            assert (type(actual), str(actual)) == (type(expected), str(expected)), (ours, method)
            if method == "fit":
                return
            continue
        assert [(r.target, r.reason) for r in ledger] == [("gpu", None)], (ours, method)
        assert ledger.differences == {}, ours
        assert describe(actual) == describe(expected), (ours, method)
        states = [
            {k: (form_of if k in resized else describe)(v) for k, v in vars(each).items()}
            for each in (ours, theirs)
        ]
        assert states[0] == states[1], (ours, method)
        warned = [
            {each for each in caught if not issubclass(each[0], SOLVER_WARNINGS)}
            for caught in (actual_warnings, expected_warnings)
        ]
        assert warned[0] == warned[1], (ours, method)
