import json
import logging
import tomllib
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import Ridge

import pytest_gpuaccel
from pytest_gpuaccel import GpuAccelError, explain, install, profile
from pytest_gpuaccel.compat import releases

FIX = "pip install 'scikit-learn>=1.6,<1.11'"


@pytest.fixture(params=["1.5.2", "1.11.dev0", "1.11rc1", "2.0.0"])
def untested(request, monkeypatch):
    monkeypatch.delenv(releases.TRIAL_VARIABLE, raising=False)
    with profile(mode="predict"):  # so that no module is first imported under the false version
        pass
    monkeypatch.setattr(sklearn, "__version__", request.param)
    return request.param


def test_the_metadata_states_the_range_that_is_checked():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert releases.REQUIREMENT in project["dependencies"]


@pytest.mark.parametrize("version", ["1.6.0", "1.9.1", "1.10.0rc1", "1.10.7"])
def test_the_ends_of_the_range_are_inside_it(version, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", version)
    assert releases.check_installed() == version


@pytest.mark.parametrize("arguments", [["--gpu-mode=predict"], ["--gpu-mode=gpu"], ["--gpu-accel"]])
def test_a_run_is_a_usage_error_that_names_the_version_and_the_fix(arguments, project, untested):
    project.write("@pytest.mark.require_gpu\ndef test_a(): gpu()")
    result = project.run(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert f"1.6 to 1.10, and {untested} is installed" in result.stderr.str()
    assert FIX in result.stderr.str()


def test_runs_that_do_not_need_the_backend_go_on(project, untested):
    project.write("def test_a(): gpu()")
    for arguments in ([], ["--gpu-accel", "--gpu-backend=array-api"]):
        project.run(*arguments).assert_outcomes(passed=1)


def test_install_raises_only_in_gpu_mode(untested, caplog, monkeypatch):
    for mode in (None, "auto", "predict"):
        caplog.clear()
        install(mode=mode, backend="standin", log_level="info")
        Ridge().fit(np.eye(3), np.arange(3))
        (warning,) = caplog.records  # and so no call was dispatched
        assert warning.levelno == logging.WARNING
        assert all(part in warning.message for part in (untested, "stays on the CPU", FIX))
    with pytest.raises(GpuAccelError, match=untested):
        install(mode="gpu", backend="standin")
    monkeypatch.setenv("GPUACCEL_MODE", "gpu")
    with pytest.raises(GpuAccelError, match=untested):
        pytest_gpuaccel.install()


def test_nothing_else_predicts_for_it(untested, gpuaccel):
    with pytest.raises(GpuAccelError, match=untested):
        explain(Ridge())
    with pytest.raises(GpuAccelError, match=untested), profile(mode="predict"):
        pass
    code, text = gpuaccel("support", "Ridge")
    assert (code != 0, untested in text) == (True, True)


def test_doctor_reports_it(untested, machine, gpuaccel):
    machine(driver=False)
    code, text = gpuaccel("doctor")
    assert (code, f"run: {FIX}" in text, "needs none of this" in text) == (1, True, False)
    (check,) = (
        c for c in json.loads(gpuaccel("doctor", "--json")[1])["checks"] if c["command"] == FIX
    )
    assert (check["status"], untested in check["text"]) == ("failed", True)


def test_a_maintainer_tries_only_the_release_that_they_name(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "1.11.dev0")
    monkeypatch.setenv(releases.TRIAL_VARIABLE, "1.11")
    assert "untested" in releases.check_installed()
    monkeypatch.setattr(sklearn, "__version__", "1.12.0")
    with pytest.raises(GpuAccelError):
        releases.check_installed()
