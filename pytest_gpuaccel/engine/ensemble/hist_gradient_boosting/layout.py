"""The records of records.cuh, as NumPy reads and writes them."""

from __future__ import annotations

import numpy as np

BINS = 256
GROUP = 8
SUMS = 3
FIRST_KEPT = 4


def _fields(dtype: str, names: str) -> list[tuple[str, str]]:
    return [(name, dtype) for name in names.split()]


COLUMN = np.dtype(_fields("i4", "bins has_missing is_categorical direction"))
SPLIT = np.dtype(
    _fields("f8", "gain left_value right_value")
    + _fields("i4", "feature left_rows")
    + _fields("i2", "bin missing_left is_categorical unused")
    + _fields("(8,)u4", "categories")
)
NODE = np.dtype(
    _fields("f8", "value lower upper")
    + _fields("i4", "start rows depth parent left slot is_searched is_summed")
    + SPLIT.descr
)
TREE = np.dtype(
    _fields("f8", "l2")
    + _fields("i4", "rows features groups missing_bin min_leaf max_depth max_leaves slots")
    + _fields("i4", "limb_bits has_unit_hessians")
    + _fields("(2,)f8", "scales")
    + _fields("i4", "size is_growing steps waiting used_slots finished_blocks")
    + _fields("(2,)i4", "placed")
)
