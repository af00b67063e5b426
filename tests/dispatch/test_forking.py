"""A fork server that imports `install()` leaves CUDA to its workers."""

import json
import os
import signal
import sys

import pytest

from pytest_gpuaccel.dispatch.forking import call_in_fork
from pytest_gpuaccel.errors import GpuUnavailableError

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# As CUDA does, the stand-in device now fails in any fork of a process that has started it.
STRICT_STANDIN = """
import os, standin
started_in = []
def checked(method):
    def check(*args, **kwargs):
        started_in.append(os.getpid())
        assert started_in[0] == os.getpid(), "started before the fork"
        return method(*args, **kwargs)
    return check
for name in ("__init__", "session"):
    setattr(standin.NumpyDevice, name, checked(getattr(standin.NumpyDevice, name)))
"""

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
    project.write(STRICT_STANDIN, "strict_standin.py", prelude="")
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
    project.write(STRICT_STANDIN, "strict_standin.py", prelude="")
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
