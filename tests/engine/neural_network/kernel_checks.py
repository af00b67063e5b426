import numpy as np
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy import sparse
from sklearn.neural_network import MLPClassifier


@checks("train_batches", dtypes=PRECISIONS)
def steps_of_a_perceptron(backend, device, dtype):
    """With layers and rows past a block, more classes than a warp, and a ragged last batch."""
    X = np.random.default_rng(0).normal(size=(83, 261)).astype(dtype)
    y = np.arange(83) % 35
    for rows, sizes in ((X, (7, 20)), (sparse.csr_array(X[:, :9] * (X[:, :9] > 0)), 259)):
        model = MLPClassifier(
            sizes, "tanh", solver="sgd", batch_size=45, max_iter=1, random_state=0
        )
        model.set_params(learning_rate_init=0.5)
        Pair(model, backend, 100 * np.finfo(dtype).eps).call("fit", rows, y)
