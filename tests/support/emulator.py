"""Running a CUDA kernel's own source on the CPU, for kernels too intricate for a NumPy twin."""

import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

from pytest_gpuaccel.device.interface import BLOCK_THREADS

HEADER = Path(__file__).with_name("emulator.h")
CACHE = Path(__file__).parents[2] / "build" / "emulated"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
FLAGS = [
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"),
    "-U_FORTIFY_SOURCE",  # under which longjmp refuses to change stacks
    "-fvisibility=hidden",  # or a kernel's variants would share their statics
]
ENTRY = """
extern "C" __attribute__((visibility("default")))
int launch(int blocks, int given, const long long* arguments) {{
  return emulator::launch({}, blocks, given, arguments);
}}
"""
FAULTS = {1: "got the wrong number of arguments", 2: "has a barrier that some threads missed"}

_one_at_a_time = threading.Lock()


@functools.cache
def _compiled(kernel, dtype):
    if not shutil.which(COMPILER[0]):
        pytest.skip("needs a C++ compiler, to run a CUDA kernel on the CPU")
    source = HEADER.read_text() + kernel.code(dtype) + ENTRY.format(kernel.name)
    command = [*COMPILER, *FLAGS, "-x", "c++", "-"]
    library = CACHE / f"{hashlib.sha256(repr((command, source)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:  # other workers may be at it too
            built = Path(folder, "kernel.so")
            subprocess.run([*command, "-o", built], input=source, text=True, check=True)
            built.replace(library)
    return ctypes.CDLL(str(library))


def _bits(argument):
    if isinstance(argument, np.ndarray):
        return struct.pack("q", argument.ctypes.data)
    return struct.pack("d" if isinstance(argument, float) else "q", argument or 0)


def launch(kernel, dtype, threads, *args):
    with _one_at_a_time:
        library = _compiled(kernel, dtype)
        fault = library.launch(-(-threads // BLOCK_THREADS), len(args), b"".join(map(_bits, args)))
    if fault:
        pytest.fail(f"{kernel.name} {FAULTS[fault]}")
