"""Backends: whose dispatch is measured, and the hooks through which each one registers."""

# In a child process this import starts the recording, which must not find our modules half loaded.
import sklearn  # noqa: F401
