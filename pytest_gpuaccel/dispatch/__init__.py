"""Wraps methods, decides which calls count, and sends each to its backend.

One call of `fit` goes through these files, in this order:

1. wrapper_importlib_bootstrap.py: the wrapper that stands in the method's place.
2. router.py: whether the call counts, which line made it, and which kind of call it is.
3. calls/predicted.py or calls/gpu.py: where it runs, by asking the backend (backend_calls.py).
4. calls/active.py: its time and its record, which go to each ledger in scope (context.py).

startup.py installs the wrappers, and workers/ extends all this to threads and other processes.
"""

# In a child process this import starts the recording, which must not find our modules half loaded.
import sklearn  # noqa: F401
