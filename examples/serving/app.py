"""A web service that classifies digits on the GPU, and tells Prometheus where its calls ran.

Start it from this folder with `gunicorn app:app`.
"""

import threading
from collections import Counter as Tally
from typing import Annotated

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import BaseModel, Field
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import pytest_gpuaccel

CALLS = Counter("sklearn_calls", "scikit-learn calls, by where they ran", ["device"])
FALLBACKS = Counter("sklearn_fallbacks", "Calls that fell back to the CPU", ["code"])

# This stands in for loading a model. It comes before install(), since a process that has made a
# GPU call cannot fork workers that use the GPU.
model = RandomForestClassifier(20, random_state=0).fit(*load_digits(return_X_y=True))

pytest_gpuaccel.install(mode="gpu", on_fallback=lambda each: FALLBACKS.labels(each.code).inc())

app = FastAPI()
_published: Tally[str] = Tally()
_publishing = threading.Lock()


class Image(BaseModel):
    pixels: Annotated[
        list[Annotated[float, Field(ge=0, le=16)]], Field(min_length=64, max_length=64)
    ]


@app.post("/predict")
def predict(image: Image) -> dict[str, int]:
    digit = int(model.predict([image.pixels])[0])
    publish_calls()
    return {"digit": digit}


def publish_calls() -> None:
    """Add this worker's new calls to the counters, which are summed over all the workers."""
    with _publishing:
        totals = pytest_gpuaccel.stats()
        for device, count in ("gpu", totals.gpu_calls), ("cpu", totals.cpu_calls):
            CALLS.labels(device).inc(count - _published[device])
            _published[device] = count


@app.get("/metrics")
def metrics() -> Response:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
