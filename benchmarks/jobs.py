"""Time whole jobs from first line to last, beside scikit-learn and cuml.accel.

Each of the three runs in a process of its own, one after another. It needs a GPU, and cuml.accel
runs only if cuML is installed. It prints a Markdown table, and fails if an answer disagrees.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from functools import partial
from typing import Any, NamedTuple

from timing import in_spawned_process, median_of, print_row, shown, times_as_long

# The largest difference from scikit-learn, as a share of the largest value, that is accepted.
MAX_DIFFERENCE = 0.01


class Measured(NamedTuple):
    seconds: float
    answer: Any
    # The profile of one more run, for ours.
    profile: Any = None


def measure(side: str, keys: list[str], scale: float, backend: str) -> dict[str, Measured]:
    if side == "cuml":
        import cuml.accel

        cuml.accel.install(disable_uvm=True)
    from whole_jobs import JOBS

    import pytest_gpuaccel

    found = {}
    for job in (job for job in JOBS if job.key in keys):
        call = partial(job.run, *job.data(int(job.rows * scale)))
        if side == "sklearn":
            found[job.key] = Measured(*median_of(call, most=3))
        elif side == "cuml":
            try:
                job.run(*job.data(int(job.rows * scale / 10)))  # which loads and compiles
            except Exception as error:
                print(f"cuml.accel fails on {job.key}: {error!r}", file=sys.stderr)
                continue
            found[job.key] = Measured(*median_of(call, most=5))
        else:
            with pytest_gpuaccel.profile(mode="gpu", backend=backend):
                call()
                timing = median_of(call, most=5)
            with pytest_gpuaccel.profile(mode="gpu", backend=backend) as result:
                call()
            found[job.key] = Measured(*timing, result.to_dict())
        print(f"{side}, {job.key}: {shown(found[job.key].seconds)}", file=sys.stderr, flush=True)
    return found


def difference(answer: Any, expected: Any) -> float:
    import numpy as np

    return float(np.abs(np.subtract(answer, expected)).max() / np.abs(expected).max())


def main() -> int:
    from whole_jobs import JOBS

    keys = [job.key for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=keys, default=keys)
    parser.add_argument("--scale", type=float, default=1, help="a factor for the numbers of rows")
    parser.add_argument("--backend", default="cupy")
    options = parser.parse_args()
    sides = ["ours", *["cuml"] * bool(importlib.util.find_spec("cuml")), "sklearn"]
    found = {
        side: in_spawned_process(measure, side, options.jobs, options.scale, options.backend)
        for side in sides
    }

    print(f"{found['ours'][options.jobs[0]].profile['device']}, {os.cpu_count()} cores\n")
    print_row(
        *("Job", "Rows", "GPU", "scikit-learn", "Ratio", "Target", "cuml.accel"),
        *("Calls on the GPU", "`wall`", "Uploaded", "Difference"),
    )
    print_row("---", *["--:"] * 10)
    agree = True
    for job in (job for job in JOBS if job.key in options.jobs):
        ours, theirs = found["ours"][job.key], found["sklearn"][job.key]
        peer, gap = found.get("cuml", {}).get(job.key), difference(ours.answer, theirs.answer)
        agree &= gap <= MAX_DIFFERENCE
        uploaded = sum(each["bytes_to_gpu"] for each in ours.profile["transfers"].values())
        print_row(
            *(job.title, f"{int(job.rows * options.scale):,}"),
            *(shown(ours.seconds), shown(theirs.seconds)),
            *(times_as_long(theirs.seconds, ours.seconds), f"{job.target}x"),
            times_as_long(peer.seconds, ours.seconds) if peer else "",
            *(
                f"{ours.profile['totals']['pct_by_metric'][metric]:.0f} %"
                for metric in ("calls", "wall")
            ),
            f"{uploaded / 1e6:,.0f} MB",
            f"{gap:.0e}" if gap <= MAX_DIFFERENCE else f"DISAGREES by {gap:.0e}",
        )
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
