"""Decision trees. Start at `decision_tree.py`. The other names here are for the ensembles."""

from pytest_gpuaccel.engine.tree._sklearn import fit_root, get_nodes, set_nodes
from pytest_gpuaccel.engine.tree.decision_tree import SPECS
from pytest_gpuaccel.engine.tree.fitting import fit_trees, parameters_of
from pytest_gpuaccel.engine.tree.growth import BatchGrower, PackedTrees, RowValues, Splitter
from pytest_gpuaccel.engine.tree.inputs import (
    allows_nan,
    checked_weights,
    load_training_rows,
    validate,
)
from pytest_gpuaccel.engine.tree.layout import FlatTree
from pytest_gpuaccel.engine.tree.limits import RULES, SHARED_PARAMETERS, check_tree_call
from pytest_gpuaccel.engine.tree.prediction import (
    apply_trees,
    classifier_methods,
    collect_votes,
    regressor_methods,
    upload_trees,
)
from pytest_gpuaccel.engine.tree.sampling import MAX_SEED, Sampling, Seeds
from pytest_gpuaccel.engine.tree.structs import (
    DataShape,
    FitSettings,
    ForestBuffers,
    TreeParameters,
)
from pytest_gpuaccel.engine.tree.traversal import DeviceForest
from pytest_gpuaccel.engine.tree.verification.judge import (
    TOLERANCES,
    encoded_targets,
    float32_features,
    is_same_tree,
    judge_tree,
    judge_trees,
)
from pytest_gpuaccel.engine.tree.verification.node_checks import is_well_formed
from pytest_gpuaccel.engine.tree.verification.nodes import Float32Matrix, TrainingRows

__all__ = [
    "MAX_SEED",
    "RULES",
    "SHARED_PARAMETERS",
    "SPECS",
    "TOLERANCES",
    "BatchGrower",
    "DataShape",
    "DeviceForest",
    "FitSettings",
    "FlatTree",
    "Float32Matrix",
    "ForestBuffers",
    "PackedTrees",
    "RowValues",
    "Sampling",
    "Seeds",
    "Splitter",
    "TrainingRows",
    "TreeParameters",
    "allows_nan",
    "apply_trees",
    "check_tree_call",
    "checked_weights",
    "classifier_methods",
    "collect_votes",
    "encoded_targets",
    "fit_root",
    "fit_trees",
    "float32_features",
    "get_nodes",
    "is_same_tree",
    "is_well_formed",
    "judge_tree",
    "judge_trees",
    "load_training_rows",
    "parameters_of",
    "regressor_methods",
    "set_nodes",
    "upload_trees",
    "validate",
]
