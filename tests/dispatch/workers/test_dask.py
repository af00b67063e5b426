"""Work on a Dask cluster counts for the test that sent it."""

import contextlib
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest
import sklearn

# Not imported here: it replaces the import system's finders, which pytester would half undo.
pytestmark = pytest.mark.skipif(not find_spec("distributed"), reason="needs Dask")

FALLBACK = "Ridge.fit cpu:unsupported-parameter"

SUITE = """
import joblib
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

# Started before any test, as a remote cluster is, so that no file can link it to one.
cluster = LocalCluster(n_workers=2, threads_per_worker=2, processes={processes}, host="127.0.0.1",
                       protocol="tcp", dashboard_address=None, worker_dashboard_address="127.0.0.1:0")
client = Client(cluster)

@pytest.fixture(scope="module", autouse=True)
def closing():
    yield
    client.close(); cluster.close()

def search():
    with joblib.parallel_config(backend="dask"):
        return GridSearchCV(Ridge(), dict(alpha=[1, 2, 3]), cv=3, n_jobs=2).fit(X, y).best_params_

def test_first(): assert search() == dict(alpha=1)
@pytest.mark.no_gpu_accel
def test_exempt(): search()
def test_again(): search()
"""


@pytest.mark.parametrize("processes", [True, False])
def test_records_come_back_from_a_cluster_with_the_results(processes, project):
    project.write(SUITE.format(processes=processes))
    result = project.record("--gpu-min-pct=100", fresh=True)
    result.assert_outcomes(passed=3)
    expected = {"Ridge.fit gpu": 10, "Ridge.score gpu": 9}
    assert result.calls == {"test_first": expected, "test_exempt": {}, "test_again": expected}


CLUSTER = """
import os, sys
from distributed import LocalCluster
if __name__ == "__main__":
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None,
                      worker_dashboard_address="127.0.0.1:0") as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""
WORK = """
import asyncio, json, operator, os, time
import dask, distributed
from sklearn.base import BaseEstimator
def fit(_=None): cpu()
def fit_then_raise(): cpu(); json.loads("{")
def sleep_then_fit(): time.sleep(0.3); cpu()
async def fit_async(): cpu()
def fit_nested():
    with distributed.worker_client() as inner: inner.submit(fit, pure=False).result()
def fit_here(dask_worker): cpu(); return dask_worker.address
class Fitter:
    def fit(self): cpu()
class QuitsOnce(BaseEstimator):
    def fit(self):
        if not os.path.exists("quit"): open("quit", "w").close(); os._exit(0)
def with_new_client(action):
    with distributed.Client(ADDRESS, set_as_default=False) as new: action(new)
async def with_async_client():
    async with distributed.Client(ADDRESS, asynchronous=True, set_as_default=False) as new:
        await new.submit(fit, "async")
async def in_loop(new): await new.submit(fit, "loop")
"""
CONNECTED = """
client = distributed.Client(ADDRESS)
@pytest.fixture(scope="module", autouse=True)
def closing():
    yield
    client.close()
"""
ROUTES = {
    "bound_method": "assert client.submit(Ridge(positive=True).fit, X, y).result().coef_.shape == (3,)",
    "submit": "assert client.submit(fit).result() is None",
    "map": "assert client.gather(client.map(fit, [0])) == [None]",
    "never_fetched": "distributed.wait(client.submit(fit, 1))",
    "future_as_argument": "assert client.submit(lambda model: model.positive, client.submit(cpu)).result()",
    "same_key_twice": "a, b = client.submit(fit, 2), client.submit(fit, 2); assert a.key == b.key; client.gather([a, b])",
    "raises": "assert client.submit(fit_then_raise).exception().pos == 1",
    "coroutine": "client.submit(fit_async).result()",
    "nested": "client.submit(fit_nested).result()",
    "delayed": "assert dask.delayed(fit)().compute() is None",
    "persist": "distributed.wait(client.persist(dask.delayed(fit)()))",
    "executor": "client.get_executor().submit(fit, 3).result()",
    "fire_and_forget": "distributed.fire_and_forget(client.submit(sleep_then_fit))",
    "run": "[(worker, result)] = client.run(fit_here).items(); assert worker == result",
    "run_raises": "pytest.raises(json.JSONDecodeError, client.run, fit_then_raise)",
    "run_then_close": "with_new_client(lambda new: new.run(fit_async))",
    "run_on_scheduler": "client.run_on_scheduler(fit)",
    "in_loop": "with_new_client(lambda new: new.sync(in_loop, new))",
    "async_client": "asyncio.run(with_async_client())",
    "actor": "client.submit(Fitter, actor=True).result().fit().result()",
}
UNCHANGED = {
    "keys": "assert client.submit(abs, -1).key == 'abs-' + dask.base.tokenize(abs, {}, -1)",
    "annotations": "with dask.annotate(mine=1): assert client.submit(lambda: distributed.get_worker().state.tasks[distributed.worker.thread_state.key].annotations['mine']).result() == 1",
    "odd_exception": "assert client.submit(json.loads, '{').exception().pos == 1",
    "cancelled": "client.submit(time.sleep, 0.1).cancel()",
}


@contextlib.contextmanager
def cluster(project, python=sys.executable):
    """Started before pytest, by a process that knows nothing of it. Gives the module `work`."""
    project.write(CLUSTER, "cluster.py", prelude="")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "cluster.py"], text=True, **pipes) as process:
        yield f"{WORK}ADDRESS = {process.stdout.readline().strip()!r}"


def test_each_way_to_send_work_to_a_running_cluster_returns_its_call(project, run_each):
    exempt = "@pytest.mark.no_gpu_accel\ndef test_exempt(): client.submit(fit, 'exempt').result()"
    statements = ROUTES | UNCHANGED | {"worker_dies": "client.submit(QuitsOnce().fit).result()"}
    with cluster(project) as work:
        result = run_each(statements, "--gpu-min-pct=0", work=work, extra=CONNECTED + exempt)
    result.assert_outcomes(passed=len(statements), failed=1)
    assert result.tests["test_worker_dies"]["miss"] == "lost-records"
    del result.calls["test_worker_dies"]
    assert {name: calls for name, calls in result.calls.items() if calls} == {
        f"test_{name}": {FALLBACK: 1} for name in ROUTES
    }
    sites = {result.tests[f"test_{name}"]["calls"][0]["site"].partition(":")[0] for name in ROUTES}
    assert sites == {"work.py", "test_a.py"}


@pytest.mark.parametrize("processes", [True, False])
def test_a_cluster_that_a_test_starts_counts_each_call_once(processes, run_each):
    options = f"processes={processes}, n_workers=1, host='127.0.0.1', protocol='tcp', dashboard_address=None, worker_dashboard_address='127.0.0.1:0'"
    statement = f"with distributed.Client({options}) as c: c.gather(c.map(fit, [0, 1])); c.run(fit)"
    result = run_each({"a": statement}, "--gpu-min-pct=0", work=WORK)
    result.assert_outcomes(passed=1)
    assert result.calls == {"test_a": {FALLBACK: 3}}


def test_a_cluster_without_the_plugin_works_and_loses_records_once_it_can_fit(project, run_each):
    venv.create(project.path / "other", symlinks=True)
    site = next(project.path.glob("other/lib/*/site-packages"))
    # Where we are installed beside scikit-learn, the second line hides us.
    (site / "shared.pth").write_text(
        f"{Path(sklearn.__file__).parents[1]}\nimport sys; sys.modules['pytest_gpuaccel'] = None"
    )
    statements = {
        "no_estimator": "assert client.submit(abs, -1).result() == 1; assert client.run(os.getpid)",
        "submit": "assert client.submit(cpu).result().positive",
        "run": "assert client.run(cpu)",
    }
    with cluster(project, project.path / "other/bin/python") as work:
        result = run_each(statements, "--gpu-min-pct=0", work=work, extra=CONNECTED)
    assert [test["miss"] for test in result.tests.values()] == [None, *["lost-records"] * 2]
    result.stdout.fnmatch_lines(["*a Dask worker has imported scikit-learn, and lacks*"])


def test_dask_is_not_imported_for_a_user_who_has_not(project):
    project.write(
        "import sys\ndef test_a(): gpu(); assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    project.run("--gpu-accel", fresh=True).assert_outcomes(passed=1)
