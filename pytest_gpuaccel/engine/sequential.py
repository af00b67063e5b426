"""Why stochastic gradient descent and its like stay on the CPU, and what to use in their place."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_gpuaccel.results.records import Reason

# The loss that each has by default, or always.
_LOSSES = {
    "PassiveAggressiveClassifier": "hinge",
    "PassiveAggressiveRegressor": "epsilon_insensitive",
    "Perceptron": "perceptron",
    "SGDClassifier": "hinge",
    "SGDRegressor": "squared_error",
}
_SAME_OBJECTIVE = {
    ("classifier", "hinge", "l2"): "LinearSVC(loss='hinge')",
    ("classifier", "squared_hinge", "l2"): "LinearSVC",
    ("classifier", "squared_error", "l2"): "RidgeClassifier",
    **{
        ("classifier", "log_loss", penalty): "LogisticRegression"
        for penalty in ("l2", "l1", "elasticnet", None)
    },
    ("regressor", "squared_error", "l2"): "Ridge",
    ("regressor", "squared_error", "l1"): "Lasso",
    ("regressor", "squared_error", "elasticnet"): "ElasticNet",
    ("regressor", "squared_error", None): "LinearRegression",
    ("regressor", "epsilon_insensitive", "l2"): "LinearSVR",
    ("regressor", "squared_epsilon_insensitive", "l2"): (
        "LinearSVR(loss='squared_epsilon_insensitive')"
    ),
}
_NEAREST = {"classifier": "LinearSVC", "regressor": "LinearSVR"}


def reason(name: str, sklearn_name: str, parameters: Mapping[str, object]) -> Reason | None:
    """Word the reason for the class `name`, if it is or descends from such an estimator."""
    if sklearn_name not in _LOSSES:
        return None
    task = "regressor" if sklearn_name.endswith("Regressor") else "classifier"
    own = task, parameters.get("loss", _LOSSES[sklearn_name]), parameters.get("penalty", "l2")
    # Not by hashing, since no parameter has been validated yet.
    is_plain = all(each is None or isinstance(each, str) for each in own)
    same = next((v for k, v in _SAME_OBJECTIVE.items() if is_plain and k == own), None)
    if same and sklearn_name.startswith("SGD"):
        advice = f"{same}, which has the same objective"
    else:
        advice = f"{same or _NEAREST[task]}, which has the nearest objective"
    return Reason(
        "no-implementation",
        "there is no GPU implementation",
        f"each of its steps needs the last, so a GPU version would be another model; use {advice} "
        f"and runs on the GPU, or accept it with --gpu-allow={name}",
    )
