"""Support vector machines: with a kernel by their dual problem, and linear by their primal.

SVC and SVR start at `kernel_svm`. `dual_problems` states what is to be solved, and `smo` solves it,
in `rounds` if it is large, with values from `tiled_kernel` or `cached_kernel`. `platt` fits the
probabilities, and `prediction` applies a fitted model. OneClassSVM, in `one_class`, takes the same
steps.

LinearSVC and LinearSVR start at `linear_svm`. `primal` minimises `hinge_loss` along
`newton_directions`, with `line_search`.
"""

from pytest_gpuaccel.engine.svm import kernel_svm, linear_svm, one_class

SPECS = (*kernel_svm.SPECS, *one_class.SPECS, *linear_svm.SPECS)
