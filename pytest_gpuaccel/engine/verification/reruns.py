"""How far rounding alone moves scikit-learn's own fit, which is the slack that ours gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine.verification import unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs, unverifiable

SEEDS = range(1, 9)
# In units of the input's last place.
_PERTURBATION = 16


def perturbed(X: Any, seed: int, share: float = 0.0) -> Any:
    """Return a copy with other last digits. A square matrix that is symmetric stays so."""
    share = max(share, _PERTURBATION * float(np.finfo(X.dtype).eps))
    X = X.copy()
    values = X.data if sparse.issparse(X) else X
    noise = np.random.default_rng(seed).uniform(-share, share, values.shape)
    if values.ndim == 2 and values.shape[0] == values.shape[1]:
        noise = (noise + noise.T) / 2
    values *= 1 + noise
    return X


def with_other_rounding(case: Comparison[Any], share: float = 0.0) -> Iterator[Any]:
    """Yield scikit-learn's fits with the same seed, on input whose last digits are changed."""
    for seed in SEEDS:
        with suppress(ValueError):  # as where a mixture's component collapses
            yield case.refit({"X": perturbed(case.X, seed, share)})


def with_other_seeds(case: Comparison[Any]) -> Iterator[Any]:
    """Yield scikit-learn's fits of the same input with other seeds."""
    for seed in SEEDS:
        with suppress(ValueError):
            yield case.refit({}, random_state=seed)


def is_within_range(ours: object, seen: list[Any], slack: object) -> bool:
    """Tell whether a loss is at most the worst of a few, plus twice their range."""
    return bool(np.all(ours <= np.max(seen, axis=0) + 2 * np.ptp(seen, axis=0) + slack))


def judge_among(
    case: Comparison[Any],
    reruns: Iterable[Any],
    loss: tuple[str, Callable[[Any], float]],
    distance: Callable[[Any], float],
    cause: str,
) -> Finding:
    """Hold our fit to the loss of scikit-learn's reruns, and to their distance from its first."""
    name, loss_of = loss
    ours, losses = loss_of(case.ours), [loss_of(case.theirs)]
    apart, reach, slack = distance(case.ours), 0.0, case.tolerance * abs(losses[0])
    for model in reruns:
        losses.append(loss_of(model))
        reach = max(reach, distance(model))
        if is_within_range(ours, losses, slack) and apart <= 2 * reach + case.tolerance:
            return as_good(cause)
    if not is_within_range(ours, losses, slack):
        return differs(f"the {name} is {ours:.6g}, and scikit-learn's at most {max(losses):.6g}")
    if reach <= case.tolerance:
        return differs(f"{unseen.in_words(apart)}, and no tie explains that")
    return unverifiable(f"{cause}, and its outputs are unlike any of scikit-learn's")
