"""One module for each estimator family. Its `SUPPORTED` is all that the backend needs."""
