"""Running a CUDA kernel's own source on the CPU."""

import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_gpuaccel.device.kernels import BLOCK_THREADS, pack

HEADER = Path(__file__).with_name("emulator.h")
CACHE = Path(__file__).parents[2] / "build" / "emulated"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
FLAGS = [
    *("-std=c++17", "-O1", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-pipe", "-fno-exceptions", "-fno-threadsafe-statics"),
    "-U_FORTIFY_SOURCE",  # under which longjmp refuses to change stacks
    "-fvisibility=hidden",  # or a kernel's variants would share their statics
]
# Without the C++ library, which no kernel calls, and which takes the linker long to read.
LINKING = ["-shared", "-nodefaultlibs", "-lm", "-lc", "-lgcc"]
ENTRY = """
extern "C" __attribute__((visibility("default")))
int launch(int blocks, int copy, int copies, int given, const char* arguments) {{
  return emulator::launch({}, blocks, copy, copies, given, arguments);
}}
"""
FAULTS = {1: "got the wrong number of arguments", 2: "has a barrier that some threads missed"}

_one_at_a_time = threading.Lock()


def _cached(suffix, *inputs):
    return CACHE / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]}{suffix}"


@contextmanager
def _writing(path):
    """It appears whole or not at all, since other workers may be at it too."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


@functools.cache
def _header():
    """A copy, with the compiler's precompiled form beside it, which halves each kernel's time."""
    source = HEADER.read_text()
    header = _cached(".h", COMPILER, FLAGS, source)
    if not header.exists():
        with _writing(header) as copy:
            copy.write_text(source)
    if not (precompiled := header.with_suffix(".h.gch")).exists():
        with _writing(precompiled) as built:
            subprocess.run([*COMPILER, *FLAGS, "-x", "c++-header", header, "-o", built], check=True)
    return header


@functools.cache
def _compiled(kernel, dtype):
    if not shutil.which(COMPILER[0]):
        pytest.skip("needs a C++ compiler, to run a CUDA kernel on the CPU")
    source = kernel.code(dtype) + ENTRY.format(kernel.name)
    library = _cached(".so", _header().name, LINKING, source)
    if not library.exists():
        command = [*COMPILER, *FLAGS, "-include", _header(), "-x", "c++", "-", *LINKING]
        with _writing(library) as built:
            subprocess.run([*command, "-o", built], input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


def _run(library, kernel, threads, args, copy=0, copies=1):
    blocks = -(-threads // BLOCK_THREADS)
    packed = pack(args, lambda array: array.ctypes.data)
    if fault := library.launch(blocks, copy, copies, len(packed), packed):
        pytest.fail(f"{kernel.name} {FAULTS[fault]}")


def launch(kernel, dtype, threads, *args):
    with _one_at_a_time:
        _run(_compiled(kernel, dtype), kernel, threads, args)


def launch_side_by_side(kernel, dtype, threads, *args, copies=3):
    """For blocks that work together. Each copy of the library has shared memory of its own."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(copies) as pool:
        built = _compiled(kernel, dtype)._name
        libraries = [ctypes.CDLL(shutil.copy(built, f"{folder}/{i}.so")) for i in range(copies)]
        runs = [
            pool.submit(_run, library, kernel, threads, args, copy, copies)
            for copy, library in enumerate(libraries)
        ]
        for run in runs:
            run.result()
