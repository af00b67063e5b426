"""Time the named rows of estimators.py under cuml.accel, and print their seconds as JSON.

A row whose estimator it leaves to scikit-learn is left out.
"""

from __future__ import annotations

import json
import sys

import cuml.accel

cuml.accel.install(disable_uvm=True)

from estimators import BY_KEY, timed_call  # noqa: E402
from timing import median_of, shown  # noqa: E402


def main() -> None:
    found = {}
    for workload in map(BY_KEY.__getitem__, sys.argv[1:]):
        if workload.estimator == "KMeans":
            workload.parameters["tol"] = 1e-30  # it raises for 0
        data = workload.data()
        model = workload.model(data[0])
        if cuml.accel.is_proxy(model):
            call = timed_call(workload, data, model.fit(*data) if workload.use else None)
            call()
            seconds = median_of(call, most=5, budget=1).seconds
            found[workload.key] = seconds
            print(f"cuml.accel, {workload.key}: {shown(seconds)}", file=sys.stderr, flush=True)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
