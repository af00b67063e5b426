"""Following a launch changes nothing for the child, and costs later tests nothing."""

import pytest


def test_a_child_inherits_what_putenv_and_unsetenv_did(project):
    project.write(
        """
        import os, subprocess, sys
        SHOW = "import os; print(*map(os.environ.get, ['PUT', 'GONE', 'PYTHONPATH']))"
        def test_a(monkeypatch, capfd):
            for name in ("GONE", "PATH", "PYTHONPATH"):
                monkeypatch.setenv(name, os.environ.get(name, "here"))  # to put them back
            os.putenv("PUT", "a=b"); os.unsetenv("GONE"); os.putenv("PYTHONPATH", "mine")
            for _ in range(2):
                os.system(f'{sys.executable} -c "{SHOW}"')
                subprocess.run([sys.executable, "-c", SHOW])
            assert capfd.readouterr().out == "a=b None mine\\n" * 4
            os.putenv("PATH", "/nowhere")
            assert b"PATH=/nowhere" in subprocess.check_output(["env"]).splitlines()
        """
    )
    for option in ("--no-gpu-accel", "--gpu-min-pct=0"):
        project.run(option, fresh=True).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "launch",
    ["os.posix_spawnp('true', ['true'], os.environ)", "os.fork() or os._exit(0)"],
    ids=["posix_spawn", "fork"],
)
def test_each_test_reads_only_its_own_child_logs_and_none_is_left(launch, project, monkeypatch):
    (folder := project.path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    project.write(
        f"""
        import os, sys
        reads = []
        sys.addaudithook(lambda event, args: event == "open" and "gpuaccel-" in str(args[0]) and reads.append(1))
        @pytest.mark.parametrize("number", range(50))
        def test_a(number): os.waitpid({launch}, 0)
        def test_reads(): assert 50 <= len(reads) <= 50 * 6
        """
    )
    project.run("--gpu-min-pct=0", fresh=True).assert_outcomes(passed=51)
    assert not list(folder.glob("gpuaccel-*"))
