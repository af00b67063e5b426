"""How `--gpu-verify` judges an isolation forest."""

from __future__ import annotations

from sklearn.ensemble import IsolationForest

from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import SAME, Finding, differs


def judge_fit(case: Comparison[IsolationForest]) -> Finding:
    """Require scikit-learn's very trees. A node tries one split, so there are no ties to break."""
    pairs = zip(case.ours.estimators_, case.theirs.estimators_, strict=True)
    for number, (ours, theirs) in enumerate(pairs):
        if not tree.is_same_tree(ours.tree_, theirs.tree_):
            return differs(f"tree {number} differs")
    return SAME


VERIFIER = Verifier(tolerances=tree.TOLERANCES, judge_fit=judge_fit)
