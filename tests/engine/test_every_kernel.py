from pathlib import Path

import every_kernel

import pytest_gpuaccel


def test_the_sanitizers_program_launches_every_kernel(backend, device, monkeypatch):
    launch, launched = device.launch, set()
    monkeypatch.setattr(
        device, "launch", lambda k, *rest: (launched.add(k.source), launch(k, *rest))
    )
    every_kernel.use_every_kernel(backend)
    assert launched == set(Path(pytest_gpuaccel.__file__).parent.rglob("*.cu"))
