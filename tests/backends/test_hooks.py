"""Other packages' backends and extensions, through the public `hooks` module."""

import re
import shutil
import sys
import types
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from parity import records
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from pytest_gpuaccel import GpuAccelError, explain, hooks, profile
from pytest_gpuaccel.backends import registry
from pytest_gpuaccel.dispatch import nesting, provenance

ROOT = Path(__file__).parents[2]
X, y = np.eye(3), np.arange(3.0)
TOO_WARM = hooks.Reason("too-warm", "the room is too warm", "open a window")


@pytest.fixture
def install(monkeypatch):
    """Gives a way to add an entry point, for a module with these hooks."""
    caches = registry._manager, registry.all_backends, registry.extensions_for

    def forget():
        for cache in (
            *caches,
            provenance.of_class,
            provenance.of_function,
            registry.declared_containers,
            nesting._declared_descent,
        ):
            cache.cache_clear()

    def add(module=None, **functions):
        module = module or types.ModuleType("other")
        vars(module).update({name: hooks.hookimpl(each) for name, each in functions.items()})
        monkeypatch.setitem(sys.modules, "other", module)
        entries = [
            *metadata.entry_points(group="gpuaccel"),
            metadata.EntryPoint("other", "other", ""),
        ]
        monkeypatch.setattr(
            registry, "metadata", types.SimpleNamespace(entry_points=lambda group: entries)
        )
        forget()

    yield add
    forget()


def backend_with(**methods):
    usual = {"name": "other", "start": lambda *_: "a mock", "plan": lambda *_: hooks.ON_GPU}
    return type("Other", (hooks.Backend,), usual | methods)()


def gives_up(self, call):
    raise hooks.Fallback(TOO_WARM)


def watching(verdict, yields=1):
    def watch(self, call):
        for _ in range(yields):
            yield
        return verdict

    return watch


@pytest.mark.parametrize(
    ("methods", "place"),
    [
        ({"run": lambda self, call: call.stock(call.estimator, *call.args)}, "gpu"),
        ({"plan": lambda *_: TOO_WARM}, "cpu:too-warm"),
        ({"run": gives_up}, "cpu:too-warm"),
        ({"watch": watching(hooks.ON_GPU)}, "gpu"),
        ({"watch": watching(TOO_WARM)}, "cpu:too-warm"),
    ],
    ids=["runs", "refuses", "gives up", "sees the GPU", "sees the CPU"],
)
def test_a_backend_places_calls(methods, place, install):
    install(gpuaccel_backend=lambda: backend_with(**methods))
    with profile(mode="gpu", backend="other") as result:
        assert Ridge().fit(X, y).coef_.shape == (3,)
    assert records(result) == {f"Ridge.fit {place}": 1}


def fails(*_, **__):
    raise KeyError("oops")


def gives_up_for_nothing(self, call):
    raise hooks.Fallback("because")


NONSENSE = {
    "plan raises": {"plan": fails},
    "plan forgets": {"plan": lambda *_: None},
    "plan says yes": {"plan": lambda *_: "gpu"},
    "odd code": {"plan": lambda *_: hooks.Reason("A: B", "m", "h")},
    "odd hint": {"plan": lambda *_: hooks.Reason("a", "m", None)},
    "no run": {},
    "run raises": {"run": fails},
    "run forgets": {"run": lambda *_: None},
    "run gives another": {"run": lambda *_: Ridge()},
    "no reason": {"run": gives_up_for_nothing},
    "watch raises": {"watch": fails},
    "watch answers at once": {"watch": lambda *_: hooks.ON_GPU},
    "watch never yields": {"watch": watching(hooks.ON_GPU, 0)},
    "watch yields twice": {"watch": watching(hooks.ON_GPU, 2)},
    "watch forgets": {"watch": watching(None)},
}


@pytest.mark.parametrize("fault", NONSENSE)
def test_an_invalid_result_is_an_error_that_names_the_backend_and_never_a_gpu_record(
    fault, install
):
    install(gpuaccel_backend=lambda: backend_with(**NONSENSE[fault]))
    with (
        profile(mode="gpu", backend="other") as result,
        pytest.raises(GpuAccelError, match=r"^the backend 'other' "),
    ):
        Ridge().fit(X, y)
    assert records(result) == {}


def test_an_error_that_the_test_swallows_still_fails_its_gate(install, project):
    backend = backend_with(plan=lambda _, call: hooks.ON_GPU if call.method == "fit" else 1 / 0)
    install(gpuaccel_backend=lambda: backend)
    project.write("""
        @pytest.mark.require_gpu
        def test_a():
            with pytest.raises(Exception): gpu().predict(X)
    """)
    result = project.run("--gpu-backend=other")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*the backend 'other' raised ZeroDivisionError*"])


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lambda: backend_with(name="cupy"), "two backends are named 'cupy'"),
        (lambda: 42, "gpuaccel_backend of 'other' returned 42"),
        (lambda: 1 / 0, "gpuaccel_backend of 'other' raised ZeroDivisionError"),
        (lambda unknown: None, "'other', in the entry point group 'gpuaccel', did not load"),
        (lambda: backend_with(start=fails), "the backend 'other' raised KeyError"),
        (lambda: backend_with(start=lambda *_: None), "the backend 'other' returned None"),
        (lambda: backend_with(prepare=fails), "the backend 'other' raised KeyError"),
    ],
    ids=["clash", "no backend", "raises", "signature", "start", "no name", "prepare"],
)
def test_a_backend_that_cannot_start_is_a_usage_error(hook, message, install, project):
    install(gpuaccel_backend=hook)
    result = project.run("--gpu-accel", "--gpu-backend=other", "--gpu-mode=gpu")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


@pytest.mark.parametrize("functions", ["json.dumps", None, ["dumps"]], ids=str)
def test_an_extensions_functions_must_be_a_list_of_paths(functions, install):
    parts = {"name": "other", "functions": functions, "plan": fails, "claims": fails}
    install(gpuaccel_extension=lambda: type("Other", (hooks.Extension,), parts)())
    with (
        pytest.raises(GpuAccelError, match="the extension 'other' must give"),
        profile(mode="predict"),
    ):
        pass


def test_a_backends_other_names_are_its_own_and_the_users_error_stays_theirs(install):
    def watch(self, call):
        try:
            yield
        finally:
            fails()

    odd = backend_with(watch=watch, take_usage=fails, predicted=fails, __hash__=None)
    install(gpuaccel_backend=lambda: odd)
    with profile(mode="gpu", backend="other"), pytest.raises(ValueError, match="inconsistent"):
        Ridge().fit(X, y[:2])


def test_the_documented_extension_works_as_written(install, project, monkeypatch):
    library = types.ModuleType("fastfit")
    exec(
        "from sklearn.base import BaseEstimator\n"
        "class Model(BaseEstimator):\n"
        "    def __init__(self, device='cpu'): self.device = device\n"
        "    def fit(self, X, y): self.device_ = 'cuda' if len(X) > 2 else 'cpu'; return self\n"
        "def train(X, y, device='cpu'): return Model(device).fit(X, y)",
        vars(library),
    )
    monkeypatch.setitem(sys.modules, "fastfit", library)
    guide = (ROOT / "docs" / "hooks.md").read_text(encoding="utf-8")
    module = types.ModuleType("other")
    exec(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[-1], vars(module))
    install(module)
    with profile(mode="gpu", backend="standin") as result:
        library.Model("cuda").fit(X, y)
        library.Model("cuda").fit(X[:2], y)
        Ridge().fit(X, y)
    assert records(result) == {"Model.fit gpu": 1, "Model.fit cpu:fell-back": 1, "Ridge.fit gpu": 1}
    assert [explain(library.Model(each)).on_gpu for each in ("cuda", "cpu")] == [True, False]
    project.write("import fastfit\ndef test_a(): gpu(); fastfit.Model('cuda').fit(X, y)")
    verified = project.run("--gpu-verify", "--gpu-mode=gpu", "--gpu-backend=standin")
    verified.stdout.fnmatch_lines(["Verified: 1 GPU call gave the*", "Not compared: Model.fit"])


@pytest.mark.parametrize("mode", ["predict", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_example_package_adds_its_backend(mode, project):
    """.ci/check_install also runs it after a real `pip install`."""
    shutil.copytree(ROOT / "examples" / "own_backend", project.path, dirs_exist_ok=True)
    project.write("Name: other\nVersion: 1\n", "other-1.dist-info/METADATA", prelude="")
    entry = "[gpuaccel]\nother = kernel_ridge_backend\n"
    project.write(entry, "other-1.dist-info/entry_points.txt", prelude="")
    result = project.record(f"--gpu-mode={mode}", *["--gpu-verify"] * (mode == "gpu"), fresh=True)
    result.assert_outcomes(passed=2)
    assert (result.report["backend"], result.report["totals"]["gpu_calls"]) == ("kernel-ridge", 2)


def test_a_declared_container_adds_no_call_unless_a_subclass_changes_it(install, monkeypatch):
    class Chain(BaseEstimator):
        def fit(self, X, y):
            return Ridge().fit(X, y)

    class Named(Chain):
        pass

    class Changed(Chain):
        def fit(self, X, y):
            return super().fit(X + 1, y)

    monkeypatch.setitem(sys.modules, "chains", types.SimpleNamespace(Chain=Chain))
    install(gpuaccel_containers=lambda: ["chains.Chain"])
    with profile(mode="predict") as result:
        for cls in (Chain, Named, Changed):
            cls().fit(X, y)
    assert records(result) == {"Ridge.fit gpu": 3, "Changed.fit cpu:own-code": 1}


@pytest.mark.parametrize("answer", ["chains.Chain", ["Chain"], [Ridge]])
def test_containers_must_be_a_list_of_paths(answer, install):
    install(gpuaccel_containers=lambda: answer)
    with pytest.raises(GpuAccelError, match=r"gpuaccel_containers .* must return a list"):
        profile(mode="predict").__enter__()
