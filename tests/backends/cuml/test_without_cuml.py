from types import SimpleNamespace

import pytest

from pytest_gpuaccel.backends.cuml import backend, wording
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.dispatch import dispatcher


@pytest.mark.parametrize(
    ("versions", "message"),
    [([], "needs cuML, which is not installed"), (["99.2.0"], "not tested with cuML 99.2.0")],
    ids=["missing", "untested"],
)
@pytest.mark.parametrize(
    ("state", "cuda"),
    [
        ({"driver": False}, 13),
        ({"version": 13000}, 13),
        ({"version": 12080}, 12),
        ({"gpus": [(7, 0)]}, 12),
        ({"wheels": ("cupy-cuda12x",)}, 12),
    ],
)
def test_a_missing_or_untested_release_is_a_usage_error(
    versions, message, state, cuda, project, machine, monkeypatch
):
    machine(**state)
    monkeypatch.setattr(dispatcher, "find_backend", find_backend)
    found = [SimpleNamespace(version=version) for version in versions]
    monkeypatch.setattr(backend, "metadata", SimpleNamespace(distributions=lambda name: found))
    project.write("def test_a(): gpu()")
    result = project.run("--gpu-accel", "--gpu-backend=cuml")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*{message}*pip install 'cuml-cu{cuda}==26.10.?'"])


@pytest.mark.parametrize(
    ("text", "message", "detail"),
    [
        ("`positive=True` is not supported", "positive=True is not supported", "positive=True"),
        ("`init=<function f at 0x7f3a>` is odd", "init=<object> is odd", "init=<object>"),
        ("`gram=array([[1.,\n 2.]])` is odd", "gram=<object> is odd", "gram=<object>"),
        ("<function f at 0x7f3a> is odd", "<function f> is odd", ""),
    ],
)
def test_equal_causes_get_equal_messages(text, message, detail):
    reason = wording.of_parameters(text)
    assert (reason.message, reason.detail) == (f"cuML: {message}", detail)
