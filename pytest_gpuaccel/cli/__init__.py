"""The `gpuaccel` command. Each module here is one subcommand."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from pytest_gpuaccel.cli import combine, diff, report, support
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports.wording import printable

# As in pytest, where 1 is a missed gate.
_INTERRUPTED, _USAGE_ERROR = 2, 4


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GpuAccelError(f"{message} (see {self.prog} --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="gpuaccel", description="GPU coverage outside pytest.")
    parser.add_argument("--version", action="version", version=metadata.version("pytest-gpuaccel"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (report, combine, diff, support):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    try:
        options = parser.parse_args(arguments)
        return int(options.run(options))
    except GpuAccelError as error:
        print(f"gpuaccel: error: {printable(str(error))}", file=sys.stderr)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED
