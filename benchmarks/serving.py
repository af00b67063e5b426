"""Time fitted models on one row and on batches, beside scikit-learn and cuml.accel.

Each side runs in a process of its own. It needs a GPU, and cuml.accel runs only if cuML is
installed. It prints a Markdown table, and fails if an answer disagrees.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import pickle
import sys
from functools import partial
from typing import Any, NamedTuple

from timing import in_spawned_process, median_of, print_row, shown

BATCHES = 1, 100, 10_000
# The share of labels that may differ from scikit-learn's, by rounding at a boundary.
MAX_DISAGREEMENT = 0.001


class Served(NamedTuple):
    title: str
    rows: int
    columns: int
    # Over scikit-learn, on one row.
    target: float


SERVED = {
    "linear": Served("Scaler and `LogisticRegression`", 100_000, 32, 1),
    "forest": Served("`RandomForestClassifier`", 200_000, 32, 8),
    "boosting": Served("`HistGradientBoostingClassifier`", 200_000, 32, 3),
    "neighbors": Served("`KNeighborsClassifier`", 1_000_000, 8, 2),
    "svc": Served("`SVC`", 10_000, 32, 1),
}


class Measured(NamedTuple):
    seconds: float
    labels: Any
    # By a call on one row.
    uploaded: int = 0


def data(key: str, rows: int, seed: int) -> tuple[Any, Any]:
    import numpy as np

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, SERVED[key].columns))
    return X, (X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=rows) > 0).astype(int)


def fit(key: str, scale: float) -> Any:
    from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, svm

    models = {
        "linear": pipeline.make_pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression()
        ),
        "forest": ensemble.RandomForestClassifier(random_state=0),
        "boosting": ensemble.HistGradientBoostingClassifier(early_stopping=False),
        "neighbors": neighbors.KNeighborsClassifier(),
        "svc": svm.SVC(),
    }
    return models[key].fit(*data(key, int(SERVED[key].rows * scale), seed=0))


def time_batches(key: str, model: Any) -> list[Measured]:
    found = []
    for rows in BATCHES:
        call = partial(model.predict, data(key, rows, seed=1)[0])
        median_of(call, most=1001, budget=0.2)  # which warms the caches, and raises the clocks
        found.append(Measured(*median_of(call, most=5001, budget=1)))
    return found


def on_the_gpu(keys: list[str], scale: float, backend: str) -> tuple[dict, dict, str]:
    """Return the times, the pickled models and the GPU's name."""
    import pytest_gpuaccel

    pytest_gpuaccel.install(mode="gpu", backend=backend, on_fallback="raise")
    found, pickles = {}, {key: pickle.dumps(fit(key, scale)) for key in keys}
    for key in keys:
        model = pickle.loads(pickles[key])  # as a server gets it
        timed, row = time_batches(key, model), data(key, 1, seed=1)[0]
        with pytest_gpuaccel.profile() as result:
            model.predict(row)
        uploaded = result.transfers.bytes_to_gpu
        found[key] = [each._replace(uploaded=uploaded) for each in timed]
    return found, pickles, result.to_dict()["device"]


def on_the_cpu(pickles: dict[str, bytes]) -> dict[str, list[Measured]]:
    return {key: time_batches(key, pickle.loads(each)) for key, each in pickles.items()}


def with_cuml(keys: list[str], scale: float) -> dict[str, list[Measured]]:
    import cuml.accel

    cuml.accel.install(disable_uvm=True)
    return {key: time_batches(key, fit(key, scale)) for key in keys}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SERVED, default=list(SERVED))
    parser.add_argument("--scale", type=float, default=1, help="a factor for the training rows")
    parser.add_argument("--backend", default="cupy")
    options = parser.parse_args()
    keys = options.models
    ours, pickles, device = in_spawned_process(on_the_gpu, keys, options.scale, options.backend)
    theirs = in_spawned_process(on_the_cpu, pickles)
    peers = (
        in_spawned_process(with_cuml, keys, options.scale)
        if importlib.util.find_spec("cuml")
        else {}
    )

    print(f"{device}, {os.cpu_count()} cores\n")
    print_row(
        *("Model", "Rows", "GPU", "scikit-learn", "Ratio", "Target", "cuml.accel"),
        *("Uploaded", "Other labels"),
    )
    print_row("---", *["--:"] * 8)
    agree = True
    for key in keys:
        for i, rows in enumerate(BATCHES):
            own, cpu = ours[key][i], theirs[key][i]
            differing = float((own.labels != cpu.labels).mean())
            agree &= differing <= MAX_DISAGREEMENT
            print_row(
                *(SERVED[key].title, f"{rows:,}", shown(own.seconds), shown(cpu.seconds)),
                f"{cpu.seconds / own.seconds:,.2f}x",
                f"{SERVED[key].target}x" * (rows == 1),
                f"{peers[key][i].seconds / own.seconds:,.2f}x" if peers else "",
                *(f"{own.uploaded:,} B" * (rows == 1), f"{differing:.2%}"),
            )
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
