"""Data that libraries other than CuPy hold on a GPU.

That is torch's tensors, cuDF's frames, and any array with DLPack or `__cuda_array_interface__`.
Only a function that is given such data imports CuPy, and none imports torch or cuDF.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import (
    DLPACK_MANAGED,
    DeviceArray,
    HostArray,
    is_cupy_array,
    is_on_cuda,
)

_HOST_LIBRARIES = "numpy", "pandas", "polars", "scipy", "sklearn"


def is_foreign(value: object) -> bool:
    """Tell whether it is on a GPU, and is not CuPy's array."""
    cls: type = type(value)
    if _is_of_the_host(cls) or is_cupy_array(value):
        return False
    if is_cudf(value):
        return True
    if is_on_cuda(value) or _has_array_interface(value):
        # Without CuPy it is left to scikit-learn, which takes some, such as JAX's.
        return _is_tensor(value) or _has_cupy()
    return False


def is_on_a_gpu(value: object) -> bool:
    """Tell whether it is any library's data on a GPU."""
    return type(value) is not np.ndarray and (is_cupy_array(value) or is_foreign(value))


def is_cudf(value: object) -> bool:
    """Tell whether it is cuDF's frame, series or index."""
    cls = type(value)
    return str(cls.__module__).startswith("cudf.") and hasattr(cls, "to_pandas")


def frame_dtype(value: Any) -> np.dtype[Any] | None:
    """Return the dtype of a cuDF frame as one matrix, or None if it is not a frame of floats."""
    if not (is_cudf(value) and value.ndim == 2 and value.size):
        return None
    dtypes = set(value.dtypes)
    if not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in dtypes):
        return None
    dtype = np.result_type(*dtypes)
    return dtype if dtype.kind == "f" else None


def to_host(value: Any) -> Any:
    """Return a copy of data on a GPU: pandas' for cuDF's, and otherwise NumPy's."""
    if is_cudf(value):
        return value.to_pandas()
    return _plain(value).cpu().numpy() if _is_tensor(value) else as_cupy(value).get()


def placeholder(value: Any) -> Any:
    """Return what `to_host` would, but with no values where only its shape and dtype can matter."""
    if _is_tensor(value):
        return _zeros(value.shape, _plain(value.new_empty(0, device="cpu")).numpy().dtype)
    if is_cudf(value):
        if (dtype := frame_dtype(value)) is None:
            return (value if value.ndim == 2 else value[:2]).to_pandas()
        zeros = _zeros(value.shape, dtype)
        return sys.modules["pandas"].DataFrame(zeros, columns=value.columns, copy=False)
    array = as_cupy(value)
    return _zeros(array.shape, array.dtype)


def as_cupy(value: Any) -> DeviceArray:
    """Return it as CuPy's array on its own GPU, ready for use on CuPy's current stream.

    That is a view, but for a frame, for which `frame_dtype` must hold.
    """
    if is_cupy_array(value):
        return value
    import cupy

    if is_cudf(value):
        # Nulls become NaN, as in pandas, and an integer column cannot hold that.
        return value.astype(frame_dtype(value)).to_cupy(na_value=np.nan)
    if is_on_cuda(value):
        return cupy.from_dlpack(_plain(value) if _is_tensor(value) else value)
    # CuPy would copy it to the current GPU.
    address = value.__cuda_array_interface__["data"][0]
    gpu = cupy.cuda.runtime.pointerGetAttributes(address).device if address else None
    with cupy.cuda.Device(gpu):
        return cupy.asarray(value)


def gpu_of(array: Any) -> int:
    """Return the number of the GPU that holds CuPy's array or torch's tensor."""
    return int(array.__dlpack_device__()[1])


def stream_of(value: Any, gpu: int) -> int | None:
    """Return the handle of torch's current stream, if it is torch's tensor on this GPU."""
    if not (_is_tensor(value) and is_on_cuda(value) and gpu_of(value) == gpu):
        return None
    return int(sys.modules["torch"].cuda.current_stream(value.device).cuda_stream)


def as_result(array: Any, given: Any) -> Any:
    """Return CuPy's array as torch's tensor if the user gave one, and otherwise as it is."""
    if not _is_tensor(given):
        return array
    torch = sys.modules["torch"]
    if array.__dlpack_device__()[0] == DLPACK_MANAGED:  # as from RMM's allocator
        return torch.as_tensor(array, device=given.device)
    return torch.from_dlpack(array)


def upload_beside(array: HostArray, given: Any) -> Any:
    """Return a host result as `as_result` would, on the GPU that holds what the user gave."""
    if _is_tensor(given):
        return sys.modules["torch"].tensor(np.asarray(array, order="C"), device=given.device)
    import cupy

    if is_cudf(given):  # which always uses the current GPU
        return cupy.asarray(array)
    with cupy.cuda.Device(gpu_of(as_cupy(given))):
        return cupy.asarray(array)


def is_out_of_memory(error: Exception) -> bool:
    """Tell whether an allocator raised it for want of memory: RMM's is a plain `MemoryError`."""
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


@lru_cache(maxsize=1024)
def _is_of_the_host(cls: type) -> bool:
    """Every call asks, and a frame is slow to say that it lacks an attribute."""
    # The proxies of cudf.pandas stand for pandas' and NumPy's objects, and are taken as those.
    is_proxy = hasattr(cls, "_fsproxy_fast_type")
    if cls in (type(None), list, tuple, str, int, float, bool):
        return True
    return is_proxy or str(cls.__module__).partition(".")[0] in _HOST_LIBRARIES


def _has_array_interface(value: object) -> bool:
    try:
        return isinstance(value.__cuda_array_interface__, dict)  # type: ignore[attr-defined]
    except Exception:  # it can be any object of the user's
        return False


def _has_cupy() -> bool:
    return sys.modules["cupy"] is not None if "cupy" in sys.modules else bool(find_spec("cupy"))


def _zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> HostArray:
    return np.broadcast_to(np.zeros((), dtype), tuple(shape))


def _is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _plain(tensor: Any) -> Any:
    """Neither NumPy nor CuPy takes a gradient, and NumPy has no bfloat16."""
    tensor = tensor.detach()
    return tensor.float() if tensor.dtype is sys.modules["torch"].bfloat16 else tensor
