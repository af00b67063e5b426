"""Count the float64 work of rows of estimators.py, and estimate from the counts their time on a T4.

It needs a GPU, and Nsight Compute's `ncu` with access to the counters. It forces the path for GPUs
whose float64 is slow, and prints a Markdown table. No time in it is measured on a T4.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from estimators import BY_KEY, timed_call
from timing import print_row, shown

import pytest_gpuaccel

# From the T4's specifications, but for the usual rate of PCIe 3.
PROCESSORS, CYCLES_PER_SECOND, MEMORY_BYTES_PER_SECOND, BUS_BYTES_PER_SECOND = (
    40,
    1.59e9,
    320e9,
    12e9,
)
# For each processor and cycle: threads' float64 instructions, and warps' instructions of any kind.
FLOAT64_PER_CYCLE, INSTRUCTIONS_PER_CYCLE = 2, 4
FLOAT64, CONVERSIONS, FLOAT64_PRODUCTS, INSTRUCTIONS, BYTES, NANOSECONDS, BLOCKS = METRICS = (
    "sm__inst_executed_pipe_fp64.sum",
    "sm__inst_executed_pipe_xu.sum",
    "sm__ops_path_tensor_src_fp64.sum",
    "sm__inst_executed.sum",
    "dram__bytes.sum",
    "gpu__time_duration.sum",
    "launch__grid_size",
)
# The profiler takes long over each launch, so the mixture has one step, and no k-means before it.
BY_KEY["mixture"] = replace(
    BY_KEY["mixture"],
    title='GaussianMixture(32, max_iter=1, init_params="random_from_data").fit',
    parameters={"n_components": 32, "max_iter": 1, "init_params": "random_from_data"},
)
END_OF_ROW = "end_of_row"


def run_rows(keys: list[str]) -> None:
    """Run each row once under the profiler, and print the bytes that crossed the bus for each."""
    import cupy
    import cupyx.profiler

    warnings.simplefilter("ignore")
    mark = cupy.RawKernel(f'extern "C" __global__ void {END_OF_ROW}() {{}}', END_OF_ROW)
    moved = []
    for workload in map(BY_KEY.__getitem__, keys):
        data = workload.data()
        with pytest_gpuaccel.profile(mode="gpu"):
            fitted = workload.model(data[0]).fit(*data)
        with pytest_gpuaccel.profile(mode="gpu") as result, cupyx.profiler.profile():
            timed_call(workload, data, fitted)()
            mark((1,), (1,), ())
        assert not result.cpu_calls, result
        transfers = result.to_dict()["transfers"].values()
        moved.append(sum(each["bytes_to_gpu"] + each["bytes_from_gpu"] for each in transfers))
    print(json.dumps(moved))


def launches_by_row(log: Path) -> Iterator[list[dict[str, float]]]:
    lines = [line for line in log.read_text().splitlines() if line.startswith('"')]
    launches = []
    for launch in list(csv.DictReader(lines))[1:]:  # after the units
        if launch["Kernel Name"] == END_OF_ROW:
            yield launches
            launches = []
        else:
            launches.append({name: float(launch[name].replace(",", "")) for name in METRICS})


def float64_instructions(launch: dict[str, float]) -> float:
    """A multiply-add is one.

    Conversions share their counter with float32's functions, and a count of their own takes
    minutes. So they count up to the number of the launch's other float64 instructions.
    """
    conversions = min(launch[CONVERSIONS], launch[FLOAT64])
    return 32 * (launch[FLOAT64] + conversions) + launch[FLOAT64_PRODUCTS] / 2


def seconds_on_t4(launch: dict[str, float]) -> tuple[float, float]:
    """Return the time of its float64 instructions, and of the launch."""
    cycles_per_second = min(launch[BLOCKS], PROCESSORS) * CYCLES_PER_SECOND
    float64 = float64_instructions(launch) / FLOAT64_PER_CYCLE / cycles_per_second
    issuing = launch[INSTRUCTIONS] / INSTRUCTIONS_PER_CYCLE / cycles_per_second
    memory = launch[BYTES] / MEMORY_BYTES_PER_SECOND
    return float64, max(float64, issuing, memory, launch[NANOSECONDS] / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", nargs="+", choices=BY_KEY, default=["ridge", "pca", "svc", "kmeans", "mixture"]
    )
    parser.add_argument("--float64", choices=("slow", "fast"), default="slow")
    parser.add_argument("--profiled", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.profiled:
        run_rows(options.rows)
        return
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "counts.csv")
        profiler = "ncu", "--csv", "--page=raw", "--print-units=base", f"--log-file={log}"
        settings = "--profile-from-start=off", "--clock-control=none", "--cache-control=none"
        program = sys.executable, __file__, "--profiled", "--rows", *options.rows
        run = subprocess.run(
            [*profiler, *settings, f"--metrics={','.join(METRICS)}", *program],
            env=os.environ | {"GPUACCEL_FLOAT64": options.float64},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        if run.returncode:
            sys.exit(f"ncu failed:\n{log.read_text()[:2000]}")
        rows = list(launches_by_row(log))
    print_row("Call", "Float64 instructions", "Their time", "Whole time", "Share")
    print_row("---", *["--:"] * 4)
    moved = json.loads(run.stdout.splitlines()[-1])
    for key, launches, nbytes in zip(options.rows, rows, moved, strict=True):
        float64, kernels = map(sum, zip(*map(seconds_on_t4, launches), strict=True))
        whole = kernels + nbytes / BUS_BYTES_PER_SECOND
        count = sum(map(float64_instructions, launches))
        cells = f"{count / 1e9:,.2f} G", shown(float64), shown(whole), f"{float64 / whole:.0%}"
        print_row(f"`{BY_KEY[key].title}`", *cells)


if __name__ == "__main__":
    main()
