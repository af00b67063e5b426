"""Which fits of a sparse projection are the host's work, and so no GPU call."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.random_projection import johnson_lindenstrauss_min_dim

from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# The host draws this many in a few milliseconds, which any call may spend there.
MAX_DRAWN_VALUES = 2**14

_ONLY_DRAWS = Reason(
    "unsupported-input",
    f"the fit only draws over {MAX_DRAWN_VALUES:,} values, one after another, which is CPU work",
    "use fit_transform, whose product runs on the GPU, "
    "or accept it with --gpu-allow=SparseRandomProjection.fit",
    "wide",
)


def check_draws(call: MethodCall) -> Reason | None:
    """Return the reason for a fit whose draws are many, while the GPU would only look for NaN."""
    if call.method != "fit" or call.estimator.compute_inverse_components:
        return None
    try:
        return (
            _ONLY_DRAWS if _expected_values(call.estimator, call.data) > MAX_DRAWN_VALUES else None
        )
    except (LookupError, TypeError, ValueError):  # for which scikit-learn has its words
        return None


def _expected_values(model: Any, X: Any) -> float:
    n_rows, n_columns = (len(X), len(X[0])) if isinstance(X, list | tuple) else np.shape(X)
    n_components = model.n_components
    if n_components == "auto":
        n_components = johnson_lindenstrauss_min_dim(n_rows, eps=model.eps)
    per_component = np.sqrt(n_columns) if model.density == "auto" else n_columns * model.density
    return float(n_components * per_component)
