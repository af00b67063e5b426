"""Writing report files, so that an interrupted write leaves the old file whole."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
import uuid
from pathlib import Path

from pytest_gpuaccel.errors import GpuAccelError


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
    data = text.encode("utf-8", "backslashreplace")
    try:
        if _is_stream(path):
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise _cannot_write(path, error) from None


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
    """A pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return path.is_char_device() or path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd"))


def _cannot_write(path: Path, error: Exception) -> GpuAccelError:
    cause = getattr(error, "strerror", None) or error
    return GpuAccelError(f"cannot write {str(path)!r}: {cause}")
