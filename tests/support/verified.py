"""Dispatch with every GPU call repeated on the CPU, as under --gpu-verify."""

import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.base import clone

from pytest_gpuaccel.dispatch import context, startup
from pytest_gpuaccel.engine.registry import supported_estimators
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin


@cache
def _dispatcher(backend):
    return startup.create_dispatcher(Origin("gpu", backend, verified=True), Path.cwd())


@contextmanager
def verifying(backend):
    ledger = Ledger()
    with context.entered(context.Context(context.Scope(_dispatcher(backend), (ledger,)))):
        yield ledger


@contextmanager
def agreeing_on_the_gpu(backend):
    with verifying(backend) as ledger:
        yield ledger
    assert {record.target for record in ledger} - {"container"} == {"gpu"}, list(ledger)
    assert not ledger.differences, ledger.differences


def outcomes(ledger):
    return [check.outcome for check, count in ledger.checks.items() for _ in range(count)]


def judged(ours, theirs, *args):
    """What verification makes of two models that were fitted on the CPU, `theirs` on `args`."""

    def repeat(args, kwargs, changes):
        return clone(theirs).set_params(**changes).fit(*args, **kwargs)

    verifier = supported_estimators()[type(theirs).__name__].verifier
    case = Comparison("fit", args, {}, ours, theirs, ours, theirs, repeat, verifier.tolerances)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return verifier.judge(case)
