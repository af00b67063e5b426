"""Each thing that the GPU mode needs, checked in turn, with the fix for what is missing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from pytest_gpuaccel.device import activity, discovery
from pytest_gpuaccel.errors import GpuAccelError, GpuUnavailableError, NoDriverError

# Each CUDA library, and the least work that loads it.
_LIBRARIES: dict[str, Callable[[Any], object]] = {
    "NVRTC": lambda cupy: cupy.ones(2) + 1,
    "cuBLAS": lambda cupy: cupy.eye(8) @ cupy.eye(8),
    "cuSOLVER": lambda cupy: cupy.linalg.eigh(cupy.eye(8)),
}


class Check(NamedTuple):
    """One line of `gpuaccel doctor`."""

    name: str
    # The GPU mode runs without what is "optional".
    status: Literal["ok", "failed", "optional"]
    # What was found; or what is wrong, and what to do.
    text: str
    # A shell command that fixes it, where there is one.
    command: str | None = None


def diagnose() -> list[Check]:
    """Check each thing that the GPU mode needs, in order."""
    checks = list(_required())
    return [*checks, _cupti(gpu_works=all(check.status == "ok" for check in checks))]


def _required() -> Iterator[Check]:
    cuda = None
    try:
        cuda = discovery.check_driver()
        yield Check("Driver", "ok", f"for CUDA {cuda}")
    except GpuAccelError as error:
        text = error.with_fix if isinstance(error, NoDriverError) else str(error)
        yield Check("Driver", "failed", text)
    try:
        discovery.check_wheels(cuda)
        cupy = discovery.import_cupy(cuda)
    except GpuUnavailableError as error:
        yield Check("CuPy", "failed", error.problem, error.command)
        return
    yield Check("CuPy", "ok", cupy.__version__)
    if cuda is not None:
        yield from _on_the_gpu(cupy, cuda)


def _on_the_gpu(cupy: Any, cuda: int) -> Iterator[Check]:
    try:
        name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
        free, total = (each >> 20 for each in cupy.cuda.runtime.memGetInfo())
    except Exception as error:
        fix = "check nvidia-smi, and free the GPU of other work"
        yield Check("GPU", "failed", f"CuPy cannot use it ({discovery.brief(error)}); {fix}")
        return
    yield Check("GPU", "ok", f"{name}, {free:,} of {total:,} MiB free")
    for library, use in _LIBRARIES.items():
        try:
            use(cupy)
            cupy.cuda.runtime.deviceSynchronize()
        except Exception as error:
            fix = discovery.install_command(_cuda_of(cupy) or cuda)
            yield Check(library, "failed", f"it does not work ({discovery.brief(error)})", fix)
            if library == "NVRTC":
                return  # the others' checks need it
        else:
            yield Check(library, "ok", "works")


def _cuda_of(cupy: Any) -> int | None:
    """Its libraries go by the installed wheel, which can be older than the driver."""
    try:
        return int(cupy.cuda.runtime.runtimeGetVersion()) // 1000
    except Exception:
        return None


def _cupti(*, gpu_works: bool) -> Check:
    try:
        activity.load_cupti()
        if gpu_works:
            with activity.delivering_to(lambda batch: None):
                return Check("CUPTI", "ok", "starts")
    except GpuAccelError as error:
        return Check("CUPTI", "optional", str(error))
    return Check("CUPTI", "ok", "installed")
