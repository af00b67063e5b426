"""How `--gpu-verify` judges a multi-layer perceptron."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.neural_network import MLPClassifier

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.neural_network import _sklearn
from pytest_gpuaccel.engine.neural_network._sklearn import Perceptron
from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR, largest
from pytest_gpuaccel.engine.verification.outputs import among_labels, log_probabilities, near_best
from pytest_gpuaccel.engine.verification.restarts import with_gaps

_CURVES = ("loss_curve_", "validation_scores_")
_RESULTS = ("coefs_", "intercepts_", "n_iter_", "t_")
_LOSSES = ("loss_", "best_loss_", "best_validation_score_", *_CURVES)
_ROUNDING_GROWS = "rounding grows from step to step"


def _judge_fit(case: Comparison[Perceptron]) -> Finding:
    """Accept other weights only if scikit-learn's own change as much with rounding."""
    rows = unseen.rows_like(case.X)
    expected = _outputs(case.theirs, rows)
    # Outputs that hardly vary yet go by the spread of their targets.
    spread = 1.0 if is_classifier(case.theirs) else np.std(case.argument("y"), axis=0, dtype=float)
    least_spread = NEAR * spread + case.rounding * abs(expected).max()

    def apart(model: Perceptron) -> float:
        return unseen.distance(_outputs(model, rows), expected, least_spread)

    if not (gaps := case.attribute_gaps(_RESULTS)) and apart(case.ours) <= NEAR:
        return _judge_progress(case)
    loss = "training loss", lambda model: _training_loss(case, model)
    others = reruns.with_other_rounding(case)
    return with_gaps(gaps, reruns.judge_among(case, others, loss, apart, _ROUNDING_GROWS))


def _judge_progress(case: Comparison[Perceptron]) -> Finding:
    """With the same weights, the losses and the optimizer may differ only as the reruns' do."""
    expected = _progress(case.theirs)

    def shares(model: Perceptron) -> HostArray:
        found = _progress(model)
        return np.array([_gap(found.get(name), each) for name, each in expected.items()])

    if not (is_off := (ours := shares(case.ours)) > case.tolerance).any():
        return SAME
    for model in reruns.with_other_rounding(case):
        if not (is_off := is_off & (ours > 4 * shares(model))).any():
            return as_good(_ROUNDING_GROWS)
    return differs(f"{[*expected][is_off.argmax()]} differs, though the weights agree")


def _progress(model: Perceptron) -> dict[str, HostArray]:
    values = {name: getattr(model, name, None) for name in _LOSSES} | _sklearn.progress(model)
    parts: dict[str, Any] = {
        name: [each] if isinstance(each, Real) else each for name, each in values.items()
    }
    return {
        name: np.concatenate([np.ravel(part) for part in each], dtype=float)
        for name, each in parts.items()
        if isinstance(each, list) and each
    }


def _gap(ours: HostArray | None, theirs: HostArray) -> float:
    """As a share of the largest value. A loss or a score near zero is mostly rounding."""
    if ours is None or ours.shape != theirs.shape:
        return np.inf
    is_same = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    gap = np.nan_to_num(abs(ours - theirs), nan=np.inf)[~is_same].max(initial=0)
    return float(gap / max(largest(theirs), NEAR))


def _outputs(model: Perceptron, X: Any) -> HostArray:
    return model.predict_proba(X) if isinstance(model, MLPClassifier) else model.predict(X)


def _training_loss(case: Comparison[Perceptron], model: Perceptron) -> float:
    y, outputs = case.argument("y"), _outputs(model, case.X).astype(np.float64)
    if not is_classifier(model):
        return mean_squared_error(y, outputs, sample_weight=case.weights)
    flags = _sklearn.binarizer(model).transform(y)
    # Each output alone, which serves for two classes, for more and for several labels.
    outputs, weights = outputs[:, -flags.shape[1] :], case.weights.repeat(flags.shape[1])
    return log_loss(flags.ravel(), outputs.ravel(), sample_weight=weights, labels=[0, 1])


def _judge_output(case: Comparison[Perceptron]) -> Finding:
    """Accept another label only where it is as likely, to rounding."""
    if case.method == "predict_log_proba":
        return log_probabilities(case)
    gaps = case.output_gaps()
    if not (gaps and is_classifier(case.theirs)) or case.method == "predict_proba":
        return differs_if_any(gaps)
    shares, margin = _outputs(case.theirs, case.argument("X")), 10 * case.rounding
    if np.ndim(case.expected) < 2:
        return among_labels(case, near_best(shares, np.full(len(shares), margin)))
    is_open = abs(shares - 0.5) <= margin
    is_tie = case.has_expected_form and is_open[case.output != case.expected].all()
    return as_good("a label is as likely on as off") if is_tie else differs(*gaps)


VERIFIER = Verifier(
    judged=(*_RESULTS, *_LOSSES, *_sklearn.PROGRESS),
    resized=_CURVES,
    written=_sklearn.PROGRESS,
    judge_fit=_judge_fit,
    judge_output=_judge_output,
)
