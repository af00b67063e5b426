"""Against real skorch, which `tox -e libraries` installs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from parity import records
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import explain, profile

skorch = pytest.importorskip("skorch", reason="needs skorch: run tox -e libraries")
torch = pytest.importorskip("torch")

X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
y = X.sum(axis=1, keepdims=True)
METHODS = "fit", "partial_fit", "predict", "score", "forward", "forward_iter"


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def net_on(device, cls=skorch.NeuralNetRegressor, module=None):
    scoring = skorch.callbacks.EpochScoring("r2")  # it predicts inside the fit
    module = module or torch.nn.Linear(3, 1)
    return cls(module, max_epochs=1, device=device, verbose=0, callbacks=[scoring])


def use(net):
    assert net.fit(X, y).partial_fit(X, y).predict(X).shape == y.shape
    net.score(X, y)
    assert torch.equal(net.forward(X), torch.cat(list(net.forward_iter(X))))
    return net


def of_use(place):
    return {f"NeuralNetRegressor.{method} {place}": 1 for method in METHODS}


@pytest.mark.parametrize("device", ["cpu", None])
@pytest.mark.parametrize(
    ("mode", "backend"), [("predict", "cupy"), ("predict", "array-api"), ("gpu", "standin")]
)
def test_on_the_cpu_each_call_counts_once_with_any_backend(mode, backend, device):
    with profile(mode=mode, backend=backend) as result:
        use(net_on(device))
    assert records(result) == of_use("cpu:unsupported-parameter")
    details = {call["reason"]["detail"] for call in result.to_dict()["calls"]}
    assert details == {f"device={device!r}"}


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize("device", ["cuda", "cuda:1", 0, torch.device("cuda")], ids=repr)
def test_a_prediction_needs_no_gpu_and_leaves_the_device_alone(device, predicted):
    net = use(net_on(device))
    with pytest.raises(RuntimeError):
        net.predict(X[:, :2])
    assert net.get_params()["device"] is device
    assert records(predicted) == of_use("gpu")


@pytest.mark.usefixtures("no_gpu")
def test_in_a_search_each_fit_counts(predicted):
    model = make_pipeline(StandardScaler(), net_on("cuda"))
    search = GridSearchCV(model, {"neuralnetregressor__lr": [0.1]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_estimator_[-1].device == "cuda"
    assert records(predicted) == {
        "StandardScaler.fit_transform gpu": 3,
        "StandardScaler.transform gpu": 2,
        "NeuralNetRegressor.fit gpu": 3,
        "NeuralNetRegressor.score gpu": 2,
    }


@pytest.mark.usefixtures("no_gpu")
def test_threads_can_share_a_net(predicted):
    net, both_inside = net_on("cuda").fit(X, y), threading.Barrier(2, timeout=30)

    def meet(*_):
        both_inside.wait()

    net.module_.register_forward_hook(meet)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(net.predict, [X, X]))
    assert net.device == "cuda"
    assert records(predicted)["NeuralNetRegressor.predict gpu"] == 2


@pytest.mark.usefixtures("no_gpu")
def test_a_subclass_that_computes_is_no_gpu_call_and_still_runs(predicted):
    class Penalized(skorch.NeuralNetRegressor):
        def get_loss(self, *args, **kwargs):
            return super().get_loss(*args, **kwargs) + self.module_.weight.abs().sum()

    class Named(skorch.NeuralNetRegressor):
        pass

    net_on("cuda", Penalized).fit(X, y)
    net_on("cuda", Named).fit(X, y)
    assert records(predicted) == {"Penalized.fit cpu:subclass": 1, "Named.fit gpu": 1}


def test_a_net_whose_tensors_stayed_on_the_cpu_fell_back(monkeypatch):
    monkeypatch.setattr(skorch.net, "to_device", lambda value, device: value)
    monkeypatch.setattr(skorch.net, "to_tensor", lambda value, device: torch.as_tensor(value))
    monkeypatch.setattr(skorch.callbacks.scoring, "to_device", lambda value, device: value)
    with profile(mode="gpu", backend="standin") as result:
        net_on("cuda").fit(X, y)
    assert records(result) == {"NeuralNetRegressor.fit cpu:fell-back": 1}


def test_a_device_of_another_kind_is_not_the_gpu():
    (fallback,) = explain(net_on("mps"), methods="fit").fallbacks
    assert fallback.reason.detail == "device='mps'"


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["predict", "gpu"])
def test_it_runs_on_a_gpu(mode):
    with profile(mode=mode) as result:
        net = use(net_on("cuda"))
    assert records(result) == of_use("gpu")
    assert net.module_.weight.is_cuda


@pytest.mark.gpu
def test_a_module_that_the_user_put_on_the_gpu_counts_there():
    net = net_on(None, module=torch.nn.Linear(3, 1).cuda()).initialize()
    with profile(mode="gpu") as result:
        net.predict(torch.as_tensor(X).cuda())
    assert records(result) == {"NeuralNetRegressor.predict gpu": 1}
