"""Predicts where calls would run without making them, for `explain()` and `gpuaccel support`."""
