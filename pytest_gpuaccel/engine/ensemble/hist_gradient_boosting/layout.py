"""The constants and structs of records.cuh, as NumPy reads and writes them."""

from __future__ import annotations

import numpy as np

BINS = 256
FEATURES_PER_GROUP = 8
N_SUMS = 3
FIRST_KEPT_SLOT = 4


def _fields(dtype: str, names: str) -> list[tuple[str, str]]:
    return [(name, dtype) for name in names.split()]


FEATURE_INFO = np.dtype(_fields("i4", "n_bins has_missing is_categorical monotonic_cst"))
SPLIT_INFO = np.dtype(
    _fields("f8", "gain left_value right_value")
    + _fields("i4", "feature n_left_rows")
    + _fields("i2", "bin missing_go_to_left is_categorical unused")
    + _fields("(8,)u4", "categories")
)
NODE = np.dtype(
    _fields("f8", "value lower upper")
    + _fields("i4", "start n_rows depth parent left slot is_searched is_built_from_rows")
    + SPLIT_INFO.descr
)
TREE_STATE = np.dtype(
    _fields("f8", "l2_regularization")
    + _fields("i4", "n_rows n_features n_groups missing_bin")
    + _fields("i4", "min_samples_leaf max_depth max_leaf_nodes n_slots")
    + _fields("i4", "limb_bits has_unit_hessians")
    + _fields("(2,)f8", "scales")
    + _fields("i4", "size is_growing n_steps heap_size n_used_slots n_finished_blocks")
    + _fields("(2,)i4", "n_partitioned")
)
