"""Each run is a new Python, so one script checks several things."""

import json
import subprocess
import sys
import zipfile

import pytest

LOOKS_AROUND = """
import pickle, sys, __main__
class Own: pass
pickle.dumps(Own())
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
print(sorted(vars(__main__)))
"""
ARGUMENTS = ["--profile", "-v", "--", "--re", "-m", "a b", "", "-h"]


@pytest.fixture
def python(project):
    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def run(python):
    return lambda *arguments: python("-m", "pytest_gpuaccel", "run", *arguments)


@pytest.mark.parametrize("command", ["tools/look.py", "-m tools", "look.zip"])
def test_a_program_sees_what_it_would_under_python(command, project, python, run):
    for name in ("tools/look.py", "tools/__main__.py"):
        project.write(LOOKS_AROUND + "sys.exit(7)", name, prelude="")
    with zipfile.ZipFile(project.path / "look.zip", "w") as archive:
        archive.write("tools/look.py", "__main__.py")
    ours, plain = (each(*command.split(), *ARGUMENTS) for each in (run, python))
    assert (ours.stdout, ours.returncode) == (plain.stdout, 7)
    assert ours.stderr == "gpuaccel: Predicted: all calls ran, and were timed, on the CPU.\n"


def test_a_traceback_is_pythons_own_and_the_results_so_far_are_kept(project, python, run):
    source = """
        cpu()
        try: Ridge().fit(X, y[:3])
        except ValueError as error: raise KeyError from error
    """
    project.write(source, "train.py")
    ours, plain = run("--profile", "--report=json", "train.py"), python("train.py")
    assert ours.returncode == plain.returncode == 1
    assert ours.stderr.startswith(plain.stderr + "GPU coverage (predicted)\n")
    report = json.loads((project.path / "gpuaccel.json").read_text())
    assert (report["totals"]["cpu_calls"], "code 1" in report["incomplete"]) == (1, True)


def test_a_missed_gate_exits_1_with_every_report_written(project, run, gpuaccel):
    source = """
        import os, sys, threading, time
        from concurrent.futures import ThreadPoolExecutor
        os.chdir("/"); gpu(); print("done"); sys.stderr.close()
        threading.Thread(target=lambda: (threading.main_thread().join(), gpu())).start()
        pool = ThreadPoolExecutor(1)
        for task in (lambda: time.sleep(0.1), cpu, cpu): pool.submit(task)
    """
    project.write(source, "train.py")
    reports = [f"--gpu-report={kind}" for kind in ("json", "html", "md", "trace")]
    done = run("--line-profile", "--fail-under=51", *reports, "train.py")
    assert (done.returncode, done.stdout) == (1, "done\n")
    assert "FAILED: whole run: 50% of calls (2 of 4)" in done.stderr
    assert 'os.chdir("/"); gpu()' in done.stderr
    assert len(list(project.path.glob("gpuaccel*"))) == 4
    assert gpuaccel("report", "--fail-under=50")[0] == 0


def test_a_baseline_is_written_and_then_gates(project, run):
    project.write("cpu()", "train.py")
    assert run("--baseline=base.txt", "--baseline-update", "train.py").returncode == 0
    project.write("cpu().predict(X)", "train.py")
    done = run("--baseline=base.txt", "train.py")
    assert (done.returncode, "1 new fallback" in done.stderr) == (1, True)


def test_it_runs_on_the_device_and_logs_from_workers_too(project, run, backend):
    source = """
        import logging
        from sklearn.model_selection import cross_val_score
        cross_val_score(Ridge(), X, y, cv=2, n_jobs=2)
        logging.basicConfig(format="own %(message)s")
        gpu()
    """
    project.write(source, "train.py")
    done = run("-vv", "--mode=gpu", f"--backend={backend}", "--min-pct=100", "train.py")
    assert done.returncode == 0
    assert done.stderr.count("gpuaccel: Ridge.fit: GPU, ") == 2
    assert done.stderr.count("own Ridge.fit: moved ") == 1


def test_a_missing_module_gets_one_line(run):
    done = run("-m", "nowhere.train")
    assert done.returncode == 4
    assert done.stderr == "gpuaccel: error: there is no module named 'nowhere.train' to run\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["missing.py"], "cannot open 'missing.py': No such file"),
        (["--fail-under=nan", "train.py"], "--fail-under: expected a number"),
        (["--mode=fast", "train.py"], "--mode: expected one of"),
        (["--backend=fast", "train.py"], "backend: expected one of"),
        (["--baseline-update", "train.py"], "name the file"),
        (["--report=json:train.py", "train.py"], "another option uses that file"),
        (["--kernels", "train.py"], "kernel times need NVIDIA's CUPTI bindings"),
    ],
)
def test_bad_input_gets_one_line_before_the_script_runs(
    arguments, message, project, gpuaccel, monkeypatch
):
    monkeypatch.setitem(sys.modules, "cupti.cupti", None)
    project.write("print('ran')", "train.py")
    code, text = gpuaccel("run", *arguments)
    assert (code, text.count("\n")) == (4, 1)
    assert message in text
