"""The private steps of scikit-learn's containers at which data can stay on the device.

Each `Seam` names one. A module is not imported here, since most programs use few of them.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Seam(NamedTuple):
    """A function, or a method of the class `owner`, and the public module that loads it."""

    loaded_by: str
    module: str
    owner: str
    name: str

    def holder(self) -> object | None:
        """Return the module or class that has it, or None in a release without it."""
        module = sys.modules.get(self.module)
        holder = getattr(module, self.owner, None) if self.owner else module
        return holder if hasattr(holder, self.name) else None


# (container, outputs, ...) joins the transformers' outputs.
STACKS = {
    "ColumnTransformer": Seam("sklearn.compose", "sklearn.compose", "ColumnTransformer", "_hstack"),
    "FeatureUnion": Seam("sklearn.pipeline", "sklearn.pipeline", "FeatureUnion", "_hstack"),
}
# (estimator, X, y, rows, ...) gives those rows of X and of y.
SPLIT = Seam("sklearn.model_selection", "sklearn.model_selection._validation", "", "_safe_split")
# (estimator, X, ...) scores the shuffles of one column.
PERMUTE = Seam(
    "sklearn.inspection",
    "sklearn.inspection._permutation_importance",
    "",
    "_calculate_permutation_scores",
)
# (scorer, ...) predicts, and applies the scorer's metric.
SCORE = Seam("sklearn.metrics", "sklearn.metrics._scorer", "_Scorer", "_score")


def only_predicts(scoring: Any) -> bool:
    """Tell whether a `scoring` argument does no more with `X` than give it to the estimator."""
    if scoring is None or isinstance(scoring, str):
        return True
    if type(scoring) in (list, tuple, set, dict):
        return all(map(only_predicts, scoring.values() if type(scoring) is dict else scoring))
    if type(scoring).__module__ != SCORE.module:
        return False
    if type(scoring).__name__ == "_MultimetricScorer":
        return only_predicts(scoring._scorers)
    return type(scoring).__name__ in ("_Scorer", "_PassthroughScorer")


def metric_of(scorer: Any) -> Callable[..., Any]:
    """Return the function that a scorer applies to the predictions."""
    return scorer._score_func


def with_metric(scorer: Any, metric: Callable[..., Any]) -> object:
    """Return a copy of the scorer that applies another function."""
    other = copy.copy(scorer)
    other._score_func = metric
    return other
