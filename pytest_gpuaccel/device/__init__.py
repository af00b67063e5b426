"""Finding the GPU, moving data and launching kernels. Knows nothing of scikit-learn."""
