"""gunicorn loads the model once, and then forks the workers."""

import os
import tempfile

bind = "127.0.0.1:8000"
workers = 2
worker_class = "uvicorn_worker.UvicornWorker"
preload_app = True

# Where prometheus-client keeps each worker's counters. A reload runs this file again.
if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="digits-metrics-")
