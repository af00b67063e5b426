"""Reads the user's files as statements, so that one of several lines is profiled as one."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from pytest_gpuaccel.dispatch.sites import is_library_file
from pytest_gpuaccel.results.detail import MODULE_LEVEL

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCK_FIELDS = ("body", "handlers", "orelse", "finalbody", "cases")
_MAX_LINES, _MAX_COLUMNS = 8, 200
# What ends a header's lines and is no part of it.
_FILLER = re.compile(r"\s*(#.*)?\s*")


@dataclass(frozen=True, eq=False, slots=True)
class SourceStatement:
    """A statement, or the header of one that has a body."""

    filename: str
    line: int
    function: str
    source: str
    # The last line of a `with` statement's body, after which Python returns to the statement.
    returns_after: int = 0


SourceFile = dict[int, SourceStatement]

_files: dict[str, SourceFile | None] = {}


def forget_files() -> None:
    """Empty the cache, since a notebook can edit and reload a module between two profiles."""
    _files.clear()


def statements_of(code: CodeType) -> SourceFile | None:
    """Return its file's statements, or None for library code, a comprehension or a class body."""
    statements = statements_in(code.co_filename)
    if statements is None or code.co_name == MODULE_LEVEL:
        return statements
    is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
    return statements if is_function else None


def statements_in(filename: str) -> SourceFile | None:
    """Return the statement at each line, or None for a library's file or an unreadable one."""
    try:
        return _files[filename]
    except KeyError:
        is_users = filename != "<string>" and not is_library_file(filename)
        return _files.setdefault(filename, _read(filename) if is_users else None)


def _read(filename: str) -> SourceFile | None:
    linecache.checkcache(filename)
    lines = linecache.getlines(filename)
    try:
        with warnings.catch_warnings(action="ignore"):  # they were given when it was compiled
            tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError, RecursionError):
        return None
    statements: SourceFile = {}
    for node, function in _walk(tree, MODULE_LEVEL):
        first, last = _header(node)
        shown = [line.rstrip()[:_MAX_COLUMNS] for line in lines[first - 1 : last]]
        while len(shown) > 1 and _FILLER.fullmatch(shown[-1]):
            shown.pop()
        if len(shown) > _MAX_LINES:
            shown[_MAX_LINES - 1 :] = [f"{' ' * node.col_offset}    ..."]
        ends = node.end_lineno or 0 if isinstance(node, ast.With | ast.AsyncWith) else 0
        statement = SourceStatement(filename, first, function, "\n".join(shown), ends)
        for line in range(first, last + 1):
            statements.setdefault(line, statement)
    return statements or None


def _walk(parent: ast.AST, function: str) -> Iterator[tuple[ast.stmt, str]]:
    for node in _children(parent):
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # a docstring
            yield node, function
        inner = function
        if isinstance(node, _DEFINITIONS):
            inner = node.name if function == MODULE_LEVEL else f"{function}.{node.name}"
        yield from _walk(node, inner)


def _children(parent: ast.AST) -> list[ast.stmt]:
    for case in getattr(parent, "cases", ()):  # which alone have no place of their own
        vars(case).update(lineno=case.pattern.lineno, col_offset=case.pattern.col_offset)
    return [node for name in _BLOCK_FIELDS for node in getattr(parent, name, ())]


def _header(node: ast.stmt) -> tuple[int, int]:
    """Return its first and last lines, short of any body."""
    body = _children(node)
    last = _first_line(body[0]) - 1 if body else node.end_lineno
    return _first_line(node), max(last or 0, node.lineno)


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
