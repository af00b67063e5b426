"""The public interface for packages that add a backend, or place their own estimators' calls."""

from pytest_gpuaccel.backends.contract import ON_GPU, Backend, Extension, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.device.discovery import describe_gpu
from pytest_gpuaccel.errors import GpuUnavailableError
from pytest_gpuaccel.method_call import Fallback, MethodCall
from pytest_gpuaccel.results.records import Reason

__all__ = [
    "ON_GPU",
    "Backend",
    "Extension",
    "Fallback",
    "GpuUnavailableError",
    "MethodCall",
    "Reason",
    "Verdict",
    "Watch",
    "describe_gpu",
    "hookimpl",
]
