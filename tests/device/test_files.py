"""A first kernel launch while the test has replaced the file system."""

import os
from pathlib import Path
from unittest import mock

import pytest

import pytest_gpuaccel
from pytest_gpuaccel.device import discovery, files
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.device.sharing import GpuLock
from pytest_gpuaccel.errors import NoDriverError

KERNELS = [Kernel(path) for path in Path(pytest_gpuaccel.__file__).parent.rglob("*.cu")]


@pytest.fixture
def fake_files():
    return pytest.importorskip("pyfakefs.fake_filesystem_unittest").Patcher


def all_code():
    return [kernel.code("float32") for kernel in KERNELS]


def test_every_kernel_and_header_is_found_under_pyfakefs(fake_files):
    with fake_files():
        assert not os.path.exists(str(KERNELS[0].source))  # noqa: PTH110
        found = all_code()
    assert found == all_code()


def test_they_are_found_while_open_is_mocked():
    with mock.patch("builtins.open", mock.mock_open()), mock.patch("io.open", mock.mock_open()):
        found = all_code()
    assert found == all_code()


def test_cupy_is_told_to_keep_its_cache_in_memory_only_under_pyfakefs(fake_files, monkeypatch):
    monkeypatch.delenv("CUPY_CACHE_IN_MEMORY", raising=False)
    compile_module = files.sparing_fake_files(lambda: os.environ.get("CUPY_CACHE_IN_MEMORY"))
    with fake_files():
        assert compile_module() == "1"
    assert compile_module() is None


def test_a_gpu_that_starts_under_pyfakefs_sees_the_real_files(fake_files, monkeypatch):
    source, seen = str(KERNELS[0].source), []

    def look():
        seen.append(os.path.exists(source))  # noqa: PTH110
        raise NoDriverError("none here")

    monkeypatch.setattr(discovery, "check_driver", look)
    with fake_files():
        with pytest.raises(NoDriverError):
            discovery.open_device(0)
        seen.append(os.path.exists(source))  # noqa: PTH110
    assert seen == [True, False]


def test_no_lock_file_appears_among_the_fake_files(fake_files):
    with fake_files() as patcher:
        before = str(patcher.fs)
        with GpuLock("a-gpu", alone=False):
            assert str(patcher.fs) == before


@pytest.mark.gpu
@pytest.mark.usefixtures("every_plugin", "fake_files")
def test_a_first_launch_under_pyfakefs_runs_on_the_gpu(project, monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(project.path / "empty-cache"))
    project.write("""
        def test_a(fs):
            before = str(fs)
            assert np.allclose(StandardScaler().fit(X).mean_, X.mean(axis=0))
            assert str(fs) == before
    """)
    result = project.record("--gpu-mode=gpu", "--gpu-report=term-full", fresh=True)
    assert result.calls == {"test_a": {"StandardScaler.fit gpu": 1}}
    assert result.ret == 0
