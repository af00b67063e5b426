import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from parity import assert_same, outcome, records
from samples import CLASSES, data_for, fitted, make
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.device.interface import DeviceFaultError


@pytest.mark.parametrize("name", CLASSES)
def test_eight_threads_get_the_serial_results(name, backend):
    rows = 40 if backend == "standin" else 3000
    problems = [data_for(make(name), rows, seed=seed) for seed in range(8)]
    together = threading.Barrier(8)

    def fit(data):
        together.wait()
        return fitted(make(name), *data)

    with profile(mode="gpu", backend=backend) as result, ThreadPoolExecutor(8) as threads:
        serial = [fitted(make(name), *data) for data in problems]
        assert_same(list(threads.map(fit, problems)), serial, 0)
    assert records(result) == {f"{name}.fit gpu": 16}


@pytest.mark.parametrize("name", [name for name in CLASSES if is_classifier(make(name))])
@pytest.mark.parametrize("labels", [["cat", "dog", "cat"], [-7, 2, 40]], ids=str)
def test_any_labels_give_sklearns_classes_and_predictions(name, labels, backend):
    X, y = data_for(make(name))
    with agreeing_on_the_gpu(backend):
        model = make(name).fit(X, np.array(labels)[y])
        assert set(model.predict(X)) == set(model.classes_) == set(labels)


def test_after_a_fatal_error_calls_run_on_the_cpu_and_the_summary_says_so_once(
    backend, device, monkeypatch
):
    launches = []

    def fail(*arguments):
        launches.append(arguments)
        raise DeviceFaultError("cudaErrorIllegalAddress")

    monkeypatch.setattr(find_backend(backend), "_is_lost", False)
    monkeypatch.setattr(device, "launch", fail)
    monkeypatch.setattr(device, "is_lost", lambda: True)
    names = "Ridge", "KMeans", "PCA"
    with profile(mode="gpu", backend=backend) as result:
        models = [make(name).fit(*data_for(make(name))) for name in names]
    assert_same(models, [make(name).fit(*data_for(make(name))) for name in names], 1e-12)
    assert records(result) == {f"{name}.fit cpu:device-error": 1 for name in names}
    text = " ".join(str(result).split())
    assert (len(launches), text.count("IllegalAddress"), text.count("GPU unusable")) == (1, 1, 1)


@pytest.mark.gpu
def test_ctrl_c_stops_a_running_kernel_and_leaves_the_model_and_the_gpu_usable(monkeypatch):
    """benchmarks/interrupt.py times it."""
    X = np.random.default_rng(0).normal(size=(16_000, 64))
    device = find_backend("cupy")._started_device()
    launch, counters, sizes = device.launch, [], []

    def watched(kernel, dtype, threads, *arguments):
        if kernel.name == "grow_trees":
            *_, buffers, workspace = arguments
            counters.append(workspace.counters)
            sizes.append(buffers.sizes)
        launch(kernel, dtype, threads, *arguments)

    def ctrl_c(seconds):
        raise KeyboardInterrupt

    model = DecisionTreeRegressor()
    with profile(mode="gpu") as result:
        with monkeypatch.context() as patch:
            patch.setattr(device, "launch", watched)
            patch.setattr(time, "sleep", ctrl_c)  # where the host waits for a long kernel
            with pytest.raises(KeyboardInterrupt):
                model.fit(X, X[:, 0] * X[:, 1])
        Ridge().fit(X, X[:, 0])
    trees_started, trees_finished, *_ = counters[0].tolist()
    assert trees_started > 0
    # A search that is cut short finds no split, so the tree can end early.
    assert not trees_finished or int(sizes[0][0, 0]) < len(X)
    assert not hasattr(model, "tree_")
    assert records(result) == {"Ridge.fit gpu": 1}


@pytest.mark.parametrize(
    ("name", "method", "attribute", "edit"),
    [
        ("LogisticRegression", "predict", "coef_", lambda coef: coef * [[1], [np.nan], [1]]),
        ("StandardScaler", "transform", "scale_", list),
        ("StandardScaler", "transform", "scale_", np.zeros_like),
        ("StandardScaler", "transform", "mean_", lambda mean: 0),
    ],
)
def test_odd_fitted_state_gets_sklearns_outcome(name, method, attribute, edit, backend):
    X, y = data_for(make(name))
    model = make(name).fit(X, y)
    setattr(model, attribute, edit(getattr(model, attribute)))
    with profile(mode="gpu", backend=backend):
        found = outcome(lambda: getattr(model, method)(X))
    assert_same(found, outcome(lambda: getattr(model, method)(X)), 0)


def test_no_rows_for_a_tree_are_no_bug(backend):
    tree = make("DecisionTreeClassifier").fit(np.eye(3), range(3))
    with profile(mode="gpu", backend=backend) as result:
        assert tree.predict(np.empty((0, 3), np.float32), check_input=False).shape == (0,)
    assert records(result) == {"DecisionTreeClassifier.predict cpu:unsupported-input": 1}
