"""Reads stored files within limits, and writes so that a failure leaves the old one whole."""

from __future__ import annotations

import errno
import json
import linecache
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.results.records import ELSEWHERE, split_site

_MAX_SOURCE_COLUMNS = 200
_BLOCK_BYTES = 1 << 20


def exists(path: Path) -> bool:
    """Return whether it exists, with no error for a name that no file could have."""
    return os.path.exists(path)  # noqa: PTH110


def read_text(path: Path, max_bytes: int) -> str:
    """Read a file in UTF-8, with or without a BOM, or in the UTF-16 of PowerShell's `>`."""
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            data = bytearray()
            # In blocks, since `read(n)` reserves n bytes at once, and a pipe has no size.
            while not too_large and (block := file.read(_BLOCK_BYTES)):
                data += block
                too_large = len(data) > max_bytes
        if too_large:
            cause = f"it is larger than the limit of {max_bytes >> 20} MiB"
        else:
            return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not UTF-8 text: save the file as UTF-8"
    except OSError as error:
        cause = str(error.strerror)
    raise GpuAccelError(f"cannot read {str(path)!r}: {cause}")


def locate(root: Path, file: str) -> str:
    """Return the path of a site's file. `linecache` looks for a relative one along `sys.path`."""
    return file.removeprefix(ELSEWHERE) if file.startswith(ELSEWHERE) else str(root / file)


def read_sources(sites: Iterable[str], path_of: Callable[[str], str]) -> dict[str, str]:
    """Return the line at each site that has one. `path_of` turns a site's file into a path."""
    places = {site: split_site(site) for site in sites}
    paths = {file: path_of(file) for file in {file for file, _ in places.values()}}
    for path in paths.values():
        linecache.checkcache(path)
    lines = {site: linecache.getline(paths[file], line) for site, (file, line) in places.items()}
    return {
        site: text.strip()[:_MAX_SOURCE_COLUMNS] for site, text in lines.items() if text.strip()
    }


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raise unless each output is writable, and overwrites no other and no input."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.realpath(path) in taken and not _is_stream(path):
            raise GpuAccelError(f"cannot write {str(path)!r}: another option uses that file")
        taken.add(os.path.realpath(path))


def check_writable(path: Path) -> None:
    """Raise now what writing would raise later, leaving nothing behind."""
    try:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if not _is_stream(path):
            folder = next(parent for parent in path.resolve().parents if parent.exists())
            # A name of our choosing, since some file systems accept unnamed files alone.
            tempfile.NamedTemporaryFile(dir=folder).close()
    except (OSError, ValueError, RuntimeError) as error:
        raise _cannot_write(path, error) from None


def write_atomically(path: Path, text: str) -> None:
    """Replace the file in one step, or append to a pipe or a device."""
    data = text.encode("utf-8", "backslashreplace")
    try:
        if _is_stream(path):
            _append_to_stream(path, data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise _cannot_write(path, error) from None


def _append_to_stream(path: Path, data: bytes) -> None:
    # Opened again, a redirected stream would get an offset of its own, and be overwritten.
    descriptor = {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))
    sys.stdout.flush()
    with open(os.dup(descriptor) if descriptor else path, "ab") as stream:  # noqa: PTH123
        stream.write(data)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".gpuaccel-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Return whether it is a pipe or a device such as /dev/stdout, which must never be replaced."""
    return path.is_char_device() or path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd"))


def _cannot_write(path: Path, error: Exception) -> GpuAccelError:
    cause = getattr(error, "strerror", None) or error
    return GpuAccelError(f"cannot write {str(path)!r}: {cause}")
