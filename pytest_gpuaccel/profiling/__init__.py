"""Profiles regions, lines and kernels, by listening to dispatch."""
