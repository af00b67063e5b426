"""Time estimators on the GPU and on the CPU, and find the size from which the GPU wins."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_gpuaccel.cli import console
from pytest_gpuaccel.errors import GpuAccelError, GpuUnavailableError, NoDriverError
from pytest_gpuaccel.reports.timings import markdown
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.timings import Timing
from pytest_gpuaccel.settings import DEFAULT_BACKEND

if TYPE_CHECKING:
    from pytest_gpuaccel.benchmarking.sweep import Sweep

_ESTIMATORS = ("Ridge", "LogisticRegression", "KMeans")
_DTYPES = ("float32", "float64")
_ROWS = (100, 1000, 10_000, 100_000, 1_000_000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel bench`."""

    def option(name: str, default: object, help: str, **more: object) -> None:
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        parser.add_argument(name, default=default, help=f"{help} (default: {shown})", **more)  # type: ignore[arg-type]

    option("estimators", _ESTIMATORS, "classes", nargs="*", metavar="ESTIMATOR")
    option("--dtypes", _DTYPES, "of the data", type=_list_of(_dtype), metavar="DTYPE,...")
    option("--rows", _ROWS, "the sizes", type=_list_of(_count), metavar="N,...")
    option("--columns", 32, "of the data", type=_count, metavar="N")
    option("--max-seconds", 20, "skip sizes whose call would take longer", type=_count, metavar="N")


def run(options: argparse.Namespace) -> int:
    """Print the timings as Markdown tables."""
    # Imported here, since the other commands start faster without scikit-learn.
    from tqdm import tqdm

    from pytest_gpuaccel.engine.catalogue import look_up

    names = list(dict.fromkeys(options.estimators))
    for name in names:
        if look_up(name) is None:
            raise GpuAccelError(f"{name} has no GPU implementation: see gpuaccel support")
    sweep, sizes = _start(options), sorted(options.rows)
    timings: list[Timing] = []
    total = len(names) * len(options.dtypes) * len(sizes)
    try:
        with tqdm(total=total, unit="size", leave=False) as progress:
            for name, dtype in product(names, options.dtypes):
                progress.set_description(f"{name}, {dtype}")
                for found in sweep.over(name, dtype, sizes):
                    timings += found
                    progress.update()
    finally:  # Ctrl-C keeps what has been measured
        console.print_text("\n".join(markdown(sweep.dispatcher.origin, timings)))
    return 0


def _start(options: argparse.Namespace) -> Sweep:
    from pytest_gpuaccel.backends.registry import find_backend
    from pytest_gpuaccel.benchmarking.sweep import Sweep
    from pytest_gpuaccel.dispatch import startup

    try:
        device = find_backend(DEFAULT_BACKEND).start(0)
    except GpuUnavailableError as error:
        problem = error.with_fix if isinstance(error, NoDriverError) else error
        raise GpuAccelError(
            f"bench needs a GPU, since times cannot be predicted: {problem}"
        ) from None
    from pytest_gpuaccel.device.measurements import seconds_of

    dispatcher = startup.create_dispatcher(Origin("gpu", DEFAULT_BACKEND, device), Path.cwd())
    time = partial(seconds_of, repeats=21, budget=0.25, warm=0)
    return Sweep(dispatcher, time, options.columns, options.max_seconds)


def _list_of(parse: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: list(dict.fromkeys(parse(item.strip()) for item in text.split(",")))


def _dtype(text: str) -> str:
    if text not in _DTYPES:
        raise argparse.ArgumentTypeError(f"expected {' or '.join(_DTYPES)}, got {text!r}")
    return text


def _count(text: str) -> int:
    """Parse a positive whole number, also as `1e6` or `1_000_000`."""
    try:
        if (number := float(text)).is_integer() and 0 < number <= 1e12:
            return int(number)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
