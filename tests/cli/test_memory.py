"""The command under a limit on its memory, as `ulimit -v` sets."""

import os
import subprocess
import sys
import threading

import pytest

from pytest_gpuaccel import GpuAccelError
from pytest_gpuaccel.reports.files import read_text

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_AS")


def report_within(kibibytes, path):
    line = f'ulimit -v {kibibytes} && exec "$0" -m pytest_gpuaccel report "$1"'
    return subprocess.run(["sh", "-c", line, sys.executable, path], capture_output=True, text=True)


def test_a_tiny_report_needs_little_memory(project):
    project.write("def test_a(): gpu()")
    project.record()
    done = report_within(450_000, project.path / "report.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Ridge.fit" in done.stdout


def test_too_little_memory_is_one_line_and_a_usage_error(tmp_path):
    with (path := tmp_path / "report.json").open("wb") as file:
        file.truncate(400 << 20)  # sparse, so it takes no disk
    done = report_within(300_000, path)
    assert done.returncode == 4
    assert done.stderr.startswith("gpuaccel: error: out of memory")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("extra", [0, 1])
def test_a_pipe_is_read_up_to_the_limit(extra, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    text = "x" * ((2 << 20) + extra)
    threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    if extra:
        with pytest.raises(GpuAccelError, match="larger than the limit of 2 MiB"):
            read_text(path, 2 << 20)
    else:
        assert read_text(path, 2 << 20) == text
