import pytest

import pytest_gpuaccel


@pytest.fixture(scope="session", autouse=True)
def launchers_are_patched():
    """Before pytester notes the loaded modules, or it would unload those behind the patches."""
    with pytest_gpuaccel.profile(mode="predict"):
        pass


@pytest.fixture
def run_each(project):
    """Run each statement as a test of its own, with the names of the module `work`."""

    def run(statements, *args, work, extra=""):
        project.write(work, "work.py")
        tests = "".join(f"def test_{name}():\n    {code}\n" for name, code in statements.items())
        project.write(f"from work import *\n{extra}\n{tests}", prelude="")
        return project.record(*args, fresh=True)

    return run
