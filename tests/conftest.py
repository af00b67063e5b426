import functools
import json
import os
import sys
import textwrap
import types
from pathlib import Path

import pytest
from families import traits_of
from parity import tally

import pytest_gpuaccel

# Loaded now, since pytester unloads what is first imported during a test, but not its patches.
import pytest_gpuaccel.dispatch.startup
import pytest_gpuaccel.explaining.forecast
from pytest_gpuaccel.backends.cupy import CupyBackend
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.cli import main
from pytest_gpuaccel.device import discovery
from pytest_gpuaccel.dispatch import dispatcher, startup, wrapping
from pytest_gpuaccel.errors import NoDriverError

SUPPORT = Path(__file__).parent / "support"

# These test results and not wrapping, in thousands of profiles.
ON_RESULTS = SUPPORT.parent / "engine", SUPPORT.parent / "dispatch" / "containers"

# Loading them would add most of a second to each of the hundreds of pytests that the tests run.
SLOW_PLUGINS = "anyio", "asyncio", "fakefs", "nbmake", "nbval", "pytest_cov"

PRELUDE = """\
import numpy as np, pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
X = np.random.default_rng(0).normal(size=(30, 3)); y = X.sum(axis=1)
def gpu(): return Ridge().fit(X, y)
def cpu(): return Ridge(positive=True).fit(X, y)
"""


@functools.cache
def has_driver():
    """A driver with a broken CuPy raises here: that must fail, not skip."""
    try:
        find_backend("cupy").start(0)
    except NoDriverError:
        return False
    return True


def pytest_configure(config):
    """Each of xdist's workers would otherwise start a thread for every core."""
    if getattr(config.option, "numprocesses", None):
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")


def pytest_collection_modifyitems(items):
    def is_exempt(item):
        given = getattr(getattr(item, "callspec", None), "params", {})
        exempt = traits_of(given.get("name")).exempt
        keys = item.originalname, given.get("form"), given.get("fault")
        return bool(exempt) and any(key in exempt for key in keys)

    items[:] = [item for item in items if not is_exempt(item)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_driver():
        pytest.skip("needs an NVIDIA GPU, and there is no driver")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.delenv("GPUACCEL_MODE", raising=False)
    monkeypatch.delenv("GPUACCEL_LOG_LEVEL", raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{name}" for name in SLOW_PLUGINS))
    # So that workers and subprocesses find the stand-in backend too.
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    yield
    pytest_gpuaccel.uninstall()


@pytest.fixture(autouse=True)
def short_scans(request, monkeypatch):
    """A profile scans only the classes that have changed, as the plugin does for each test."""
    if any(map(request.path.is_relative_to, ON_RESULTS)):
        names = vars(wrapping) | {"wrap_all": wrapping.wrap_recent}
        monkeypatch.setattr(startup, "wrapping", types.SimpleNamespace(**names))


@pytest.fixture
def every_plugin(monkeypatch):
    """The pytests that this test runs load the `SLOW_PLUGINS` too."""
    monkeypatch.delenv("PYTEST_ADDOPTS")


@pytest.fixture(params=["standin", pytest.param("cupy", marks=pytest.mark.gpu)])
def backend(request):
    """The same algorithms on NumPy, and where there is one, on the GPU."""
    return request.param


@pytest.fixture
def device(backend):
    return find_backend(backend)._started_device()


@pytest.fixture
def never_alone(device, monkeypatch):
    """For a simulated lack of memory, after which a call would wait for all other workers."""
    session = device.session
    monkeypatch.setattr(device, "session", lambda alone=False: session())


@pytest.fixture
def predicted():
    """A running profile in `predict` mode."""
    with pytest_gpuaccel.profile(mode="predict") as result:
        yield result


@pytest.fixture
def gpuaccel(capsys):
    """The command, in this process. It gives the exit code and all that was printed."""

    def run(*arguments):
        capsys.readouterr()
        code = main(arguments)
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def machine(monkeypatch):
    """A mock of the driver and of the installed wheels, with no CuPy to import."""

    def configure(status=0, version=13000, wheels=(), driver=True, gpus=((9, 0),)):
        def count(out):
            out.contents.value = len(gpus)
            return status

        def attribute(out, which, gpu):
            out.contents.value = dict(zip((75, 76), gpus[gpu], strict=True))[which]

        def load():
            if not driver:
                raise OSError("libcuda.so.1: cannot open shared object file")
            return types.SimpleNamespace(
                cuInit=lambda flags: status,
                cuDriverGetVersion=lambda out: setattr(out.contents, "value", version),
                cuDeviceGetCount=count,
                cuDeviceGetAttribute=attribute,
            )

        monkeypatch.setattr(discovery, "_load_driver", load)
        monkeypatch.setattr(discovery, "_is_installed", wheels.__contains__)
        monkeypatch.setitem(sys.modules, "cupy", None)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        fresh = CupyBackend()
        monkeypatch.setattr(dispatcher, "find_backend", lambda name: fresh)

    return configure


class Project:
    """A user's project, run through pytester. Its modules start with `PRELUDE`."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path

    def write(self, source, name="test_a.py", prelude=PRELUDE):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(prelude + textwrap.dedent(source), encoding="utf-8")

    def run(self, *args, fresh=False):
        """`fresh` runs it in a new process, for what depends on the order of imports."""
        run = self.pytester.runpytest_subprocess if fresh else self.pytester.runpytest
        return run(*args)

    def record(self, *args, fresh=False):
        """Run with --gpu-accel. The result gains `report`, `tests` and `calls`, by test name."""
        result = self.run("--gpu-report=json:report.json", *args, fresh=fresh)
        result.report = json.loads((self.path / "report.json").read_text())
        result.tests = {t["nodeid"].rpartition("::")[2]: t for t in result.report["tests"]}
        result.calls = {name: tally(test["calls"]) for name, test in result.tests.items()}
        return result


@pytest.fixture
def project(pytester, monkeypatch):
    # pytester unloads the modules that an in-process run imports; compiled ones do not survive it.
    import sklearn.ensemble  # noqa: F401

    import pytest_gpuaccel.plugin.recorder

    with pytest_gpuaccel.profile(mode="predict"):
        pass
    monkeypatch.setenv("GPUACCEL_MODE", "predict")
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    return Project(pytester)
