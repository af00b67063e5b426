import pytest


@pytest.mark.parametrize("args", [[], ["--gpu-accel"], ["-n1"]], ids=str)
def test_it_shows_the_tests_own_calls_live_as_its_gate_does(args, project):
    project.write(
        """
        @pytest.fixture(scope="module")
        def shared(): return cpu()
        def test_before(shared): gpu()
        def test_a(shared, gpu_profile):
            assert (gpu_profile.gpu_calls, gpu_profile.cpu_calls) == (0, 1)
            gpu()
            assert (gpu_profile.pct, gpu_profile.predicted) == (50, True)
            assert "positive=True" in str(gpu_profile)
            assert [call["target"] for call in gpu_profile.to_dict()["calls"]] == ["cpu", "gpu"]
        @pytest.mark.require_gpu(allow="*:unsupported-parameter")
        def test_b(shared, gpu_profile):
            gpu()
            assert gpu_profile.pct == 100
        """
    )
    project.run(*args).assert_outcomes(passed=3)


def test_it_sets_no_threshold_of_its_own(project):
    project.write("def test_a(gpu_profile): cpu(); assert gpu_profile.pct == 0")
    project.run("-ogpu_min_pct=100").assert_outcomes(passed=1)


def test_it_skips_where_dispatch_is_switched_off(project):
    project.write(
        "def test_a(gpu_profile): pass\n@pytest.mark.no_gpu_accel\ndef test_b(gpu_profile): pass"
    )
    project.run().assert_outcomes(passed=1, skipped=1)
    project.run("--no-gpu-accel").assert_outcomes(skipped=2)


def test_asking_too_late_says_what_to_do(project):
    project.write("def test_a(request): request.getfixturevalue('gpu_profile')")
    project.run().stdout.fnmatch_lines(["*take it as an argument"])
    project.run("--gpu-accel").assert_outcomes(passed=1)
