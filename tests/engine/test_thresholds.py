"""Both sides of each size at which an algorithm changes, on data that is not standard normal."""

import ast
import re
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hard_data import KINDS, hard_data
from size_cases import ALSO_LOWERED, BY_SHAPE, CASES

import pytest_gpuaccel
from pytest_gpuaccel.engine.primitives import blocks

PACKAGE = Path(pytest_gpuaccel.__file__).parent
PAGE = Path(__file__).parents[2] / "docs" / "thresholds.md"
# These need a GPU, and tests/device/test_cuda.py crosses them.
OF_TRANSFERS = {"STAGED_BYTES", "PIPELINED_BYTES"}
# Past these the call falls back, as docs/estimators.md says.
FALLBACKS = {"MAX_ROWS", "MAX_COLUMNS", "MAX_PER_SIDE", "MAX_DRAWN_VALUES", "_MIN_SPAN"}
# And past these, as docs/memory.md says.
FALLBACKS |= {"MAX_SHORT_BLOCKS", "_SHORT_BLOCK_BYTES"}
NO_THRESHOLDS = {
    # How kernels and copies divide their work, which tests/device/ crosses.
    *("BINS", "BLOCK_THREADS", "CHUNK_BYTES", "TILE_ROWS", "_COLUMNS_PER_TILE"),
    *("_HISTOGRAM_BLOCKS", "_HISTOGRAM_ROWS", "_PARTITION_BLOCKS", "_PARTITION_TILE"),
    *("_MAX_BLOCK_BYTES", "_MAX_JOINED", "_MAX_SLICES", "_WORD", "_WORDS"),
    *("_FIRST_STEPS", "_MAX_SUMS", "RUN_ROWS", "_BLOCK_POINTS", "_TILE_POINTS"),
    # Limits on iterations, and how often the host looks for Ctrl-C.
    *("_MAX_PRODUCTS", "_MAX_STEPS", "_SAG_STEPS", "_STEPS_PER_LAUNCH", "_STEPS_PER_ROUND"),
    *("_LONG_LAUNCH_PAIRS", "_PAIRS_BETWEEN_WAITS", "_ROWS_PER_RESTART", "_WORK_PER_LAUNCH"),
    # How an edit to a model is noticed, which test_resident_models.py crosses.
    *("_BYTES_PER_ARRAY", "_MAX_COMPARED_BYTES", "_MIN_TRACKED_BYTES"),
    # Which code gives the same clusters, which test_excess_of_mass.py crosses.
    "MAX_PLAIN_POINTS",
    # How a network's batches and launches are cut, which test_perceptrons.py crosses.
    *("_AUTO_BATCH_SIZE", "_MAX_BATCH_ROWS", "_MAX_BATCH_VALUES", "_MAX_BLOCKS", "MAX_LAYERS"),
    *("_MAX_LAUNCH_PRODUCTS", "_MAX_LAUNCH_STEPS"),
    # Which batches take single steps, which test_incremental_pca.py crosses.
    "MAX_BATCH_VALUES",
    # At which attempt input is streamed, which test_streaming.py crosses.
    "_ALWAYS_TRIED_BYTES",
    # Whether a vector is uploaded again, which test_known_vectors.py crosses.
    *("MIN_KNOWN_ROWS", "_BYTES_PER_ROW"),
}


def named(case):
    return f"{case.constant}-{case.check.__name__}"


def patch_engine(monkeypatch, constant, value):
    """In every module that has imported it."""
    engine = [
        each for name, each in sys.modules.items() if name.startswith("pytest_gpuaccel.engine")
    ]
    for module in engine:
        if constant in vars(module):
            monkeypatch.setattr(module, constant, value)


@pytest.mark.parametrize("case", [case for case in CASES if case.shape], ids=named)
def test_both_sides_of_a_lowered_threshold(case, backend, device, monkeypatch):
    work = []
    for name in ("launch", "upload", "download"):
        monkeypatch.setattr(device, name, _noting(getattr(device, name), work))
    patch_engine(monkeypatch, "row_blocks", _noting_blocks(blocks.row_blocks, work))
    for constant, value in ALSO_LOWERED.get(case.constant, {}).items():
        patch_engine(monkeypatch, constant, value)

    def run_every_kind():
        work.clear()
        for kind in KINDS:
            case.check(backend, hard_data(kind, *case.shape, classes=case.classes))
        return work.copy()

    under = run_every_kind()
    patch_engine(monkeypatch, case.constant, case.lowered)
    assert run_every_kind() != under, "the data did not cross the threshold"


def _sizes_in(argument):
    """Return an array's shape, a dtype's name, or the shapes and whole numbers in a struct."""
    if isinstance(argument, tuple):
        return [_sizes_in(each) for each in argument if type(each) is not float]
    return argument.name if isinstance(argument, np.dtype) else getattr(argument, "shape", argument)


def _noting(function, work):
    def noted(*arguments):
        work.append(_sizes_in(arguments))
        return function(*arguments)

    return noted


def _noting_blocks(row_blocks, work):
    def noted(*arguments, **options):
        work.append(found := list(row_blocks(*arguments, **options)))
        return iter(found)

    return noted


@pytest.mark.parametrize(("check", "shape"), BY_SHAPE, ids=lambda x: getattr(x, "__name__", str(x)))
def test_both_sides_of_as_many_columns_as_rows(check, shape, backend):
    for kind in KINDS:
        check(backend, hard_data(kind, *shape))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["heavy tails", "empty rows"])
@pytest.mark.parametrize(
    ("case", "shape"),
    [
        pytest.param(case, shape, id=f"{named(case)}-{shape[0]}x{shape[1]}")
        for case in CASES
        for shape in case.real_shapes
    ],
)
def test_both_sides_of_a_real_threshold(case, shape, kind):
    case.check("cupy", hard_data(kind, *shape, classes=case.classes))


def large_constants():
    """Whole numbers of 64 or more, read from the source, since some modules need CuPy."""
    sources = [
        path
        for path in PACKAGE.glob("engine/**/*.py")
        if not re.search(
            "verification|audit|_sklearn|reasons|tree/|forest", str(path.relative_to(PACKAGE))
        )
    ]
    of_device = "interface", "kernels", "pipeline", "transfer"
    sources += [PACKAGE / "device" / f"{name}.py" for name in of_device]
    found = {}
    for source in sources:
        values = {}
        for node in ast.parse(source.read_text()).body:
            if isinstance(node, ast.Assign):
                with suppress(NameError):  # it is more than arithmetic
                    exec(ast.unparse(node), {"__builtins__": {}}, values)
        found |= {k: v for k, v in values.items() if type(v) is int and v >= 64}
    return found


def test_the_docs_list_every_threshold_with_its_value_and_each_has_a_case():
    rows = re.findall(r"^\|[^|]+\| ([^|]+) \|.*\| `(\w+)` \|$", PAGE.read_text(), re.MULTILINE)
    constants = large_constants()
    assert {name for _, name in rows} == constants.keys() - NO_THRESHOLDS - FALLBACKS
    assert {name for _, name in rows} == {case.constant for case in CASES} | OF_TRANSFERS
    for size, name in rows:
        value = constants[name]
        spellings = {f"{value:,}", f"{value / 2**20:,g} MB", f"2^{value.bit_length() - 1}"}
        assert spellings & {*re.findall(r"2\^\d+|[\d,]+(?: MB)?", size)}, name
