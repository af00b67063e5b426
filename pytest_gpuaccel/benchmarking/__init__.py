"""Times estimators on the GPU and on the CPU, for `gpuaccel bench` and for benchmarks/."""
