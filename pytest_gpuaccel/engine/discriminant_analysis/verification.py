"""How `--gpu-verify` judges a linear discriminant."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.verification import column_fits
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    ARBITRARY_DIRECTIONS,
    SAME,
    Finding,
    differs,
)

if TYPE_CHECKING:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis


def judge_fit(case: Comparison[LinearDiscriminantAnalysis]) -> Finding:
    """Compare only the directions that separate the classes, and ignore their signs."""
    if found := column_fits.unseen_gaps(case, "decision_function"):
        return differs(*found)
    ratios = getattr(case.theirs, "explained_variance_ratio_", None)
    if ratios is None or not (gaps := case.attribute_gaps(["scalings_"])):
        return SAME
    apart = -np.diff(ratios, prepend=np.inf, append=0) > np.sqrt(case.tolerance)
    distinct = np.flatnonzero(apart[:-1] & apart[1:])
    ours, theirs = (model.scalings_[:, distinct] for model in (case.ours, case.theirs))
    if case.gaps("", ours * np.sign((ours * theirs).sum(axis=0)), theirs):
        return differs(*gaps)
    # However the others are rotated, they must leave the classes' means as far apart.
    kept = np.flatnonzero(ratios > np.sqrt(case.tolerance))
    means = case.theirs.means_ - case.theirs.means_.mean(axis=0)
    lengths = [np.linalg.norm(means @ m.scalings_[:, kept]) for m in (case.ours, case.theirs)]
    is_cut_at_a_tie = len(kept) == len(ratios) and ratios.sum() < 1 - case.tolerance
    return (
        differs(*gaps) if case.gaps("", *lengths) and not is_cut_at_a_tie else ARBITRARY_DIRECTIONS
    )
