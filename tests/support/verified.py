"""Dispatch with every GPU call repeated on the CPU, as under --gpu-verify."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pytest_gpuaccel.dispatch import context, switch
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin


@cache
def _engine(backend):
    return switch.prepare(Origin("gpu", backend, verified=True), Path.cwd())


@contextmanager
def verifying(backend):
    ledger = Ledger()
    with context.entered(context.Context(context.Scope(_engine(backend), (ledger,)))):
        yield ledger


@contextmanager
def agreeing_on_the_gpu(backend):
    with verifying(backend) as ledger:
        yield
    assert {record.target for record in ledger} - {"container"} == {"gpu"}, list(ledger)
    assert not ledger.differences, ledger.differences
