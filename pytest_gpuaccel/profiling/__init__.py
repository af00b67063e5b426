"""Regions, lines and kernels, which listen to dispatch; and verdicts ahead of any call."""
