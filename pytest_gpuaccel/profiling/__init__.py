"""Regions, lines and kernels, which listen to dispatch."""
