"""Workers that share one GPU, or several."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pytest
import standin
from parity import records
from samples import data_for
from sklearn.linear_model import Ridge

from pytest_gpuaccel import profile
from pytest_gpuaccel.device import sharing
from pytest_gpuaccel.device.interface import DeviceMemoryError


def fit_in_threads(X, y, backend):
    with profile(mode="gpu", backend=backend) as result:
        joblib.Parallel(4, prefer="threads")(joblib.delayed(Ridge().fit)(X, y) for _ in range(8))
    return records(result)


def test_a_call_crowded_out_by_others_waits_and_runs_alone(monkeypatch):
    room, crowded, session = threading.Lock(), [], standin.NumpyDevice.session

    @contextlib.contextmanager
    def room_for_one(device, *, alone):
        with session(device, alone=alone):
            if not room.acquire(blocking=False):
                crowded.append(alone)
                raise DeviceMemoryError
            time.sleep(0.05)
            yield
            room.release()

    monkeypatch.setattr(standin.NumpyDevice, "session", room_for_one)
    assert fit_in_threads(*data_for(Ridge()), "standin") == {"Ridge.fit gpu": 8}
    assert set(crowded) == {False}


def test_a_call_gets_the_gpu_to_itself_beside_calls_that_always_overlap(monkeypatch, tmp_path):
    monkeypatch.setattr(sharing, "_LOCK_FOLDER", tmp_path)
    monkeypatch.setattr(sharing, "_TIMEOUT_SECONDS", 5)
    inside, stop = set(), threading.Event()

    def serve(number):
        while not stop.is_set():
            with sharing.GpuLock("a-gpu", alone=False):
                inside.add(number)
                time.sleep(0.01 + number / 1000)
                inside.remove(number)

    with ThreadPoolExecutor(8) as pool:
        for number in range(8):
            pool.submit(serve, number)
        while len(inside) < 8:
            time.sleep(0.001)
        with sharing.GpuLock("a-gpu", alone=True):
            beside = inside.copy()
            stop.set()
    assert beside == set()


def test_a_retry_that_waits_for_a_long_call_holds_up_one_request_and_no_more(monkeypatch, tmp_path):
    monkeypatch.setattr(sharing, "_LOCK_FOLDER", tmp_path)
    monkeypatch.setattr(sharing, "_open_until", {})
    turnstile = sharing._acquire("a-gpu.turnstile", pytest.importorskip("fcntl").LOCK_EX, 1)
    with mock.patch.object(sharing, "_pass_turnstile", wraps=sharing._pass_turnstile) as waits:
        for _ in range(3):
            with sharing.GpuLock("a-gpu", alone=False):
                time.sleep(0.03)
    sharing._release(turnstile)
    assert waits.call_count == 1


def test_workers_are_given_indices_that_spread_them_over_gpus(project):
    project.write(
        """
        import joblib, os, time
        from pytest_gpuaccel.dispatch import context
        def index():
            open(f"{os.getpid()}.here", "w").close()
            while sum(name.endswith(".here") for name in os.listdir()) < 2: time.sleep(0.05)
            return context.scope_of(context.current()).dispatcher.worker_index
        def test_a():
            assert {t % 2 for t in joblib.Parallel(2)([joblib.delayed(index)()] * 2)} == {0, 1}
        """
    )
    project.run("--gpu-accel", fresh=True).assert_outcomes(passed=1)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cupy"])
class TestOnTheGpu:
    def test_memory_for_one_fit_is_enough_for_many_at_once(self, device):
        X, y = data_for(Ridge(), 400_000, 20)
        pool = device.xp.get_default_memory_pool()
        pool.free_all_blocks()
        pool.set_limit(size=pool.total_bytes() + 3 * X.nbytes)
        try:
            assert fit_in_threads(X, y, "cupy") == {"Ridge.fit gpu": 8}
        finally:
            pool.set_limit(size=0)

    def test_a_large_call_leaves_no_memory_cached_from_other_workers(self, device):
        X = np.ones((1_000_000, 50))
        with profile(mode="gpu") as result:
            Ridge().fit(X, X[:, 0])
        assert result.pct == 100
        assert device.xp.get_default_memory_pool().total_bytes() < X.nbytes / 4

    def test_worker_indices_go_round_the_gpus(self, device, monkeypatch):
        from pytest_gpuaccel.device.cuda import gpu_for

        monkeypatch.setattr(device.xp.cuda.runtime, "getDeviceCount", lambda: 3)
        assert [gpu_for(worker_index) for worker_index in range(5)] == [0, 1, 2, 0, 1]
