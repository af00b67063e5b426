"""The IPython extension: dispatch for the whole kernel, and a profile of one cell."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from pytest_gpuaccel import api
from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.errors import GpuAccelError

# Each magic, and whether it follows lines.
_MAGICS = {"gpuaccel.profile": False, "gpuaccel.line_profile": True}
_HELP = """Run the cell accelerated, and show where its scikit-learn calls ran{lines}.

Usage: %%{name} [--kernels] [VARIABLE]

--kernels also lists what the GPU ran, and needs the `cupti` extra. VARIABLE gets the `Profile`.
"""


def load(shell: Any) -> None:
    """Switch dispatch on, and register the cell magics."""
    if context.process.installed.dispatcher is None:  # an earlier `install()` keeps its settings
        try:
            api.install()
        except GpuAccelError as error:
            raise UsageError(str(error)) from None
    for name, lines in _MAGICS.items():
        magic = partial(_profile_cell, shell, lines)
        magic.__doc__ = _HELP.format(name=name, lines=", line by line" * lines)
        shell.register_magic_function(magic, "cell", name)


def unload(shell: Any) -> None:
    """Switch dispatch off, and remove the cell magics."""
    api.uninstall()
    for name in _MAGICS:
        shell.magics_manager.magics["cell"].pop(name, None)


def _profile_cell(shell: Any, lines: bool, arguments: str, cell: str) -> Any:
    words = arguments.partition("#")[0].split()
    names = [word for word in words if word != "--kernels"]
    if len(names) > 1 or not all(name.isidentifier() for name in names):
        raise UsageError(f"expected [--kernels] [VARIABLE], got {arguments!r}")
    statements, last_expression = _compiled(shell, cell)
    result = api.profile(lines=lines, kernels="--kernels" in words)
    try:
        result.__enter__()
    except GpuAccelError as error:
        raise UsageError(str(error)) from None
    try:
        exec(statements, shell.user_global_ns, shell.user_ns)
        return last_expression and eval(last_expression, shell.user_global_ns, shell.user_ns)
    finally:
        result.__exit__()
        shell.user_ns.update(dict.fromkeys(names, result))
        display(result)


def _compiled(shell: Any, cell: str) -> tuple[Any, Any]:
    """Compile a cell as IPython would. A last expression is kept apart, as the cell's value."""
    # Numbered as in the editor, where the magic is the first line and blank lines count.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (1 + blank_lines) + shell.transform_cell(cell)
    filename = shell.compile.cache(source, len(shell.history_manager.input_hist_raw) - 1)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename))
    shows_value = (
        tree.body and isinstance(tree.body[-1], ast.Expr) and not cell.rstrip().endswith(";")
    )
    last = tree.body.pop() if shows_value else None
    return (
        shell.compile(tree, filename, "exec"),
        last and shell.compile(ast.Expression(last.value), filename, "eval"),
    )
