"""A test's share covers its fixtures, whoever built them."""

import pytest

FALLBACK = "Ridge.fit cpu:unsupported-parameter"
REVERSE = "def pytest_collection_modifyitems(items): items.reverse()"

SUITE = """
at_import = cpu()

@pytest.fixture(scope="session")
def base():
    yield cpu()
    cpu()

@pytest.fixture(scope="module")
def dynamic(request):
    request.getfixturevalue("base")
    return gpu()

@pytest.fixture(scope="module", params=[1, 2])
def varied(request): return [gpu() for _ in range(request.param)]

@pytest.fixture(scope="module")
def derived(varied): return gpu()

@pytest.fixture
def own():
    yield gpu()
    gpu()

def test_unmarked(base, dynamic): pass

@pytest.mark.require_gpu(50)
def test_dynamic(dynamic): pass

@pytest.mark.require_gpu(60)
def test_asks_late(request, own): request.getfixturevalue("base")

@pytest.mark.require_gpu
def test_derived(derived): pass

class TestShadowing:
    @pytest.fixture
    def base(self): return gpu()
    @pytest.mark.require_gpu
    def test_shadowed(self, base): pass

class TestExtending:
    @pytest.fixture
    def base(self, base): return gpu()
    @pytest.mark.require_gpu
    def test_extended(self, base): pass
"""
EXPECTED = {
    "test_unmarked": {FALLBACK: 1, "Ridge.fit gpu": 1},
    "test_dynamic": {FALLBACK: 1, "Ridge.fit gpu": 1},
    "test_asks_late": {FALLBACK: 1, "Ridge.fit gpu": 1},
    "test_derived[1]": {"Ridge.fit gpu": 2},
    "test_derived[2]": {"Ridge.fit gpu": 3},
    "test_shadowed": {"Ridge.fit gpu": 1},
    "test_extended": {FALLBACK: 1, "Ridge.fit gpu": 1},
}


@pytest.mark.parametrize("how", ["in order", "reversed", "xdist"])
def test_records_verdicts_and_total_are_the_same_however_it_runs(how, project):
    project.write(SUITE)
    if how == "reversed":
        project.write(REVERSE, "conftest.py")
    result = project.record(*(["-n4"] if how == "xdist" else []))
    result.assert_outcomes(passed=5, failed=2)
    assert result.calls == EXPECTED
    # Each shared fixture once, with every teardown, and the call at import time.
    assert (result.report["totals"]["gpu_calls"], result.report["totals"]["cpu_calls"]) == (10, 3)


@pytest.mark.parametrize("name", ["test_dynamic", "test_asks_late", "test_extended"])
def test_one_test_alone_has_the_same_records(name, project):
    project.write(SUITE)
    assert project.record("-k", name).calls == {name: EXPECTED[name]}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_with_markers_alone_a_fixture_built_by_an_unmarked_test_counts(workers, project):
    project.write(
        SUITE + "@pytest.fixture(scope='module')\ndef unused(): cpu()\ndef test_z(unused): cpu()"
    )
    result = project.run(workers)
    result.assert_outcomes(passed=6, failed=2)
    result.stdout.fnmatch_lines(["Predicted on GPU: 83.3% of calls (10 of 12)*"])


def test_a_shared_fixture_built_by_an_exempt_test_still_counts_for_the_next(project):
    project.write(
        """
        @pytest.fixture(scope="module")
        def model(): return cpu()
        @pytest.mark.no_gpu_accel
        def test_exempt(model): gpu()
        def test_next(model): pass
        """
    )
    assert project.record().calls == {"test_exempt": {}, "test_next": {FALLBACK: 1}}


def test_class_setup_counts_for_each_unittest_method(project):
    project.write(
        """
        import unittest
        class TestOld(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cpu()
            def setUp(self): gpu()
            def test_a(self): pass
            def test_b(self): pass
        """
    )
    result = project.record()
    assert list(result.calls.values()) == [{FALLBACK: 1, "Ridge.fit gpu": 1}] * 2
    assert result.report["totals"]["cpu_calls"] == 1


def test_a_fixture_that_fails_leaves_later_tests_unharmed(project):
    project.write(
        """
        @pytest.fixture(scope="module")
        def broken(): cpu(); raise OSError
        def test_a(broken): pass
        def test_b(): gpu()
        """
    )
    result = project.record("--gpu-min-pct=100")
    result.assert_outcomes(errors=1, passed=1)
    assert (result.calls["test_b"], result.report["totals"]["pct"]) == ({"Ridge.fit gpu": 1}, 50)


def test_a_fixture_that_workers_build_differently_counts_as_its_worse_build(project):
    project.write(
        """
        @pytest.fixture(scope="session")
        def model(worker_id): return (cpu(), gpu()) if worker_id == "gw0" else gpu()
        @pytest.mark.parametrize("n", range(4))
        def test_a(model, n, worker_id): __import__("time").sleep(0.5 * (worker_id != "gw0"))
        """
    )
    assert project.record("-n2").report["totals"]["pct"] == 50
