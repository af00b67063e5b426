"""Finding a usable GPU, or saying exactly what is missing."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
import time
from importlib import metadata
from typing import Any

from pytest_gpuaccel.device.files import real_files
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.errors import GpuUnavailableError, NoDriverError

# CUresult values, from cuda.h.
_STUB_LIBRARY = 34
_NO_DEVICE = 100
# CUdevice_attribute values, from cuda.h: the major and the minor compute capability.
_CAPABILITY_ATTRIBUTES = (75, 76)
# CUDA 13 cannot compile for Maxwell, Pascal or Volta, though its driver still runs them.
_OLDEST_FOR_CUDA_13 = (7, 5)
_WHEELS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")


@real_files()
def open_device(worker_index: int) -> Device:
    """Start a GPU: the current one for the main process, and the next ones for its workers."""
    began = time.perf_counter()
    cuda = check_driver()
    check_wheels(cuda)
    import_cupy(cuda)
    try:
        from pytest_gpuaccel.device.cuda import CudaDevice

        return CudaDevice(worker_index, began)
    except Exception as error:
        raise GpuUnavailableError(
            f"CuPy cannot compute on the GPU ({brief(error)}); "
            f"check nvidia-smi, and get the CUDA libraries with: {install_command(cuda)}"
        ) from error


def describe_gpu() -> str:
    """Return the first GPU's name, from the driver alone, or raise `GpuUnavailableError`."""
    check_driver()
    name = ctypes.create_string_buffer(256)
    if status := _load_driver().cuDeviceGetName(name, len(name), 0):
        raise GpuUnavailableError(
            f"the NVIDIA driver names no GPU (CUDA error {status}): check nvidia-smi"
        )
    return name.value.decode(errors="replace")


def has_gpu() -> bool:
    """Tell whether the driver sees a GPU. Asking starts CUDA."""
    try:
        check_driver()
    except GpuUnavailableError:
        return False
    return True


def install_command(cuda: int | None) -> str:
    """Return the pip command for the installed CuPy wheel, or else for the best one.

    A second wheel would overwrite the installed one.
    """
    installed = (major for major in (12, 13) if _is_installed(f"cupy-cuda{major}x"))
    return _install_cupy(next(installed, None) or _newest_usable(cuda))


def _install_cupy(cuda: int) -> str:
    return f"pip install 'cupy-cuda{cuda}x[ctk]'"


def cuda_for_wheels() -> int:
    """Return the major CUDA version to advise for a package that must work beside CuPy."""
    if _is_installed("cupy-cuda12x"):
        return 12
    try:
        return _newest_usable(check_driver())
    except GpuUnavailableError:
        return _newest_usable(None)


def _newest_usable(cuda: int | None) -> int:
    """Workers take every GPU in turn, so the oldest decides. With no driver, expect a new one."""
    if any(capability < _OLDEST_FOR_CUDA_13 for capability in _compute_capabilities()):
        return 12
    return min(cuda or 13, 13)


def _compute_capabilities() -> list[tuple[int, ...]]:
    """Of each GPU that the driver describes, once `check_driver` has started it."""

    def attribute(which: int, gpu: int) -> int:
        value = ctypes.c_int()
        _load_driver().cuDeviceGetAttribute(ctypes.pointer(value), which, gpu)
        return value.value

    found = (
        tuple(attribute(which, gpu) for which in _CAPABILITY_ATTRIBUTES)
        for gpu in range(_count_gpus())
    )
    return [capability for capability in found if capability[0]]


def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def is_cuda_initialized() -> bool:
    """Tell whether anything in this process has started CUDA. Asking does not start it."""
    return _count_gpus() > 0


def _count_gpus() -> int:
    """0 until `cuInit` has succeeded."""
    count = ctypes.c_int()
    try:
        status = _load_driver().cuDeviceGetCount(ctypes.pointer(count))
    except OSError:
        return 0
    return 0 if status else count.value


def check_driver() -> int:
    """Return the major CUDA version that the driver is for."""
    no_driver = NoDriverError("no NVIDIA driver")
    try:
        driver = _load_driver()
    except OSError:
        raise no_driver from None
    status = driver.cuInit(0)
    if status == _STUB_LIBRARY:
        raise no_driver
    if status == _NO_DEVICE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        fix = "check nvidia-smi" if visible is None else f"CUDA_VISIBLE_DEVICES is {visible!r}"
        raise GpuUnavailableError(f"the NVIDIA driver sees no GPU: {fix}")
    if status:
        raise GpuUnavailableError(
            f"the NVIDIA driver did not start (CUDA error {status}): check nvidia-smi"
        )
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.pointer(version))
    major = version.value // 1000
    if major < 12:
        raise GpuUnavailableError(f"the NVIDIA driver is for CUDA {major}: upgrade to 12 or later")
    return major


def check_wheels(cuda: int | None) -> None:
    """Raise unless the CuPy wheels suit `cuda`, the driver's major version if there is one."""
    wheels = [name for name in _WHEELS if _is_installed(name)]
    if len(wheels) > 1:
        problem = f"{' and '.join(wheels)} overwrite each other"
    elif wheels == ["cupy-cuda13x"] and cuda == 12:
        problem = "cupy-cuda13x needs a newer driver than this one, which is for CUDA 12"
    elif wheels == ["cupy-cuda13x"] and (
        (newest := max(_compute_capabilities(), default=_OLDEST_FOR_CUDA_13)) < _OLDEST_FOR_CUDA_13
    ):
        problem = f"cupy-cuda13x cannot compile for compute capability {newest[0]}.{newest[1]}"
    else:
        return
    raise GpuUnavailableError(
        problem, f"pip uninstall -y {' '.join(wheels)} && {_install_cupy(_newest_usable(cuda))}"
    )


def import_cupy(cuda: int | None) -> Any:
    """Import CuPy, or raise an error that says what to install."""
    try:
        return importlib.import_module("cupy")
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        problem = "is not installed" if missing else f"does not import ({brief(error)})"
        fix = install_command(cuda)
        if not missing and _is_installed("cupy-cuda12x") and _major_version("cuda-bindings") >= 13:
            problem += ", and cuda-bindings is for CUDA 13 where CuPy is for CUDA 12"
            fix = f"pip uninstall -y cupti-python cuda-bindings && {fix}"
        raise GpuUnavailableError(f"CuPy {problem}", fix) from error


def _major_version(distribution: str) -> int:
    """0 if it is not installed."""
    found = metadata.distributions(name=distribution)
    return next((int(each.version.partition(".")[0]) for each in found), 0)


def _is_installed(distribution: str) -> bool:
    return any(True for _ in metadata.distributions(name=distribution))


def brief(error: Exception) -> str:
    """Shorten an error to what fits in one line of a message."""
    return f"{type(error).__name__}: {' '.join(str(error).replace('=', ' ').split())[:200]}"
