"""Names a notebook's cells, which Jupyter compiles under the names of temporary files."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

# Newer releases of cloudpickle give the first name to every function that they send by value.
_CELL_FILE = re.compile(r"^<dynamic-code>$|[/\\]ipykernel_\d+[/\\]\d+\.py$")

# In a kernel and its descendants: the notebook that its parent runs in it, if that is known.
running: str | None = None


def cell_name(filename: str) -> str | None:
    """Return `notebooks/a.ipynb:In[3]`, `In[3]` in an unnamed notebook, or None for other files."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if named := shell and shell.compile.format_code_name(filename):
        return f"{running}:{named[1]}" if running else named[1]
    if running and _CELL_FILE.search(filename):
        return f"{running}:In[?]"  # a worker has the cell's function, and not its number
    return None


def name_of(notebook: Path | None, root: Path) -> str | None:
    """Return the path as a site shows it: relative to `root`, with `..` where it lies outside."""
    if notebook is None:
        return None
    try:
        return Path(os.path.relpath(notebook, root)).as_posix()
    except ValueError:  # on another drive
        return notebook.as_posix()
