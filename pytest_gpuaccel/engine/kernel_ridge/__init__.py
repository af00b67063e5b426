"""KernelRidge, and the kernel expansions that it shares with Nystroem.

It starts at `estimator`. `solvers` finds the dual coefficients, and `expansion` predicts from them.
"""

from pytest_gpuaccel.engine.kernel_ridge import estimator, expansion, verification

__all__ = ["SPECS", "expansion", "verification"]

SPECS = estimator.SPECS
