"""What NMF's two solvers share."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pytest_gpuaccel.device.arrays import DeviceArray

if TYPE_CHECKING:
    from sklearn.decomposition import NMF

_BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}


class Factors(NamedTuple):
    """`W` and the transpose of `H`, both C-ordered, so that the two are updated alike."""

    W: DeviceArray
    Ht: DeviceArray


class Penalty(NamedTuple):
    """The weights of one factor's L1 norm, and of half its squared L2 norm."""

    l1: float
    l2: float


class Settings(NamedTuple):
    """The objective, and when to stop."""

    beta: float
    on_W: Penalty
    # None where `H` is fixed, as in `transform`.
    on_H: Penalty | None
    tol: float
    max_iter: int


def beta_of(model: NMF) -> float:
    """Return the beta of its divergence."""
    return _BETAS[model.beta_loss] if isinstance(model.beta_loss, str) else float(model.beta_loss)
