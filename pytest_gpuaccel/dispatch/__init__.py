"""Wrapping methods, deciding which calls count, and sending each to its backend."""

# In a child process this import starts the recording, which must not find our modules half loaded.
import sklearn  # noqa: F401
