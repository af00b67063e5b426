"""scikit-learn's estimators on the GPU. It knows nothing of tests, gates or reports.

Each family of estimators is a package with the name that scikit-learn gives it, and lists them in
its `SPECS` and `FUNCTIONS`. `planner` says whether a call can run here, and `execution` runs it.
"""
