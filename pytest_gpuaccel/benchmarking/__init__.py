"""Timing estimators on the GPU beside the CPU, for `gpuaccel bench` and for benchmarks/."""
