"""Reads a LightGBM fit's parameters as LightGBM does, and finds what a device refuses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_gpuaccel.backends.boosters.library import parameters_of
from pytest_gpuaccel.backends.library import on_the_cpu, refused_on_gpu
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

GPU_DEVICES = ("gpu", "cuda")
# Each parameter that bears on the device, and its aliases. Of several, the earliest wins.
ALIASES = {
    "device_type": ("device",),
    "linear_tree": ("linear_trees",),
    "max_bin": ("max_bins",),
    "max_bin_by_feature": (),
    "num_machines": ("num_machine",),
    "tree_learner": ("tree", "tree_type", "tree_learner_type"),
    "use_quantized_grad": (),
    "categorical_feature": (
        "cat_column",
        "cat_feature",
        "categorical_column",
        "categorical_features",
    ),
}
_MAX_OPENCL_BIN = 255
_HOW_TO_GET_A_GPU = (
    "device='gpu' with an OpenCL driver; device='cuda' needs a CUDA build, which PyPI's is not"
)


def requested(call: MethodCall) -> dict[str, Any]:
    """Return the call's settings under their main names, with those that come with its data."""
    found = by_main_name(parameters_of(call))
    if call.estimator is None:
        dataset = call.argument(1, "train_set")
        if not hasattr(dataset, "get_params"):  # LightGBM will raise
            return found
        found = by_main_name(dataset.get_params()) | found
        found["position"] = getattr(dataset, "position", None)  # from LightGBM 4.1
        data, categorical = dataset.data, dataset.categorical_feature
    else:
        data, categorical = call.data, call.kwargs.get("categorical_feature")
    if isinstance(categorical, list | tuple) and categorical:
        found["categorical_feature"] = categorical
    elif _is_true(found.get("use_quantized_grad")) and _has_unordered_categories(data):
        found["categorical_feature"] = "auto"
    return found


def by_main_name(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that bear on the device, with their aliases resolved."""
    return {
        main: parameters[name]
        for main, aliases in ALIASES.items()
        for name in reversed((main, *aliases))
        if parameters.get(name) is not None
    }


def device_of(parameters: Mapping[str, Any]) -> str:
    """Return the device in parameters that have their main names."""
    return str(parameters.get("device_type") or "cpu").lower()


def refusal(parameters: Mapping[str, Any]) -> Reason | None:
    """Return why a fit with these parameters, under their main names, cannot run on a GPU."""
    device = device_of(parameters)
    if device not in GPU_DEVICES:
        return on_the_cpu("device", device, _HOW_TO_GET_A_GPU)
    return _cuda_refusal(parameters) if device == "cuda" else _opencl_refusal(parameters)


def _cuda_refusal(parameters: Mapping[str, Any]) -> Reason | None:
    if _is_true(parameters.get("linear_tree")):
        return on_the_cpu("linear_tree", True, "device='gpu', or plain trees")
    learner = str(parameters.get("tree_learner") or "serial").lower()
    if learner != "serial" and _largest(parameters.get("num_machines")) > 1:
        return refused_on_gpu("tree_learner", learner, "device='gpu', or one machine")
    if _is_true(parameters.get("use_quantized_grad")) and _names_any(
        parameters.get("categorical_feature")
    ):
        return refused_on_gpu("use_quantized_grad", True, "it only without categorical features")
    if parameters.get("position") is not None:
        return Reason(
            "unsupported-parameter",
            "a Dataset with positions is refused on the GPU",
            "use device='gpu', with a LightGBM that is not built for CUDA",
            "position",
        )
    return None


def _opencl_refusal(parameters: Mapping[str, Any]) -> Reason | None:
    name = "max_bin_by_feature" if _largest(parameters.get("max_bin_by_feature")) else "max_bin"
    if (bins := _largest(parameters.get(name))) > _MAX_OPENCL_BIN:
        return refused_on_gpu(name, bins, f"at most {_MAX_OPENCL_BIN} bins")
    return None


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "+")


def _names_any(features: object) -> bool:
    """Return whether a number, a sequence or text names any feature."""
    return features is not None and (not hasattr(features, "__len__") or len(features) > 0)


def _largest(value: Any) -> int:
    """Return the largest in a number, a sequence or the text of either, or else 0."""
    try:
        parts = value.split(",") if isinstance(value, str) else value
        return max(map(int, parts)) if hasattr(parts, "__iter__") else int(value)
    except (TypeError, ValueError):
        return 0


def _has_unordered_categories(data: object) -> bool:
    """Return whether a pandas frame has columns that LightGBM takes as categorical."""
    dtypes = data.dtypes if hasattr(data, "columns") and hasattr(data, "dtypes") else ()
    return any(str(dtype) == "category" and not dtype.ordered for dtype in dtypes)
