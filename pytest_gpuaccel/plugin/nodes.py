"""Names tests and collectors, so as to tell them apart where pytest's node ids do not."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_gpuaccel.results.records import ELSEWHERE


def name_of(node: pytest.Item | pytest.Collector) -> str:
    """Return its node id, with its path from the rootdir: pytest shortens one that lies outside."""
    root = node.config.rootpath
    if f"{node.path}{os.sep}".startswith(os.path.join(root, "")):  # noqa: PTH118  (for every test)
        return node.nodeid
    _, separator, rest = node.nodeid.partition("::")
    _, is_installed, inner = node.path.as_posix().rpartition("/site-packages/")
    file = ELSEWHERE + inner if is_installed else Path(os.path.relpath(node.path, root)).as_posix()
    return f"{file}{separator}{rest}"


def renamed(items: Sequence[pytest.Item]) -> dict[pytest.Item, str]:
    """Return a name for each test whose node id could be another's, here or in another shard."""
    names, taken = {}, Counter[str]()
    for item in items:
        taken[name := name_of(item)] += 1
        if name != item.nodeid or taken[name] > 1:
            names[item] = name if taken[name] == 1 else f"{name} #{taken[name]}"
    return names
