"""Enforce GPU coverage for scikit-learn code.

PYTEST_DONT_REWRITE: pytest warns about a plugin that was imported before it started, unless this
docstring holds that word.
"""

from __future__ import annotations

TYPE_CHECKING = False  # every child Python of a test imports this, and most never need typing

if TYPE_CHECKING:
    from typing import Any

    from pytest_gpuaccel.api import (
        Explanation,
        Profile,
        Stats,
        explain,
        install,
        profile,
        region,
        stats,
        uninstall,
    )
    from pytest_gpuaccel.errors import FallbackError, FallbackWarning, GpuAccelError

__all__ = [
    "Explanation",
    "FallbackError",
    "FallbackWarning",
    "GpuAccelError",
    "Profile",
    "Stats",
    "explain",
    "install",
    "profile",
    "region",
    "stats",
    "uninstall",
]


def __getattr__(name: str) -> Any:
    # Every pytest run imports this package, and the API brings scikit-learn with it.
    if name in __all__:
        from importlib import import_module

        module = "errors" if name.endswith(("Error", "Warning")) else "api"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: object) -> None:
    """Switch dispatch on and add the magics, for `%load_ext pytest_gpuaccel`."""
    from pytest_gpuaccel import magics

    magics.load(shell)


def unload_ipython_extension(shell: object) -> None:
    """Undo `load_ipython_extension`."""
    from pytest_gpuaccel import magics

    magics.unload(shell)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
