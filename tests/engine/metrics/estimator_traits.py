import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise, silhouette_score


def use_kernels():
    X = np.random.default_rng(0).normal(size=(261, 11)).astype(np.float32)
    silhouette_score(X, X[:, 0] > 0)
    pairwise.paired_manhattan_distances(sparse.csr_array(X * (X > 1)), sparse.csr_array(X))
