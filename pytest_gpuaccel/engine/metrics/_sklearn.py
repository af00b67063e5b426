"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from pytest_gpuaccel.compat.sklearn_private import RELEASE

R2_ROUNDS_TARGETS_AS_PREDICTIONS = RELEASE >= (1, 10)
