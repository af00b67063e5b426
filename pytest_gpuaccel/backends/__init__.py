"""The backends, which decide where calls run, and the hooks through which each registers."""

# In a child process this import starts the recording, which must not find our modules half loaded.
import sklearn  # noqa: F401
