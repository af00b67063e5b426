"""How `--gpu-verify` judges a PowerTransformer.

The likelihood is flat around its maximum, so rounding moves the exponent by the root of the dtype's
epsilon, and by more in a column far from zero. An exponent is as good if its likelihood is.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
)

if TYPE_CHECKING:
    from sklearn.preprocessing import PowerTransformer

# By how much the log-likelihood of a row may be lower.
_SLACK = {"float64": 1e-10, "float32": 1e-6}


def _judge_fit(case: Comparison[PowerTransformer]) -> Finding:
    ours, theirs = case.ours.lambdas_, case.theirs.lambdas_
    box_cox = case.theirs.method == "box-cox"
    is_near = abs(ours - theirs) <= case.tolerance * np.maximum(abs(theirs), 1)
    for i in np.flatnonzero(~is_near):
        column = case.X[:, i][~np.isnan(case.X[:, i])].astype(np.float64)
        own, best = (_log_likelihood(column, float(each[i]), box_cox) for each in (ours, theirs))
        if np.ptp(column) == 0 or not own >= best - _SLACK[case.precision]:
            return differs(f"lambdas_[{i}] is {ours[i]:.6g}, and less likely than {theirs[i]:.6g}")
    found = SAME if is_near.all() else as_good("its exponents are as likely")
    return differs_if_any(_scaler_gaps(case) if case.theirs.standardize else [], found)


def _log_likelihood(x: HostArray, exponent: float, box_cox: bool) -> float:
    """Return that of a row, but for a constant. SciPy's own loses digits in some releases."""
    logs = np.log(x) if box_cox else np.sign(x) * np.log1p(abs(x))
    if x.min() >= 0 or x.max() <= 0:  # where a shift scales the transform and its Jacobian alike
        logs, exponents = logs - logs.mean(), np.full(len(x), exponent - 2 * (x.min() < 0))
    else:
        exponents = exponent - 2 * (x < 0)
    y = np.divide(np.expm1(exponents * logs), exponents, out=logs.copy(), where=exponents != 0)
    return float(exponent * logs.mean() - np.log(y.var()) / 2)


def _scaler_gaps(case: Comparison[PowerTransformer]) -> list[str]:
    """Hold the scaler to scikit-learn's for the GPU's own exponents."""
    rows = plain_copy(case.ours).set_params(standardize=False, copy=True).transform(case.X)
    ours, theirs = _sklearn.power_scaler(case.ours), StandardScaler().fit(rows)
    # Where a column's spread is near its rounding, so is the gap between two transforms of it.
    units = theirs.scale_ + abs(theirs.mean_) * case.rounding / case.tolerance
    return [
        gap
        for name in ("mean_", "scale_")
        for gap in case.gaps(
            f"the scaler's {name}, less scikit-learn's and as a share of the spread,",
            (getattr(ours, name) - getattr(theirs, name)) / units,
            np.zeros(len(units)),
            floor=1.0,
        )
    ]


def _judge_output(case: Comparison[PowerTransformer]) -> Finding:
    """A standardised column has a unit of 1, even if it is constant and so holds only rounding."""
    is_standardized = case.theirs.standardize and case.method != "inverse_transform"
    return differs_if_any(case.output_gaps(floor=float(is_standardized)))


VERIFIER = Verifier(
    judged=("lambdas_", _sklearn.POWER_SCALER), judge_fit=_judge_fit, judge_output=_judge_output
)
