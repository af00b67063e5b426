"""Run scikit-learn's tests with no plugin, in `predict` mode and on the GPU, and compare them.

It exits 1 if a test that differences.toml does not list fails, if one that it lists passes, or if a
figure misses its target. With --verify it runs them once, under --gpu-verify, and exits 1 for a
result that differs and is not listed. Further arguments go to pytest.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import sklearn
import verified_run
from sklearn_suite import DIFFERENCES, matches, read_differences

from pytest_gpuaccel.engine.registry import supported_estimators, supported_functions
from pytest_gpuaccel.reports import json_reader
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults

HERE = Path(__file__).parent
MODULES = (
    "sklearn.ensemble.tests.test_forest",
    "sklearn.ensemble.tests.test_gradient_boosting",
    "sklearn.ensemble.tests.test_iforest",
    "sklearn.tree.tests.test_tree",
    "sklearn.model_selection",
    "sklearn.svm",
    "sklearn.manifold.tests.test_t_sne",
    "sklearn.ensemble._hist_gradient_boosting.tests.test_gradient_boosting",
    "sklearn.ensemble._hist_gradient_boosting.tests.test_monotonic_constraints",
    "sklearn.ensemble._hist_gradient_boosting.tests.test_warm_start",
    "sklearn.cluster.tests.test_dbscan",
    "sklearn.cluster.tests.test_hdbscan",
    "sklearn.cluster.tests.test_hierarchical",
    "sklearn.cluster.tests.test_k_means",
    "sklearn.cluster.tests.test_spectral",
    "sklearn.manifold.tests.test_spectral_embedding",
    "sklearn.compose",
    "sklearn.inspection.tests.test_permutation_importance",
    "sklearn.decomposition.tests.test_truncated_svd",
    "sklearn.decomposition.tests.test_incremental_pca",
    "sklearn.decomposition.tests.test_kernel_pca",
    "sklearn.decomposition.tests.test_nmf",
    "sklearn.covariance.tests.test_covariance",
    "sklearn.tests.test_random_projection",
    "sklearn.feature_extraction.tests.test_text",
    "sklearn.impute.tests.test_common",
    "sklearn.impute.tests.test_impute",
    "sklearn.impute.tests.test_knn",
    "sklearn.linear_model.tests.test_coordinate_descent",
    "sklearn.linear_model.tests.test_sparse_coordinate_descent",
    "sklearn.mixture.tests.test_gaussian_mixture",
    "sklearn.mixture.tests.test_mixture",
    "sklearn.preprocessing.tests.test_discretization",
    "sklearn.preprocessing.tests.test_encoders",
    "sklearn.preprocessing.tests.test_target_encoder",
    "sklearn.preprocessing.tests.test_label",
    "sklearn.preprocessing.tests.test_polynomial",
    "sklearn.tests.test_discriminant_analysis",
    "sklearn.tests.test_naive_bayes",
    "sklearn.decomposition.tests.test_pca",
    "sklearn.linear_model.tests.test_base",
    "sklearn.linear_model.tests.test_common",
    "sklearn.linear_model.tests.test_logistic",
    "sklearn.linear_model.tests.test_ridge",
    "sklearn.linear_model.tests.test_sag",
    "sklearn.neighbors.tests.test_graph",
    "sklearn.neighbors.tests.test_kde",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
    "sklearn.neural_network.tests.test_mlp",
    "sklearn.preprocessing.tests.test_common",
    "sklearn.preprocessing.tests.test_data",
    "sklearn.tests.test_common",
    "sklearn.tests.test_kernel_approximation",
    "sklearn.tests.test_kernel_ridge",
    "sklearn.tests.test_pipeline",
    "sklearn.tree.tests.test_export",
    "sklearn.metrics.tests.test_pairwise",
    "sklearn.metrics.cluster.tests.test_unsupervised",
    "sklearn.feature_selection.tests.test_chi2",
    "sklearn.feature_selection.tests.test_feature_select",
    "sklearn.feature_selection.tests.test_variance_threshold",
    "sklearn.utils.tests.test_extmath",
)


class Run(NamedTuple):
    exit_code: int
    outcomes: dict[str, str]
    results: RunResults | None


class Figure(NamedTuple):
    name: str
    part: int
    whole: int
    target_pct: float

    @property
    def is_met(self) -> bool:
        return 100 * self.part >= self.target_pct * self.whole > 0

    def __str__(self) -> str:
        pct = 100 * self.part / max(self.whole, 1)
        figure = f"{self.part:,} of {self.whole:,} | {pct:.2f} % | {self.target_pct:g} %"
        return f"| {self.name} | {figure}{'' if self.is_met else ': MISSED'} |"


def run_pytest(folder: Path, mode: str | None, arguments: Sequence[str]) -> Run:
    """With no mode, without the plugin. The log and the records stay in `folder`."""
    outcomes, report, log = (
        folder / f"{mode or 'plain'}{end}" for end in (".ids", ".json", ".log")
    )
    gate = [f"--gpu-mode={mode}", f"--gpu-report=json:{report}"] if mode else ["--no-gpu-accel"]
    command = [
        *(sys.executable, "-m", "pytest", "-q", "-psklearn_suite", "-pno:cacheprovider"),
        # Without this root, tests of the same name in two modules get one id.
        *(f"--config-file={HERE / 'pytest.ini'}", f"--rootdir={sklearn.__path__[0]}"),
        *(f"--outcomes={outcomes}", *gate, "--pyargs", *arguments),
    ]
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    environment = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path}
    with log.open("w") as output:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdout=output, stderr=output, check=False
        )
    if done.returncode not in (0, 1):
        sys.exit(log.read_text()[-4000:])
    results = json_reader.read(report) if mode else None
    return Run(done.returncode, json.loads(outcomes.read_text()), results)


def placements(ledger: Ledger) -> Counter[tuple[str, str]]:
    """Of the calls on our estimators and functions."""
    found: Counter[tuple[str, str]] = Counter()
    for record in ledger:
        is_function = (
            record.estimator.startswith("sklearn.") and record.method in supported_functions()
        )
        is_ours = is_function or record.estimator in supported_estimators()
        if is_ours and record.target in ("gpu", "cpu"):
            found[record.name, record.reason.code if record.reason else "gpu"] += record.count
    return found


def figures(plain: Run, predicted: Run, measured: Run) -> list[Figure]:
    assert predicted.results
    assert measured.results
    passing = [test for test, outcome in plain.outcomes.items() if outcome == "passed"]
    still_passing = [test for test in passing if measured.outcomes.get(test) == "passed"]
    by_place: Counter[str] = Counter()
    for (_, place), count in placements(measured.results.total).items():
        by_place[place] += count
    # A test that fails stops early, so only one that passed in both modes made the same calls.
    agreeing = compared = 0
    for test in still_passing:
        real, foreseen = (
            placements(r.tests[test].ledger) for r in (measured.results, predicted.results)
        )
        agreeing += (real & foreseen).total()
        compared += max(real.total(), foreseen.total())
    calls, errors = by_place.total(), by_place["device-error"] + by_place["internal-error"]
    return [
        Figure(
            "Tests that pass with no plugin, and pass here", len(still_passing), len(passing), 99.5
        ),
        Figure("Calls on our estimators that ran on the device", by_place["gpu"], calls, 90),
        Figure("Calls placed as `predict` mode foresaw", agreeing, compared, 99.9),
        Figure("Calls with no `device-error` or `internal-error`", calls - errors, calls, 100),
    ]


def verify(folder: Path, arguments: Sequence[str], differences: Path) -> int:
    """The tests' own outcomes are left aside, since some count the calls that the repeats add."""
    flags = "--gpu-verify", "--gpu-report-only", f"--keep-calls={folder / 'calls'}"
    results = run_pytest(folder, "gpu", [*arguments, *flags]).results
    assert results
    problems = verified_run.problems(results, differences)
    print(f"scikit-learn {sklearn.__version__} on {results.origin.device}\n")
    print(*verified_run.summary(results), "", *problems, sep="\n")
    return int(bool(problems))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--modules", nargs="+", default=MODULES, help="only these")
    parser.add_argument("--differences", type=Path, default=DIFFERENCES, help="another list")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep logs and reports there")
    parser.add_argument("--verify", action="store_true", help="compare each call's result instead")
    options, for_pytest = parser.parse_known_args()
    arguments = [*options.modules, *for_pytest]
    expecting = [*arguments, f"--differences={options.differences.absolute()}"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        if options.verify:
            return verify(folder, arguments, options.differences)
        wanted = (None, arguments), ("predict", arguments), ("gpu", expecting)
        plain, predicted, measured = threads.map(lambda each: run_pytest(folder, *each), wanted)

    problems = [
        f"{test}: {outcome} in {mode} mode, {plain.outcomes.get(test)} with no plugin"
        for mode, run in (("predict", predicted), ("gpu", measured))
        for test, outcome in run.outcomes.items()
        if outcome == "failed" != plain.outcomes.get(test)
    ]
    if options.modules is MODULES and "-k" not in for_pytest:
        problems += [
            f"{pattern}: listed as a difference, and no such test ran"
            for pattern in read_differences(options.differences)
            if not any(matches(pattern, test) for test in measured.outcomes)
        ]
    found = figures(plain, predicted, measured)
    assert measured.results
    print(f"scikit-learn {sklearn.__version__} on {measured.results.origin.device}\n")
    print("| Figure | Count | Share | Target |\n|---|--:|--:|--:|", *found, "", *problems, sep="\n")
    return int(bool(problems) or not all(figure.is_met for figure in found))


if __name__ == "__main__":
    sys.exit(main())
