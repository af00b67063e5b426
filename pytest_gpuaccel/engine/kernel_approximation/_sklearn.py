"""This family's use of scikit-learn's private names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sklearn.metrics.pairwise import KERNEL_PARAMS

if TYPE_CHECKING:
    from sklearn.kernel_approximation import Nystroem

# Its fit raises smaller ones to this.
LEAST_SINGULAR_VALUE = 1e-12


def kernel_options(model: Nystroem) -> dict[str, Any]:
    """Return the parameters that its kernel takes, from `kernel_params` and from its own."""
    given = model._get_kernel_params()
    return {name: given[name] for name in KERNEL_PARAMS[model.kernel] if name in given}


def set_n_features_out(model: Nystroem, count: int) -> None:
    """Tell `get_feature_names_out` how many there are."""
    model._n_features_out = count
