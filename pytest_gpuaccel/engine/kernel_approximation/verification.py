"""Verification of Nystroem, whose inverse root is arbitrary where an eigenvalue is near zero."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.kernel_approximation._sklearn import (
    LEAST_SINGULAR_VALUE,
    kernel_options,
)
from pytest_gpuaccel.engine.metrics import exact_expansions
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unverifiable,
)

if TYPE_CHECKING:
    from sklearn.kernel_approximation import Nystroem

# An eigenvalue is known if it is this many times what rounding can add to it.
_KNOWN = 10


def judge_fit(case: Comparison[Nystroem]) -> Finding:
    """Accept another `normalization_` if it is the inverse root in each direction that is known."""
    if not (gaps := case.attribute_gaps(["normalization_"])):
        return SAME
    model, basis = case.theirs, case.theirs.components_
    matrix, sizes = exact_expansions.exact_kernel(basis, basis, model.kernel, kernel_options(model))
    values, vectors = np.linalg.eigh(matrix)
    rounding = exact_expansions.rounding_of(case)
    noise = rounding * sizes.sum(axis=1).max()
    is_known = abs(values) > _KNOWN * max(noise, LEAST_SINGULAR_VALUE)
    if not is_known.any():
        return unverifiable("the basis's kernel matrix is only rounding")
    values, scaled = values[is_known], vectors[:, is_known] * abs(values[is_known]) ** 0.25
    errors = abs(scaled.T @ case.ours.normalization_ @ scaled - np.diag(np.sign(values)))
    allowed = case.tolerance + rounding**0.5 + noise / np.sqrt(abs(np.outer(values, values)))
    is_bounded = abs(case.ours.normalization_).max() <= 2 * LEAST_SINGULAR_VALUE**-0.5
    if is_bounded and (errors <= allowed).all():
        return as_good("the basis's kernel matrix is singular, or nearly so, to rounding")
    return differs(*gaps, "it is not the inverse root of the basis's kernel matrix")


def judge_output(case: Comparison[Nystroem]) -> Finding:
    """Accept other features if they are right to rounding."""
    if not case.output_gaps():
        return SAME
    model = case.theirs
    fitted = model.components_, model.normalization_.T, model.kernel, kernel_options(model)
    return exact_expansions.judge_values(case, *exact_expansions.exact_expansion(case, *fitted))


VERIFIER = Verifier(judged=("normalization_",), judge_fit=judge_fit, judge_output=judge_output)
