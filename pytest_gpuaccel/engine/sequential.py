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
    "SGDOneClassSVM": "hinge",
    "SGDRegressor": "squared_error",
}
_SAME_OBJECTIVE: dict[tuple[str | None, ...], str] = {
    ("classifier", "hinge", "l2"): "LinearSVC(loss='hinge')",
    ("classifier", "squared_hinge", "l2"): "LinearSVC",
    ("classifier", "squared_hinge", "l1"): "LinearSVC(penalty='l1')",
    ("detector", "hinge", "l2"): "OneClassSVM(kernel='linear')",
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
# The first that applies. They keep a loss's probabilities, or a penalty's zeros.
_NEAREST = {
    ("classifier", "modified_huber"): "LogisticRegression",
    ("classifier", "elasticnet"): "LogisticRegression",
    ("classifier", "l1"): "LinearSVC(penalty='l1')",
    ("classifier",): "LinearSVC",
    ("regressor", "elasticnet"): "ElasticNet",
    ("regressor", "l1"): "Lasso",
    ("regressor",): "LinearSVR",
    ("detector",): "OneClassSVM(kernel='linear')",
}


def reason(name: str, sklearn_name: str, parameters: Mapping[str, object]) -> Reason | None:
    """Word the reason for the class `name`, if it is or descends from such an estimator."""
    if sklearn_name not in _LOSSES:
        return None
    task = "regressor" if sklearn_name.endswith("Regressor") else "classifier"
    task = "detector" if sklearn_name == "SGDOneClassSVM" else task
    given = parameters.get("loss", _LOSSES[sklearn_name]), parameters.get("penalty", "l2")
    # No parameter has been validated yet, so one may not even have a hash.
    loss, penalty = (each if each is None or isinstance(each, str) else "" for each in given)
    own = task, loss, penalty
    same = _SAME_OBJECTIVE.get(own)
    if same and sklearn_name.startswith("SGD"):
        advice = f"{same}, which has the same objective"
    else:
        nearest = same or next(v for k, v in _NEAREST.items() if set(k) <= set(own))
        advice = f"{nearest}, which has the nearest objective"
    return Reason(
        "no-implementation",
        "there is no GPU implementation",
        f"each of its steps needs the last, so a GPU version would be another model; use {advice} "
        f"and runs on the GPU, or accept it with --gpu-allow={name}",
    )
