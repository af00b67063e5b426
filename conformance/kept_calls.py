"""Judge the calls that `run.py --verify --keep FOLDER` kept again, on a machine with no GPU.

Give it pickles from FOLDER/calls, and only those of your own runs, since loading one runs code.
"""

from __future__ import annotations

import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

from pytest_gpuaccel.backends.cupy import CupyBackend
from pytest_gpuaccel.dispatch.verification import CpuRerun
from pytest_gpuaccel.engine.verification.findings import Finding
from pytest_gpuaccel.method_call import MethodCall

_MAX_BYTES = 4 << 20


def keep_in(folder: Path) -> Callable[[], Any]:
    """Each difference gets a line in `index.txt` as it is found. The result undoes this."""
    folder.mkdir(parents=True, exist_ok=True)
    judge = CpuRerun.judge

    def keeping(repeat: CpuRerun, result: Any) -> Finding:
        found = judge(repeat, result)
        if found.outcome == "differs":
            call, name = repeat._call, f"{uuid.uuid4().hex[:8]}.pickle"
            kept = call.estimator, call.method, repeat._state, repeat._as_given, repeat._kwargs
            with suppress(Exception):  # such as a class that a test defines
                if len(data := pickle.dumps((*kept, result))) <= _MAX_BYTES:
                    (folder / name).write_bytes(data)
            test = os.environ.get("PYTEST_CURRENT_TEST")
            with (folder / "index.txt").open("a", encoding="utf-8") as index:
                index.write(f"{name} {test}: {call.name}: {found.cause}\n")
        return found

    patch = mock.patch.object(CpuRerun, "judge", keeping)
    patch.start()
    return patch.stop


def judge_again(path: Path) -> str:
    ours, method, state, args, kwargs, result = pickle.loads(path.read_bytes())
    before = object.__new__(type(ours))
    vars(before).update(state)
    call = MethodCall(before, method, args, kwargs, lambda m, *a, **k: getattr(m, method)(*a, **k))
    repeat = CpuRerun(call, CupyBackend().verifier(ours))
    repeat._call = call._replace(estimator=ours)
    outcome, cause = repeat.judge(result)
    given = ", ".join(
        f"{getattr(x, 'dtype', type(x).__name__)}{getattr(x, 'shape', '')}" for x in args
    )
    return f"{path.name}: {' '.join(repr(ours).split())}.{method}({given}): {outcome}: {cause}"


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(judge_again(Path(argument)))
