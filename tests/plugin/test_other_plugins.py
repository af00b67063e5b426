"""The gate beside other plugins and other kinds of test."""

from xml.etree import ElementTree

import pytest

FALLBACK = "Ridge.fit cpu:unsupported-parameter"

pytestmark = pytest.mark.usefixtures("every_plugin")


@pytest.mark.parametrize(("threshold", "code"), [(60, 0), (70, 1)])
def test_xdist_gives_one_summary_with_the_serial_totals_and_exit_code(threshold, code, project):
    project.write(
        "@pytest.mark.parametrize('n', range(12))\ndef test_a(n): gpu() if n % 3 else cpu()"
    )
    serial, spread = (project.record(f"--gpu-fail-under={threshold}", n) for n in ("-n0", "-n2"))
    assert (serial.ret, spread.ret, spread.calls) == (code, code, serial.calls)
    assert spread.stdout.str().count("66.6% of calls (8 of 12),") == 1


def test_a_crashed_xdist_worker_is_a_loss(project):
    project.write("def test_a(): gpu()\ndef test_b(): cpu(); __import__('os')._exit(1)")
    result = project.record("-n1", "--gpu-fail-under=0")
    assert result.report["totals"]["miss"] == "lost-records"
    result.stdout.fnmatch_lines(["*the process running test_a.py::test_b crashed"])


def test_pytest_cov_measures_the_same_lines(project):
    pytest.importorskip("pytest_cov")
    project.write("def used(): return cpu()\ndef unused():\n    return 1\n", "models.py")
    project.write("import models\ndef test_a(): models.used()")
    result = project.record("--cov=models", "--cov-report=term-missing", fresh=True)
    assert (result.ret, result.calls) == (0, {"test_a": {FALLBACK: 1}})
    result.stdout.fnmatch_lines(["models.py * 9"])
    assert "Warning" not in result.stdout.str()


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_rerun_does_not_undo_a_miss(workers, project):
    pytest.importorskip("pytest_rerunfailures")
    project.write(
        """
        attempts = iter([cpu, cpu, gpu])
        @pytest.fixture(scope="session")
        def shared(): gpu()
        @pytest.mark.require_gpu
        def test_a(shared): next(attempts)()
        """
    )
    result = project.record("--reruns=2", workers)
    assert (result.ret, result.parseoutcomes()["rerun"]) == (1, 2)
    assert result.calls == {
        "test_a": {"Ridge.fit gpu": 2, "Ridge.fit cpu:unsupported-parameter": 1}
    }
    assert (result.report["totals"]["gpu_calls"], result.report["totals"]["cpu_calls"]) == (2, 1)


def test_async_tests_and_fixtures(project):
    pytest.importorskip("pytest_asyncio")
    project.write(
        """
        import asyncio, pytest_asyncio, unittest
        pytestmark = pytest.mark.require_gpu
        @pytest_asyncio.fixture(scope="module", loop_scope="module")
        async def shared(): yield gpu()
        @pytest.mark.asyncio(loop_scope="module")
        async def test_passes(shared): await asyncio.to_thread(gpu)
        @pytest.mark.asyncio(loop_scope="module")
        async def test_misses(shared): await asyncio.sleep(0); await asyncio.to_thread(cpu)
        class TestOld(unittest.IsolatedAsyncioTestCase):
            async def test_old(self): cpu()
        """
    )
    result = project.record()
    result.assert_outcomes(passed=1, failed=2)
    assert result.calls == {
        "test_passes": {"Ridge.fit gpu": 2},
        "test_misses": {"Ridge.fit gpu": 1, FALLBACK: 1},
        "test_old": {FALLBACK: 1},
    }


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_subtests_count_for_their_test(project):
    project.write(
        """
        import unittest
        pytestmark = pytest.mark.require_gpu(60)
        def test_new(subtests):
            for fit in (gpu, cpu):
                with subtests.test(): fit()
        class TestOld(unittest.TestCase):
            def test_old(self):
                for fit in (gpu, gpu, cpu):
                    with self.subTest(): fit()
        """
    )
    result = project.record()
    assert result.ret == 1
    assert {name: (t["pct"], t["miss"]) for name, t in result.tests.items()} == {
        "test_new": (50, "below"),
        "test_old": (66.67, None),
    }


def test_doctests(project):
    project.write(
        'def train():\n    """\n    >>> _ = Ridge(positive=True).fit(X, y)\n    """', "models.py"
    )
    result = project.record("--doctest-modules", "--gpu-min-pct=50")
    result.assert_outcomes(failed=1)
    assert result.calls == {"models.train": {FALLBACK: 1}}


def properties_of(node):
    return {each.get("name"): each.get("value") for each in node.iterfind("properties/property")}


@pytest.mark.parametrize(
    ("family", "workers"),
    [("xunit2", "-n0"), ("xunit2", "-n1"), ("xunit1", "-n1"), ("legacy", "-n0")],
)
def test_junit_xml_has_properties_for_each_test_and_the_run(family, workers, project):
    project.write(
        """
        @pytest.mark.require_gpu(80)
        def test_a():
            gpu(); type("<script>|\\x1b[2J", (Ridge,), {})(positive=True).fit(X, y)
        def test_b(): gpu()
        """
    )
    result = project.run("--gpu-accel", "--junitxml=junit.xml", f"-ojunit_family={family}", workers)
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    run, first, second = map(properties_of, (suite, *suite.iter("testcase")))
    if family == "xunit2":  # whose schema has no properties in a test case
        assert suite.find("testcase/properties") is None
        first, second = (
            {name.removesuffix(end): value for name, value in run.items() if name.endswith(end)}
            for end in ("[test_a.py::test_a]", "[test_a.py::test_b]")
        )
    assert first.pop("gpu_fallback").startswith("<script>|#x1B[2J: positive=True")
    assert first == {
        "gpu_mode": "predicted",
        "gpu_calls": "1",
        "cpu_calls": "1",
        "gpu_metric": "calls",
        "gpu_pct": "50.0",
        "gpu_min_pct": "80.0",
    }
    assert (second["gpu_pct"], run["gpu_pct"]) == ("100.0", "66.67")
    assert "\x1b" not in result.stdout.str()


def test_junit_xml_parses_whatever_a_node_id_holds(project):
    project.write(r"""
        @pytest.mark.parametrize("text", ['<"\x1b'])
        def test_a(text): gpu()
    """)
    unescaped = "-odisable_test_id_escaping_and_forfeit_all_rights_to_community_support=true"
    project.run("--gpu-accel", "--junitxml=junit.xml", unescaped).assert_outcomes(passed=1)
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    assert properties_of(suite)['gpu_calls[test_a.py::test_a[<"#x1B]]'] == "1"
