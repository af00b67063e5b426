"""A fork can use the GPU as long as its parent has not."""

import json
import os
import signal
import sys

import pytest

from pytest_gpuaccel.dispatch.forking import call_in_fork
from pytest_gpuaccel.errors import GpuUnavailableError

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SCRIPT = """
import json, multiprocessing as mp, os, sys
import strict_standin
from parity import records
from pytest_gpuaccel import install, profile
install(mode={mode!r}, backend={backend!r})
def fit(_=None):
    with profile() as result: gpu()
    return records(result)
IMPORTED_BY, ON_IMPORT = os.getpid(), fit()
def imported(): return IMPORTED_BY == os.getppid(), ON_IMPORT
def fit_then_fork(queue):
    own = fit()
    with mp.get_context("fork").Pool(1) as pool: queue.put([own, pool.apply(fit)])
def main(context):
    with context.Pool(2) as pool:
        found = dict(imported=pool.apply(imported), tasks=pool.map(fit, range(4)))
    queue = context.Queue()
    context.Process(target=fit_then_fork, args=(queue,)).start()
    print(json.dumps(found | dict(process=queue.get(timeout=120), main=ON_IMPORT)))
if __name__ == "__main__": main(mp)
"""

# Before 3.14, Python may not preload `__main__` when asked to, so the script goes by its name.
PRELOADING = """
import multiprocessing as mp, script
context = mp.get_context("forkserver")
context.set_forkserver_preload(["__main__", "script"])
if __name__ == "__main__": script.main(context)
"""

GPU, FORKED = {"Ridge.fit gpu": 1}, {"Ridge.fit cpu:forked-process": 1}
BY_DEFAULT = pytest.mark.skipif(
    sys.version_info < (3, 14) or sys.platform != "linux", reason="forkserver is not the default"
)


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("main", ["preloading.py", pytest.param("script.py", marks=BY_DEFAULT)])
def test_workers_of_a_fork_server_use_the_gpu_and_their_forks_do_not(main, mode, backend, project):
    project.write(SCRIPT.format(mode=mode, backend=backend), "script.py")
    project.write(PRELOADING, "preloading.py", prelude="")
    result = project.pytester.run(sys.executable, main, timeout=300)
    assert result.ret == 0
    assert json.loads(result.outlines[-1]) == {
        "main": GPU,
        "imported": [True, FORKED],
        "tasks": [GPU] * 4,
        "process": [GPU, FORKED],
    }


STARTS_CUDA = {
    "cupy": "import cupy; cupy.ones(1)",
    "standin": """
import types
from pytest_gpuaccel.device import discovery
def count_one(out): out.contents.value = 1; return 0
discovery._load_driver = lambda: types.SimpleNamespace(cuDeviceGetCount=count_one)
""",
}


def test_workers_fall_back_where_the_script_itself_starts_cuda_in_the_fork_server(backend, project):
    project.write(STARTS_CUDA[backend], "starts_cuda.py", prelude="")
    project.write(
        f"""
        from parity import records
        from pytest_gpuaccel import install, profile
        install(mode="gpu", backend={backend!r})
        import starts_cuda
        def fit():
            with profile() as result: gpu()
            return records(result)
        def main(context):
            with context.Pool(1) as pool: print(pool.apply(fit))
        """,
        "script.py",
    )
    project.write(PRELOADING, "preloading.py", prelude="")
    result = project.pytester.run(sys.executable, "preloading.py", timeout=300)
    assert result.outlines == [str(FORKED)]


def test_a_tests_script_with_a_preloading_fork_server_counts_gpu_calls(backend, project):
    project.write(
        """
        import strict_standin
        def main(context):
            with context.Pool(1) as pool: pool.apply(gpu)
            worker = context.Process(target=gpu); worker.start(); worker.join()
        """,
        "script.py",
    )
    project.write(PRELOADING, "preloading.py", prelude="")
    project.write("""
        import subprocess, sys
        def test_a(): subprocess.run([sys.executable, "preloading.py"], check=True)
    """)
    result = project.record("--gpu-mode=gpu", f"--gpu-backend={backend}", fresh=True)
    assert result.calls == {"test_a": {"Ridge.fit gpu": 2}}


@pytest.mark.filterwarnings("ignore:.*use of fork.. may lead to deadlocks")
def test_trying_the_gpu_in_a_fork_gives_its_result_its_error_or_its_death():
    def refuse():
        raise GpuUnavailableError("no CuPy", "pip install it")

    assert call_in_fork(os.getppid) == os.getpid()
    with pytest.raises(GpuUnavailableError, match=r"^no CuPy; run: pip install it$"):
        call_in_fork(refuse)
    with pytest.raises(GpuUnavailableError, match=r"died \(exit code -9\)"):
        call_in_fork(lambda: os.kill(os.getpid(), signal.SIGKILL))


SERVER = """
import json, multiprocessing as mp, sys, warnings
import strict_standin
from parity import records
from pytest_gpuaccel import install, profile, stats
from sklearn.model_selection import GridSearchCV
def fit():
    with profile() as result: gpu()
    return records(result)
def in_fork():
    with mp.get_context("fork").Pool(1) as pool: return pool.apply(fit)
if sys.argv[1:]: install(mode=sys.argv[1], backend=sys.argv[2])
warnings.simplefilter("ignore")
found = [in_fork()]
GridSearchCV(Ridge(positive=True), dict(alpha=[1]), cv=2, scoring="r2").fit(X, y)
found += [in_fork(), fit(), in_fork()]
print(json.dumps(found))
"""


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("switch", ["install", "the command"])
def test_a_fork_uses_the_gpu_until_its_parent_makes_a_gpu_call(switch, mode, backend, project):
    project.write(SERVER, "server.py")
    command = ["server.py", mode, backend]
    if switch == "the command":
        command = [
            "-mpytest_gpuaccel",
            "run",
            f"--mode={mode}",
            f"--backend={backend}",
            "server.py",
        ]
        # So that the stand-in is strict before the command tries it.
        command = ["-c", f"import strict_standin, runpy, sys; sys.argv = {command}; " + RUN_COMMAND]
    result = project.pytester.run(sys.executable, *command, timeout=300)
    assert json.loads(result.outlines[-1]) == [GPU, GPU, GPU, FORKED]


RUN_COMMAND = "runpy.run_module('pytest_gpuaccel', run_name='__main__')"


def test_install_still_raises_for_a_gpu_that_cannot_compute(project):
    project.write(
        """
        import standin, pytest_gpuaccel
        from pytest_gpuaccel.errors import GpuUnavailableError
        def broken(self): raise GpuUnavailableError("cuBLAS is missing")
        standin.NumpyDevice.__init__ = broken
        pytest_gpuaccel.install(mode="auto", backend="standin")
        """,
        "server.py",
    )
    result = project.pytester.run(sys.executable, "server.py")
    assert result.ret == 1
    assert "no usable GPU in mode 'auto': cuBLAS is missing" in result.errlines[-1]


FORKED_TESTS = """
import multiprocessing as mp
def in_fork():
    with mp.get_context("fork").Pool(1) as pool: pool.apply(gpu)
@pytest.fixture(scope="module")
def model(): return gpu()
def test_cpu(): cpu()
def test_own_fork(): in_fork()
@pytest.mark.forked
@pytest.mark.require_gpu
def test_early(model): model.predict(X)
def test_gpu(): gpu()
@pytest.mark.forked
def test_late(): gpu()
"""
# pytest-forked 1.7.5 cannot send pytest 9.2's reports, with or without this plugin.
PLAIN_NODE_IDS = """
import pytest_forked
def serialize(report, original=pytest_forked.serialize_report):
    fields = original(report) | {"nodeid": report.nodeid}
    fields.pop("_id", None)
    return fields
pytest_forked.serialize_report = serialize
"""


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("options", [[], ["--forked"]], ids=["by marker", "all"])
def test_pytest_forked_gives_each_test_the_gpu_until_one_takes_it(options, mode, backend, project):
    pytest.importorskip("pytest_forked")
    project.write(FORKED_TESTS)
    project.pytester.makeconftest(PLAIN_NODE_IDS)
    given = "-pstrict_standin", f"--gpu-mode={mode}", f"--gpu-backend={backend}", *options
    result = project.record(*given, fresh=True)
    result.assert_outcomes(passed=5)
    assert result.calls == {
        "test_cpu": {"Ridge.fit cpu:unsupported-parameter": 1},
        "test_own_fork": FORKED,
        "test_early": GPU | {"Ridge.predict gpu": 1},
        "test_gpu": GPU,
        "test_late": GPU if options else FORKED,
    }
