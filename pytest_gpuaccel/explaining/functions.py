"""Describes how scikit-learn's functions and search trees count. It needs no GPU."""

from __future__ import annotations

from pytest_gpuaccel.backends.registry import all_backends
from pytest_gpuaccel.compat.functions import FUNCTIONS, SEARCH_TREES, Kind
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.registry import supported_functions
from pytest_gpuaccel.engine.substitutes import SUBSTITUTES
from pytest_gpuaccel.settings import DEFAULT_BACKEND

_MEANINGS: dict[Kind, str] = {
    "fit": "counts as a fit, on the CPU",
    "computation": "counts as a call, on the CPU",
    "driver": "adds no call: those that it makes on its estimator count",
    "estimator": "adds no call: those of the estimator that it builds count",
    "none": "is no call: its time shows only in the wall time",
}


def overview() -> dict[str, list[str]]:
    """Return the names that count, under a heading for each kind."""

    def having(kind: Kind) -> list[str]:
        names = {name for row in FUNCTIONS.values() for name, each in row.items() if each == kind}
        return sorted(names - supported_functions().keys())

    return {
        "These functions run on the GPU": sorted(supported_functions()),
        "These count as CPU fits": having("fit"),
        "These count as CPU calls": [*SEARCH_TREES, *having("computation")],
    }


def describe(path: str) -> list[str]:
    """Return a verdict and then advice, or nothing for a name that is none of these."""
    name = path.rpartition(".")[2]
    if name in SEARCH_TREES:
        hint = reasons.no_implementation(name, SUBSTITUTES[name]).hint
        return [f"{name} counts as a fit and each query as a call, on the CPU", f"hint: {hint}"]
    for module, kinds in FUNCTIONS.items():
        if name.isidentifier() and (kind := kinds.get(name)):
            sentences = _describe_function(module, name, kind)
            having = [key for key, each in all_backends().items() if name in each.functions]
            if others := [key for key in having if key != DEFAULT_BACKEND]:
                sentences.append(f"Other backends that have it: {', '.join(others)}")
            return sentences
    return []


def runs_on_gpu(path: str) -> bool:
    """Tell whether it names a function that the default backend runs."""
    return path.rpartition(".")[2] in supported_functions()


def _describe_function(module: str, name: str, kind: Kind) -> list[str]:
    if spec := supported_functions().get(name):
        causes = filter(None, [spec.refused.replace("`", ""), "float16 or long double input"])
        counted = "a fit" if kind == "fit" else "a call"
        return [
            f"{module}.{name} runs on the GPU, and counts as {counted}",
            f"The main causes of a fallback: {'; '.join(causes)}",
        ]
    hints = [f"hint: {reasons.function_on_cpu(name).hint}"] * (kind in ("fit", "computation"))
    return [f"{module}.{name} {_MEANINGS[kind]}", *hints]
