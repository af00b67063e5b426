"""Decides whether a command line runs a Python, which should then have reported."""

from __future__ import annotations

import ast
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path, PurePath
from typing import Any

# The `cwd` argument of `subprocess.Popen`.
Folder = str | bytes | os.PathLike[str] | None

_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
_EXITS_BEFORE_SITE = {"-V", "-VV", "--version", "-h", "--help"}
# -S, -I or -E, alone or among other flags that take no value.
_SKIPS_OUR_HOOKS = re.compile(r"-[bBdiOPqsuvx]*[SIE]")
_INERT_MODULES = {"json", "math", "platform", "sys", "sysconfig", "time"}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_OPERATOR = re.compile(r"[;&|()]+")


def words_of(command: object) -> list[str]:
    """Return the command's words. What is no command has none: its launcher raises for that."""
    try:
        if isinstance(command, str | bytes):
            return _split(os.fsdecode(command))
        words: Sequence[Any] = command if isinstance(command, Sequence) else [command]
        return [os.fsdecode(word) for word in words]
    except TypeError:
        return []


def may_have_run_estimator(command: object, cwd: Folder, search_path: Sequence[str]) -> bool:
    """Return whether a command from which no Python has reported could have made a call."""
    program = _without_env(words_of(command))
    is_one_liner = _is_python(program) and program[-2:-1] == ["-c"]
    if is_one_liner and all(word[:1] == "-" for word in program[1:-1]) and _is_inert(program[-1]):
        return False
    return runs_python(command, cwd, search_path)


def _is_inert(source: str) -> bool:
    """Return whether this code can load no other: it imports, and names, nothing that could."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return True
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    return imported <= _INERT_MODULES and names.isdisjoint(("__import__", "eval", "exec"))


def runs_python(command: object, cwd: Folder, search_path: Sequence[str]) -> bool:
    """Return whether a command from which no Python has reported is taken to have run one."""
    words = words_of(command)
    program = _without_env(words)
    if _is_python(program) or _is_python(_interpreter(program, cwd, search_path)):
        return True
    # Further along, the word may be a mere argument, or in a branch that was not taken. So it takes
    # a reason why that Python could not have reported.
    return any(
        _is_python(part[position:]) and _is_silenced(part[:position], part[position + 1 :])
        for part in _simple_commands(words)
        for position in range(len(part))
    )


def _split(line: str) -> list[str]:
    lexer = shlex.shlex(line.replace("\n", " ; "), posix=os.name == "posix", punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # an open quote
        return line.split()


def _simple_commands(words: list[str]) -> Iterator[list[str]]:
    part: list[str] = []
    for word in words:
        if _OPERATOR.fullmatch(word):
            yield part
            part = []
        elif part[1:] and PurePath(part[-2]).name in _SHELLS and part[-1].endswith("c"):
            yield from _simple_commands(_split(word))
        else:
            part.append(word)
    yield part


def _without_env(words: list[str]) -> list[str]:
    if words and PurePath(words[0]).name == "env":
        words = words[1:]
    return list(dropwhile(lambda word: word.startswith("-") or "=" in word, words))


def _is_python(words: list[str]) -> bool:
    program = PurePath(words[0]).name if words else ""
    return bool(_PYTHON.fullmatch(program)) and _EXITS_BEFORE_SITE.isdisjoint(words[1:2])


def _is_silenced(before: list[str], after: list[str]) -> bool:
    flags = takewhile(lambda word: word.startswith("-") and word not in ("-c", "-m"), after)
    return (
        any(map(_SKIPS_OUR_HOOKS.match, flags))
        or any(word.startswith("PYTHONPATH=") for word in before)
        or ("-i" in before and any(PurePath(word).name == "env" for word in before))
    )


def _interpreter(words: list[str], cwd: Folder, search_path: Sequence[str]) -> list[str]:
    """Return the command in the `#!` line of the program, if that is a script."""
    if not words:
        return []
    name = (
        str(Path(os.fsdecode(cwd or ""), words[0]).absolute()) if os.sep in words[0] else words[0]
    )
    try:
        if not (script := shutil.which(name, path=os.pathsep.join(search_path))):
            return []
        with Path(script).open("rb") as file:
            line = file.readline(512)
    except OSError:
        return []
    return _without_env(os.fsdecode(line[2:]).split()) if line.startswith(b"#!") else []
