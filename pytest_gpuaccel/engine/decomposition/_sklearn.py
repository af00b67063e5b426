"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.compat.sklearn_private import Array


def set_pca_solver(model: Any, solver: str) -> None:
    model._fit_svd_solver = solver


def infer_pca_dimension(variances: Array, rows: int) -> Any:
    from sklearn.decomposition._pca import _infer_dimension

    return _infer_dimension(variances, rows)


def draw_arpack_start(size: int, random_state: Any) -> Array:
    from sklearn.utils._arpack import _init_arpack_v0

    return _init_arpack_v0(size, random_state)
