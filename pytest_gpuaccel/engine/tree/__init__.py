"""Decision trees. Start at `decision_tree.py`. The other names here are for the forests."""

from pytest_gpuaccel.engine.tree._sklearn import fit_root
from pytest_gpuaccel.engine.tree.decision_tree import SPECS
from pytest_gpuaccel.engine.tree.fitting import fit_trees
from pytest_gpuaccel.engine.tree.inputs import checked_weights, load_training_rows, validate
from pytest_gpuaccel.engine.tree.limits import RULES, SHARED_PARAMETERS, check_tree_call
from pytest_gpuaccel.engine.tree.prediction import (
    apply_trees,
    classifier_methods,
    collect_votes,
    regressor_methods,
    upload_trees,
)
from pytest_gpuaccel.engine.tree.sampling import MAX_SEED, Sampling, Seeds
from pytest_gpuaccel.engine.tree.verification.judge import (
    TOLERANCES,
    encoded_targets,
    float32_features,
    judge_trees,
)
from pytest_gpuaccel.engine.tree.verification.nodes import Float32Matrix

__all__ = [
    "MAX_SEED",
    "RULES",
    "SHARED_PARAMETERS",
    "SPECS",
    "TOLERANCES",
    "Float32Matrix",
    "Sampling",
    "Seeds",
    "apply_trees",
    "check_tree_call",
    "checked_weights",
    "classifier_methods",
    "collect_votes",
    "encoded_targets",
    "fit_root",
    "fit_trees",
    "float32_features",
    "judge_trees",
    "load_training_rows",
    "regressor_methods",
    "upload_trees",
    "validate",
]
