import pytest

THIRD_PARTY = """
from pytest_gpuaccel.backends.contract import Backend
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.results.records import Reason

class Refuses(Backend):
    name = {name!r}
    plan = lambda self, call: Reason("too-warm", "the room is too warm", "open a window")
    start = run = None

@hookimpl
def gpuaccel_backend():
    return Refuses()
"""


@pytest.fixture
def with_package(project):
    def install(source):
        project.write(source, "other.py", prelude="")
        project.write("Name: other\nVersion: 1\n", "other-1.dist-info/METADATA", prelude="")
        project.write(
            "[gpuaccel]\nother = other\n", "other-1.dist-info/entry_points.txt", prelude=""
        )
        project.write("def test_a(): gpu()")
        return project

    return install


def test_another_package_adds_a_backend_through_the_hook(with_package):
    result = with_package(THIRD_PARTY.format(name="other")).record(
        "--gpu-backend=other", fresh=True
    )
    assert (result.report["backend"], result.calls["test_a"]) == (
        "other",
        {"Ridge.fit cpu:too-warm": 1},
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [(THIRD_PARTY.format(name="cupy"), "two backends are named 'cupy'"), ("1 / 0", "did not load")],
    ids=["clash", "broken"],
)
def test_a_bad_backend_is_a_usage_error(source, message, with_package):
    result = with_package(source).run("--gpu-accel", fresh=True)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
