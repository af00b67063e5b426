"""examples/serving, under a real gunicorn on loopback."""

import http.client
import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

EXAMPLE = Path(__file__).parents[1] / "examples" / "serving"


@pytest.fixture
def server(backend, tmp_path, monkeypatch):
    """Gives a function that makes one request."""
    for name in ("fastapi", "gunicorn", "prometheus_client", "uvicorn_worker"):
        pytest.importorskip(name)
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    source = (EXAMPLE / "app.py").read_text().replace('mode="gpu"', f'{backend=}, mode="gpu"')
    (tmp_path / "app.py").write_text(f"import strict_standin\n{source}")
    for variable in ("TMPDIR", "XDG_RUNTIME_DIR"):  # for the counters, and gunicorn's own socket
        monkeypatch.setenv(variable, str(tmp_path))
    # Requests wait in this socket's queue until a worker is up.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = listener.getsockname(), listener.fileno()
        command = sys.executable, "-m", "gunicorn", f"--bind=fd://{descriptor}", "app:app"
        process = subprocess.Popen(command, cwd=tmp_path, pass_fds=[descriptor])

    def request(method, path, body=None):
        with closing(http.client.HTTPConnection(*address, timeout=120)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    yield request
    process.terminate()
    assert process.wait(60) == 0


def test_forked_workers_answer_concurrent_requests_on_the_gpu_and_count_them(server):
    X, y = load_digits(return_X_y=True)
    rows = X[:200, ::-1]  # unseen, so that the answers are not just the labels
    expected = RandomForestClassifier(20, random_state=0).fit(X, y).predict(rows)

    with ThreadPoolExecutor(8) as clients:
        replies = clients.map(
            lambda row: server("POST", "/predict", {"pixels": row}), rows.tolist()
        )
        assert [json.loads(text)["digit"] for _, text in replies] == expected.tolist()
    assert server("POST", "/predict", {"pixels": [1]})[0] == 422
    samples = [line for line in server("GET", "/metrics")[1].splitlines() if line[0] != "#"]
    assert sorted(samples) == [
        'sklearn_calls_total{device="cpu"} 0.0',
        'sklearn_calls_total{device="gpu"} 200.0',
    ]
