"""Every kernel's own source, in each precision and variant, and never a NumPy equivalent."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from families import load_from_each_family
from kernel_forms import CHECKS, declared_kernels, form_of, forms_of

import pytest_gpuaccel
from pytest_gpuaccel.device.kernels import BLOCK_THREADS

load_from_each_family("kernel_checks.py")

# Their work is serial, so they are always launched as one block.
ONE_BLOCK = {
    *("allow_features", "prim_mst", "prim_mst_sparse", "nn_chain", "init_root"),
    *("generate_mt19937", "huber_delta", "end_sweep", "absorb_batches"),
}
# The installed scikit-learn chooses their variant. CI runs their check on an older one too.
BY_RELEASE = {"allow_features", "pack_nodes", "compact_nodes", "search_splits", "standardize"}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.name)
def test_each_form_gives_right_results_on_several_blocks(check, backend, device, monkeypatch):
    launch, max_threads = device.launch, Counter()

    def record(kernel, dtype, threads, *args):
        form = form_of(kernel.name, kernel.chosen, np.dtype(dtype).name)
        max_threads[form] = max(max_threads[form], threads)
        launch(kernel, dtype, threads, *args)

    monkeypatch.setattr(device, "numpy_kernels", {}, raising=False)
    monkeypatch.setattr(device, "launch", record)
    check.run(backend, device, **check.arguments)
    for form in check.forms:
        needed = 0 if form.name in ONE_BLOCK else BLOCK_THREADS
        assert max_threads[form] > needed, f"the check must launch {form} on several blocks"


def test_every_form_of_every_kernel_has_a_check():
    sources = Path(pytest_gpuaccel.__file__).parent.rglob("*.cu")
    names = {source.stem for source in sources}
    wanted = {
        form
        for name in names
        for form in forms_of(name)
        if name not in BY_RELEASE or form.variant == declared_kernels()[name].chosen
    }
    assert {form for check in CHECKS for form in check.forms} == wanted
