"""The folder that goes on the `PYTHONPATH` of a child process. It must hold no other module."""
