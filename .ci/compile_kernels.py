"""Compile every kernel with NVRTC, in both precisions. Needs the `nvrtc` extra, and no GPU."""

from __future__ import annotations

import sys
from pathlib import Path

from cuda.bindings import nvrtc

import pytest_gpuaccel
from pytest_gpuaccel.device.interface import Kernel

# The oldest architecture that CUDA 13 supports, and Hopper.
ARCHITECTURES = ("sm_75", "sm_90")


def complaints(kernel: Kernel, dtype: str, architecture: str) -> str:
    """Errors and warnings alike."""
    source, name = kernel.code(dtype).encode(), kernel.source.name.encode()
    _, program = nvrtc.nvrtcCreateProgram(source, name, 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 1, [f"-arch={architecture}".encode()])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    text = log.decode().strip("\0 \n")
    return text or ("" if status == nvrtc.nvrtcResult.NVRTC_SUCCESS else str(status))


def main() -> int:
    sources = sorted(Path(pytest_gpuaccel.__file__).parent.rglob("*.cu"))
    problems = [
        f"{source.name} ({dtype}, {architecture}):\n{text}"
        for source in sources
        for dtype in ("float32", "float64")
        for architecture in ARCHITECTURES
        if (text := complaints(Kernel(source), dtype, architecture))
    ]
    print("\n".join(problems) or f"Compiled {len(sources)} kernels")
    return 1 if problems or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
