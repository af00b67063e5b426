"""Compile every kernel with NVRTC, and every header by itself, as an editor would open it.

It needs the `nvrtc` extra, and no GPU.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cuda.bindings import nvrtc

import pytest_gpuaccel
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.registry import supported_estimators

# From the oldest that CUDA 13 supports to Hopper.
ARCHITECTURES = ("sm_75", "sm_90", "sm_80", "sm_86", "sm_89")


def declared_kernels() -> set[Kernel]:
    supported_estimators()  # imports them
    modules = [module for name, module in sys.modules.items() if name.startswith("pytest_gpuaccel")]
    return {value for each in modules for value in vars(each).values() if type(value) is Kernel}


def builds(kernel: Kernel) -> Iterator[tuple[Kernel, str | None, str]]:
    """Each kernel meets each architecture, in a spread of its forms; with --all, in every form."""
    forms = [(kernel.variant(i), dtype) for i in range(kernel.variants) for dtype in kernel.dtypes]
    if "--all" in sys.argv:
        yield from ((*form, architecture) for form in forms for architecture in ARCHITECTURES)
        return
    # A step with no factor in common with the number of dtypes, criteria or metrics.
    for i, architecture in enumerate(ARCHITECTURES):
        yield *forms[7 * i % len(forms)], architecture


def complaints(build: tuple[Kernel, str | None, str]) -> str:
    """Errors and warnings alike."""
    kernel, dtype, architecture = build
    source, name = kernel.code(dtype).encode(), kernel.source.name.encode()
    _, program = nvrtc.nvrtcCreateProgram(source, name, 0, [], [])
    # Optimizing takes three quarters of the time, and gives no diagnostics.
    options = [f"-arch={architecture}".encode()] + [b"-Ofc=max"] * ("--all" not in sys.argv)
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    text = log.decode().strip("\0 \n")
    if kernel.source.suffix == ".cuh" and status == nvrtc.nvrtcResult.NVRTC_SUCCESS:
        return ""  # its warnings are of names that only a kernel uses
    text = text or ("" if status == nvrtc.nvrtcResult.NVRTC_SUCCESS else str(status))
    return text and f"{kernel.name} (variant {kernel.chosen}, {dtype}, {architecture}):\n{text}"


def main() -> int:
    kernels = declared_kernels()
    package = Path(pytest_gpuaccel.__file__).parent
    sources = set(package.rglob("*.cu"))
    problems = [f"{path} is never launched" for path in sources - {k.source for k in kernels}]
    wanted = [build for kernel in sorted(kernels) for build in builds(kernel)]
    wanted += [
        (Kernel(header), None, ARCHITECTURES[0]) for header in sorted(package.rglob("*.cuh"))
    ]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        problems += filter(None, threads.map(complaints, wanted))
    print("\n".join(problems) or f"Compiled {len(kernels)} kernels and their headers")
    return 1 if problems or not kernels else 0


if __name__ == "__main__":
    sys.exit(main())
