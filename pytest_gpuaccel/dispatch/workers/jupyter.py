"""Finds which notebook a process is being started for, so that its kernel can be told."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import pairwise
from pathlib import Path
from typing import Any

from pytest_gpuaccel.dispatch.functions import once_imported
from pytest_gpuaccel.dispatch.workers.commands import Folder
from pytest_gpuaccel.dispatch.workers.patching import patch, patch_coroutine

_SUFFIX = ".ipynb"

_test_notebook: Path | None = None
_starting: ContextVar[Path | None] = ContextVar("gpuaccel_notebook", default=None)
# The file of each notebook that nbformat has read, by `id`: a notebook is a dict, with no hash.
_files: dict[int, Path] = {}


def begin_test(path: Path) -> None:
    """Note the test's file, which under nbmake, nbval and their like is its notebook."""
    global _test_notebook
    _test_notebook = path if path.suffix == _SUFFIX else None


def notebook_for(command: Sequence[str], cwd: Folder) -> Path | None:
    """Return the notebook that a process starting now will run, as far as that can be known."""
    return _starting.get() or _test_notebook or _named_in(command, cwd)


def _named_in(command: Sequence[str], cwd: Folder) -> Path | None:
    names = [
        word
        for before, word in pairwise(command)
        if word.endswith(_SUFFIX) and not word.startswith("-") and before != "--output"
    ]
    # papermill's second is its output. Of several for any other program, we cannot tell which runs.
    if len(names) == 1 or (names and any(Path(word).stem == "papermill" for word in command)):
        return Path(os.fsdecode(cwd or ""), names[0]).absolute()
    return None


def patch_notebook_runners() -> None:
    """Patch nbformat and nbclient, each once it is imported."""
    once_imported("nbformat", _patch_nbformat, key=f"{__name__}.nbformat")
    once_imported("nbclient", _patch_nbclient, key=f"{__name__}.nbclient")


def _patch_nbformat() -> None:
    patch(sys.modules["nbformat"], "read", _read)


def _patch_nbclient() -> None:
    """Patch the client that papermill, nbconvert and testbook subclass to run notebooks."""
    client = sys.modules["nbclient"].NotebookClient
    patch(client, "start_new_kernel", _start_kernel)
    patch_coroutine(client, "async_start_new_kernel", _start_kernel_async)


def _read(read: Callable[..., Any], fp: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    notebook = read(fp, *args, **kwargs)
    with suppress(TypeError):  # a stream with no name
        name = fp if isinstance(fp, os.PathLike) else getattr(fp, "name", fp)
        path = Path(os.fsdecode(name)).absolute()
        weakref.finalize(notebook, _files.pop, id(notebook), None)
        _files[id(notebook)] = path
    return notebook


def _start_kernel(start: Callable[..., Any], client: object, **options: object) -> Any:
    with _starting_for(client):
        return start(client, **options)


async def _start_kernel_async(start: Callable[..., Any], client: Any, **options: Any) -> Any:
    with _starting_for(client):
        return await start(client, **options)


@contextmanager
def _starting_for(client: object) -> Iterator[None]:
    token = _starting.set(_file_of(client))
    try:
        yield
    finally:
        _starting.reset(token)


def _file_of(client: Any) -> Path | None:
    if path := _files.get(id(client.nb)):
        return path
    # A notebook that papermill once wrote keeps the name of its input, so only its client's counts.
    by_papermill = type(client).__module__.startswith("papermill.")
    if by_papermill and (name := client.nb.metadata.get("papermill", {}).get("input_path")):
        return Path(name).absolute() if isinstance(name, str) else None
    exported = (client.resources or {}).get("metadata", {})  # as nbconvert's exporters fill it
    if exported.get("modified_date") and exported.get("name"):
        return Path(exported.get("path", ""), exported["name"] + _SUFFIX).absolute()
    return None
