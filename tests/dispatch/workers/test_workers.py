"""Calls count for the test that started them, wherever they run."""

import functools
import sys

import joblib
import pytest

FALLBACK = "Ridge.fit cpu:unsupported-parameter"

WORK = """
import asyncio, concurrent.futures as cf, joblib, multiprocessing as mp, os, signal
import json, subprocess, sys, threading, time
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
def fit(_=None): cpu()
def fit_then_raise(_=None): cpu(); raise KeyError
def fit_then_raise_oddly(_=None): cpu(); json.loads("{")
def fit_then_lock(_=None): cpu(); return threading.Lock()
def fit_then_sleep(_=None): cpu(); open("fitted", "w").close(); time.sleep(60)
def touch_then_sleep(): open("fitted", "w").close(); time.sleep(60)
def await_fit():
    for _ in range(3000):
        if not os.path.exists("fitted"): time.sleep(0.01)
    os.remove("fitted")
def raise_after_fit(): await_fit(); json.loads("{")
def sleep_then_fit(seconds): time.sleep(seconds); cpu()
def started_pool(): pool = mp.Pool(1); pool.apply(nothing); return pool
def nothing(): pass
def die(): os.kill(os.getpid(), signal.SIGKILL)
def die_with_a_task(task):
    pool = mp.Pool(1); pool.apply_async(task); await_fit(); pool.terminate(); die()
def fit_then_exit(_=None): cpu(); os._exit(0)
def fit_then_die(_=None): cpu(); os.kill(os.getpid(), signal.SIGKILL)
class Quits(BaseEstimator):
    def fit(self): os._exit(0)
def lose_child_log():
    from pytest_gpuaccel import child_start
    os.unlink(child_start.unpack(os.environ[child_start.VARIABLE])[0])
def fit_with_no_log():
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); fit_then_die()
class Sleeps(BaseEstimator):
    def fit(self, begun, seconds): begun.set(); time.sleep(seconds)
def leave_running(seconds):
    begun = threading.Event()
    threading.Thread(target=Sleeps().fit, args=(begun, seconds), daemon=True).start()
    begun.wait()
def finish(worker): worker.start(); worker.join()
def python(code, *flags): return [sys.executable, *flags, "-c", "import sys; sys.path.insert(0, '.'); import work; " + code]
"""


@pytest.fixture
def run_each(run_each):
    return functools.partial(run_each, work=WORK)


THREADS = {
    "thread": "finish(threading.Thread(target=fit))",
    "bound_method": "finish(threading.Thread(target=Ridge(positive=True).fit, args=(X, y)))",
    "executor": "cf.ThreadPoolExecutor().submit(fit).result()",
    "thread_pool": "import multiprocessing.pool as p; p.ThreadPool(2).map(fit, [0])",
    "to_thread": "asyncio.run(asyncio.to_thread(fit))",
    "joblib": "joblib.Parallel(2, prefer='threads')([joblib.delayed(fit)()])",
}
POOLS = {
    # Each of these three has a new worker, which meets the method before it has wrapped anything.
    "loky_method": "joblib.Parallel(2)([joblib.delayed(Ridge(positive=True).fit)(X, y)])",
    "executor_method": "cf.ProcessPoolExecutor(1, mp.get_context('spawn')).submit(Ridge(positive=True).fit, X, y).result()",
    "initializer_method": "cf.ProcessPoolExecutor(1, mp.get_context('spawn'), Ridge(positive=True).fit, (X, y)).submit(int).result()",
    "loky": "assert joblib.Parallel(2)([joblib.delayed(fit)()]) == [None]",
    "generator": "assert list(joblib.Parallel(2, return_as='generator')([joblib.delayed(fit)()])) == [None]",
    "nested": "joblib.Parallel(2)([joblib.delayed(lambda: finish(threading.Thread(target=fit)))()])",
    "raises": "pytest.raises(KeyError, joblib.Parallel(2), [joblib.delayed(fit_then_raise)()])",
    "loky_executor": "joblib.externals.loky.ProcessPoolExecutor(1).submit(fit).result()",
    "joblib_fork": "joblib.Parallel(2, backend='multiprocessing')([joblib.delayed(fit)()])",
    "executor": "assert list(cf.ProcessPoolExecutor(1).map(fit, [0])) == [None]",
    "executor_spawn": "cf.ProcessPoolExecutor(1, mp.get_context('spawn')).submit(fit).result()",
    "executor_raises": "assert cf.ProcessPoolExecutor(1).submit(fit_then_raise).exception()",
    "initializer": "cf.ProcessPoolExecutor(1, initializer=fit).submit(int).result()",
    "map": "with mp.Pool(1) as p: assert p.map(fit, [0]) == [None]",
    "imap": "with mp.Pool(1) as p: assert list(p.imap(fit, [0])) == [None]",
    "apply": "with mp.Pool(1) as p: assert p.apply(fit) is None",
}
CHILDREN = {
    "fork": "finish(mp.get_context('fork').Process(target=fit))",
    "spawn": "finish(mp.get_context('spawn').Process(target=fit))",
    "spawn_method": "finish(mp.get_context('spawn').Process(target=Ridge(positive=True).fit, args=(X, y)))",
    "posix_spawn": "os.waitpid(os.posix_spawn(sys.executable, python('work.fit()'), os.environ), 0)",
    "forkserver": "finish(mp.get_context('forkserver').Process(target=fit))",
    "forkserver_again": "finish(mp.get_context('forkserver').Process(target=fit))",
    "raw_fork": "os.waitpid(os.fork() or fit_then_exit(), 0)",
    "subprocess": "subprocess.run(python('work.fit()'), check=True)",
    "isolated": "subprocess.run(python('work.fit()', '-I'), env={}, check=True)",
    "os_exit": "subprocess.run(python('work.fit_then_exit()'), check=True)",
    "shell": "subprocess.run(f'true && {sys.executable} -c \"import work; work.fit()\"', shell=True, check=True)",
    "system": "assert os.system(f'{sys.executable} -c \"import work; work.fit()\"') == 0",
    "grandchild": "subprocess.run(python('work.subprocess.run(work.python(\"work.fit()\"), env={})'), check=True)",
    "our_api_first": "subprocess.run([sys.executable, '-c', 'from pytest_gpuaccel import profile; import work; work.fit()'], check=True)",
}


@pytest.mark.parametrize("routes", [THREADS, POOLS, CHILDREN], ids=["threads", "pools", "children"])
def test_each_route_returns_its_one_call_with_the_users_line(routes, run_each):
    result = run_each(routes, "--gpu-min-pct=0")
    result.assert_outcomes(passed=len(routes))
    assert result.calls == {f"test_{name}": {FALLBACK: 1} for name in routes}
    sites = {test["calls"][0]["site"].partition(":")[0] for test in result.tests.values()}
    assert sites <= {"work.py", "test_a.py"}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs InterpreterPoolExecutor")
def test_an_interpreter_pool_runs_its_tasks_and_loses_no_records(run_each):
    statements = {
        "submit": "with cf.InterpreterPoolExecutor(1) as e: assert e.submit(math.factorial, 5).result() == 120",
        "map": "with cf.InterpreterPoolExecutor(1) as e: assert list(e.map(math.factorial, [3, 4])) == [6, 24]",
        "in_a_child": "subprocess.run(python('assert work.cf.InterpreterPoolExecutor(1).submit(abs, -1).result() == 1'), check=True)",
        # Were this to load, estimators could run there unseen.
        "no_numpy": "with cf.InterpreterPoolExecutor(1) as e: assert 'subinterpreters' in str(e.submit(exec, 'import numpy', {}).exception())",
    }
    result = run_each(statements, "--gpu-min-pct=0", extra="import math")
    result.assert_outcomes(passed=len(statements))


def test_joblib_still_streams_an_iterable_that_has_a_length(predicted):
    events = []

    class Lazy:
        def __len__(self):
            return 50

        def __iter__(self):
            for _ in range(50):
                events.append("made")
                yield joblib.delayed(events.append)("run")

    joblib.Parallel(1)(Lazy())
    assert events[:4] == ["made", "run", "made", "run"]


def test_a_search_counts_the_same_with_any_jobs_and_leaks_nothing_to_the_next_test(
    run_each, backend
):
    search = "GridSearchCV(Ridge(), {{'alpha': [1, 2, 3]}}, cv=3, n_jobs={}).fit(X, y)".format
    exempt = f"""
def dispatching():
    context = sys.modules.get("pytest_gpuaccel.dispatch.context")
    return bool(context and context.scope_of(context.current()).dispatcher)
def test_first(): {search(2)}
@pytest.mark.no_gpu_accel
def test_exempt():
    {search(2)}
    assert not any(joblib.Parallel(2)(joblib.delayed(dispatching)() for _ in range(4)))
"""
    statements = {"again": search(2), "serial": search(1)}
    result = run_each(statements, "--gpu-mode=gpu", f"--gpu-backend={backend}", extra=exempt)
    result.assert_outcomes(passed=4)
    expected = {"Ridge.fit gpu": 10, "Ridge.score gpu": 9}
    assert result.calls == {
        "test_first": expected,
        "test_exempt": {},
        "test_again": expected,
        "test_serial": expected,
    }


def test_workers_keep_the_nesting_rules(run_each):
    extra = """
from sklearn.ensemble import BaggingRegressor
from sklearn.pipeline import make_pipeline
class Duck:
    def fit(self, X, y): return self
    def transform(self, X): return X
class Mine(BaseEstimator):
    def fit(self): joblib.Parallel(2)([joblib.delayed(Ridge().fit)(X, y)])
"""
    result = run_each(
        {
            "hidden": "BaggingRegressor(n_jobs=2).fit(X, y)",
            "given": "BaggingRegressor(Ridge(), n_jobs=2).fit(X, y)",
            "mine": "Mine().fit()",
            "duck": "GridSearchCV(make_pipeline(Duck(), Ridge()), {}, cv=2, n_jobs=2, refit=False).fit(X, y)",
        },
        extra=extra,
    )
    assert result.calls == {
        "test_hidden": {"BaggingRegressor.fit cpu:no-implementation": 1},
        "test_given": {"Ridge.fit gpu": 10},
        "test_mine": {"Mine.fit cpu:own-code": 1, "Ridge.fit gpu": 1},
        "test_duck": {
            "Duck.fit cpu:no-implementation": 2,
            "Duck.transform cpu:no-implementation": 4,
            "Ridge.fit gpu": 2,
            "Ridge.score gpu": 2,
        },
    }


def test_long_lived_workers_count_for_the_test_that_uses_them(run_each):
    extra = """
import queue
@pytest.fixture(scope="module", autouse=True)
def services():
    global pool, jobs, server
    jobs = queue.Queue()
    def serve():
        while True: jobs.get()(); jobs.task_done()
    threading.Thread(target=serve, daemon=True).start()
    code = "[print(work.fit(), flush=True) for line in sys.stdin]"
    server = subprocess.Popen(python(code), stdin=-1, stdout=-1, bufsize=0)
    with mp.Pool(1) as pool: yield
    server.communicate()
def use_all():
    pool.apply(fit); jobs.put(fit); jobs.join()
    server.stdin.write(b"\\n"); server.stdout.readline()
def test_first(): use_all()
@pytest.mark.no_gpu_accel
def test_exempt(): use_all()
"""
    result = run_each({"last": "use_all()"}, "--gpu-fail-under=0", extra=extra)
    assert result.ret == 0
    assert result.calls == {
        "test_first": {FALLBACK: 3},
        "test_exempt": {},
        "test_last": {FALLBACK: 3},
    }


@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_a_forked_child_succeeds_on_the_cpu_and_says_so(mode, run_each, backend):
    statements = {
        "fork": "a = gpu().coef_; assert np.allclose(a, mp.get_context('fork').Pool(1).apply(gpu).coef_)"
    }
    result = run_each(statements, f"--gpu-mode={mode}", f"--gpu-backend={backend}")
    result.assert_outcomes(passed=1)
    assert result.calls["test_fork"] == {"Ridge.fit gpu": 1, "Ridge.fit cpu:forked-process": 1}


LOSSES = {
    "loky": "pytest.raises(Exception, joblib.Parallel(2), [joblib.delayed(fit_then_die)()])",
    "executor": "assert cf.ProcessPoolExecutor(1).submit(fit_then_die).exception()",
    "pool": "with started_pool() as p: p.apply_async(fit_then_die).wait(1)",
    "in_a_call": "subprocess.run(python('work.Quits().fit()'))",
    "cannot_start": "subprocess.run([sys.executable, '-c', 'import sys; sys.modules[\"pluggy\"] = None; import sklearn'])",
    "thread_in_a_call": "leave_running(60)",
    "emptied_environment": "subprocess.run(['env', '-i', sys.executable, '-c', 'import runpy'])",
    "closed": "p = mp.Process(target=Quits().fit); finish(p); p.close()",
    "behind_a_shell": "subprocess.run(f'{sys.executable} -c \"import work; work.Quits().fit()\"; exit $?', shell=True)",
    "raw_fork_in_a_call": "os.waitpid(os.fork() or Quits().fit(), 0)",
    "terminated": "with mp.Pool(1) as p: p.apply_async(fit_then_sleep); await_fit()",
    "terminated_in_a_call": "with started_pool() as p: p.apply_async(Quits().fit).wait(1)",
    "terminated_with_a_child": "with mp.Pool(1) as p: p.apply_async(os.system, [f'{sys.executable} -c \"import work; work.fit(); open(\\'fitted\\', \\'w\\'); work.time.sleep(2)\"']); await_fit()",
    "childs_task": "finish(mp.Process(target=die_with_a_task, args=[fit_then_sleep]))",
    "no_log": "with started_pool() as p: p.apply_async(fit_with_no_log).wait(1)",
    "no_site": "subprocess.run([sys.executable, '-S', '-c', 'import runpy'])",
    "no_child_log": "subprocess.run(python('work.lose_child_log(); work.fit()'))",
}
HARMLESS = {
    "not_python": "subprocess.run(['true'])",
    "thread_ends_soon": "leave_running(0.2)",
    "environment": "assert all('=' in line for line in subprocess.check_output(['/usr/bin/env'], env={}, text=True).splitlines())",
    "missing": "pytest.raises(OSError, subprocess.run, ['no-such-python'])",
    "version": "subprocess.run([sys.executable, '--version'])",
    "light": "subprocess.run([sys.executable, '-c', 'import sys; assert \"numpy\" not in sys.modules'], check=True)",
    "stopped": "p = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']); p.kill(); p.wait()",
    "odd_exception": "pytest.raises(ValueError, joblib.Parallel(2), [joblib.delayed(json.loads)('{')])",
    "odd_exception_in_executor": "assert cf.ProcessPoolExecutor(1).submit(json.loads, '{').exception().pos == 1",
    "odd_exception_in_pool": "with mp.Pool(1) as p: pytest.raises(json.JSONDecodeError, p.map, json.loads, '{')",
    "unpicklable": "assert cf.ProcessPoolExecutor(1).submit(threading.Lock).exception()",
    "timeout": "pytest.raises(Exception, joblib.Parallel(2, timeout=0.1), [joblib.delayed(time.sleep)(9)])",
    "one_result": "with mp.Pool(2) as p: assert next(p.imap_unordered(time.sleep, [0, 9, 9, 9])) is None",
    "one_chunk": "with mp.Pool(1) as p: assert next(p.imap(time.sleep, [0, 0, 9, 9], 2)) is None",
    "one_of_a_generator": "next(joblib.Parallel(2, return_as='generator')(joblib.delayed(time.sleep)(s) for s in (0, 9, 9)))",
    "launcher_as_task": "with mp.Pool(1) as p: assert p.map(os.system, ['true']) == [0]",
    "broken_pool": "assert cf.ProcessPoolExecutor(1).submit(die).exception()",
    "childs_idle_task": "finish(mp.Process(target=die_with_a_task, args=[touch_then_sleep]))",
    "cancelled": "with cf.ProcessPoolExecutor(1) as e: [f.cancel() for f in [e.submit(time.sleep, .01) for _ in range(9)]]",
}

# No reply, or no orderly end, brings these calls home.
RECOVERED = {
    "odd_exception": "pytest.raises(ValueError, joblib.Parallel(2), [joblib.delayed(fit_then_raise_oddly)()])",
    "odd_exception_in_executor": "assert cf.ProcessPoolExecutor(1).submit(fit_then_raise_oddly).exception()",
    "odd_exception_in_pool": "with mp.Pool(1) as p: pytest.raises(ValueError, p.apply_async(fit_then_raise_oddly).get)",
    "unpicklable": "assert cf.ProcessPoolExecutor(1).submit(fit_then_lock).exception()",
    "abandoned": "pytest.raises(ValueError, joblib.Parallel(2), [joblib.delayed(f)() for f in (fit_then_sleep, raise_after_fit)])",
    "not_waited_for": "e = cf.ProcessPoolExecutor(1); e.submit(nothing).result(); e.submit(sleep_then_fit, 0.1)",
    "killed_between_calls": "finish(mp.Process(target=fit_then_die))",
    "killed_behind_a_shell": "subprocess.run(f'{sys.executable} -c \"import work; work.fit_then_die()\"; exit $?', shell=True)",
}


def test_calls_that_had_ended_are_counted_and_no_loss(run_each):
    result = run_each(RECOVERED, "--gpu-min-pct=0")
    result.assert_outcomes(passed=len(RECOVERED))
    assert result.calls == {f"test_{name}": {FALLBACK: 1} for name in RECOVERED}


def test_work_that_begins_its_calls_after_its_test_counts_for_the_one_then_running(run_each):
    extra = """
def fit_when_told(name):
    while not os.path.exists(name): time.sleep(0.01)
    cpu(); open("fitted", "w").close()
def tell(name): open(name, "w").close(); await_fit()
pool = cf.ProcessPoolExecutor(1)
"""
    statements = {
        "submits": "global future; future = pool.submit(fit_when_told, 'task')",
        "forks": "os.fork() or (fit_when_told('fork'), os._exit(0))",
        "idle": "pass",
        "task_runs": "tell('task'); future.result()",
        "fork_runs": "tell('fork')",
    }
    result = run_each(statements, "--gpu-min-pct=0", extra=extra)
    result.assert_outcomes(passed=len(statements))
    assert {name: calls for name, calls in result.calls.items() if calls} == {
        "test_task_runs": {FALLBACK: 1},
        "test_fork_runs": {FALLBACK: 1},
    }


def test_a_task_that_would_run_as_python_exits_counts_in_the_total(run_each):
    result = run_each(
        {"a": "gpu(); cf.ProcessPoolExecutor(1).submit(sleep_then_fit, 3)"}, "--gpu-fail-under=100"
    )
    assert (result.ret, result.report["totals"]["cpu_calls"]) == (1, 1)


@pytest.mark.gpu
def test_workers_of_every_kind_compute_on_the_gpu(run_each):
    routes = THREADS | POOLS | CHILDREN
    chosen = ("thread", "loky", "executor_spawn", "spawn", "forkserver", "subprocess")
    on_gpu = WORK.replace("def fit(_=None): cpu()", "def fit(_=None): gpu()")
    result = run_each({name: routes[name] for name in chosen}, "--gpu-mode=gpu", "-n2", work=on_gpu)
    result.assert_outcomes(passed=len(chosen))
    assert result.calls == {f"test_{name}": {"Ridge.fit gpu": 1} for name in chosen}


def test_a_task_that_outlasts_its_tests_body_still_counts_in_the_total(project):
    project.write(
        """
        import concurrent.futures, threading
        go = threading.Event()
        @pytest.fixture
        def pool():
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                yield pool
                go.set()
        def test_a(pool): pool.submit(lambda: go.wait() and cpu())
        """
    )
    assert project.record().report["totals"]["cpu_calls"] == 1


def test_a_loss_after_a_gated_tests_verdict_fails_the_run(project):
    project.write(
        """
        import subprocess, sys
        @pytest.fixture
        def untidy(): yield; subprocess.run([sys.executable, "-S", "a.py"])
        def test_a(untidy): gpu()
        """
    )
    assert (project.run("--gpu-accel").ret, project.run("--gpu-min-pct=100").ret) == (0, 1)


def test_watching_a_child_leaves_it_and_the_tests_folders_to_their_owner(project):
    project.write(
        """
        import os, subprocess, tempfile
        def test_a(gpu_profile, tmp_path, monkeypatch):
            monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
            child = subprocess.Popen(["true"])
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            assert gpu_profile.pct is None
            assert os.waitpid(child.pid, 0) == (child.pid, 0)
            assert not list(tmp_path.iterdir())
        """
    )
    project.run().assert_outcomes(passed=1)


def test_a_killed_worker_or_a_lost_record_fails_the_gate_saying_so(run_each):
    result = run_each(LOSSES | HARMLESS, "--gpu-min-pct=0", "--gpu-fail-under=0")
    assert {name: test["miss"] for name, test in result.tests.items()} == {
        f"test_{name}": "lost-records" if name in LOSSES else None for name in LOSSES | HARMLESS
    }
    result.assert_outcomes(failed=len(LOSSES), passed=len(HARMLESS))
    result.stdout.fnmatch_lines(["*Records lost:", "*a task in another process never answered*"])
    assert result.report["totals"]["miss"] == "lost-records"
