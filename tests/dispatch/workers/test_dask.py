from importlib.util import find_spec

import pytest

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
    # Not imported here: it replaces the import system's finders, which pytester would half undo.
    if not find_spec("distributed"):
        pytest.skip("needs Dask")
    project.write(SUITE.format(processes=processes))
    result = project.record("--gpu-min-pct=100", fresh=True)
    result.assert_outcomes(passed=3)
    expected = {"Ridge.fit gpu": 10, "Ridge.score gpu": 9}
    assert result.calls == {"test_first": expected, "test_exempt": {}, "test_again": expected}
