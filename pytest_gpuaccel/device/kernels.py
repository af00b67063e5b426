"""CUDA kernels: where their source is, and how their arguments are laid out."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.files import read_source

# As in prelude.cuh.
BLOCK_THREADS = 256
WARP_SIZE = 32
# Enough threads to keep a large GPU busy, for kernels that stride over their data.
RESIDENT_THREADS = 1 << 18

# An array is a pointer, None a null one, an int an `int64` and a float a `double`. A named tuple
# of these is the struct of the same name, whose fields stand in the same order.
KernelArgument: TypeAlias = "DeviceArray | float | tuple[KernelArgument, ...] | None"

_PACKAGE = Path(__file__).parents[1]
_PRELUDE = _PACKAGE / "device" / "prelude.cuh"
_C_TYPES = {"float32": "float", "float64": "double"}
_POINTER, _INT64, _DOUBLE = (struct.Struct(code).pack for code in "Qqd")


class Kernel(NamedTuple):
    """A `.cu` file that holds one kernel of the same name.

    It is compiled once for each precision of `real` and each `VARIANT` that is used.
    """

    source: Path
    # How many values `VARIANT` can take, from 0, and the one that this form has.
    variants: int = 1
    chosen: int = 0
    # Whether its blocks wait for each other's work, and so must all be in one launch.
    is_cooperative: bool = False

    @classmethod
    def for_module(cls, module_file: str, name: str, variants: int = 1) -> Kernel:
        """Find the kernel in the folder `kernels` beside a module."""
        return cls(Path(module_file).with_name("kernels") / f"{name}.cu", variants)

    @property
    def name(self) -> str:
        return self.source.stem

    @property
    def dtypes(self) -> tuple[str | None, ...]:
        """The precisions that it can be compiled in, or None alone if it never names `real`."""
        text = re.sub("//.*", "", _with_headers(self.source, {_PRELUDE}))
        return tuple(_C_TYPES) if re.search(r"\breal\b", text) else (None,)

    def variant(self, chosen: int) -> Kernel:
        """Return the form that is compiled with this `VARIANT`."""
        return Kernel(self.source, self.variants, chosen, self.is_cooperative)

    def code(self, dtype: DTypeLike | None) -> str:
        """Return the source with its headers written out, so that a cache sees one change."""
        real = "" if dtype is None else f"#define REAL {_C_TYPES[np.dtype(dtype).name]}\n"
        return f"{real}#define VARIANT {self.chosen}\n{_with_headers(self.source, set())}"


def pack(argument: object, address_of: Callable[[Any], int]) -> bytes:
    """Lay a `KernelArgument` out as the kernel reads it, with eight bytes for each value."""
    if isinstance(argument, tuple):
        return b"".join(
            [_INT64(each) if type(each) is int else pack(each, address_of) for each in argument]
        )
    if isinstance(argument, float):
        return _DOUBLE(argument)
    if argument is None or isinstance(argument, int | np.int64):
        return _INT64(argument or 0)
    return _POINTER(address_of(argument))


def _with_headers(source: Path, included: set[Path]) -> str:
    """Write out each header once. One with a folder in its name is found from the package."""
    lines = [f'#line 1 "{source.name}"']
    for number, line in enumerate(read_source(source).splitlines(), 1):
        if line.startswith('#include "'):
            name = line.split('"')[1]
            header = (_PACKAGE if "/" in name else source.parent) / name
            line = ""
            if header not in included:
                included.add(header)
                line = f'{_with_headers(header, included)}#line {number + 1} "{source.name}"'
        lines.append("" if line == "#pragma once" else line)
    return "\n".join([*lines, ""])
