"""Names for tests and collectors that tell them apart where pytest's node ids do not."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest


def name_of(node: pytest.Item | pytest.Collector) -> str:
    """Its node id, with its path from the rootdir: pytest shortens one that lies outside."""
    root = node.config.rootpath
    if node.path.is_relative_to(root):
        return node.nodeid
    _, separator, rest = node.nodeid.partition("::")
    return f"{Path(os.path.relpath(node.path, root)).as_posix()}{separator}{rest}"


def renamed(items: Sequence[pytest.Item]) -> dict[pytest.Item, str]:
    """A name of its own for each test that shares its node id. It is the same in every worker."""
    ids = Counter(item.nodeid for item in items)
    names, taken = {}, Counter[str]()
    for item in items:
        if ids[item.nodeid] > 1:
            taken[name := name_of(item)] += 1
            names[item] = name if taken[name] == 1 else f"{name} #{taken[name]}"
    return names
