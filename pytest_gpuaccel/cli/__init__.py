"""The `gpuaccel` command. Each subcommand is the module of its name."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from pytest_gpuaccel.cli import bench, combine, console, diff, doctor, report, run, support
from pytest_gpuaccel.errors import GpuAccelError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GpuAccelError(f"{message} (see {self.prog} --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand that the arguments name, and return the exit code."""
    parser = _Parser(prog="gpuaccel", description="GPU coverage outside pytest.")
    parser.add_argument("--version", action="version", version=metadata.version("pytest-gpuaccel"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, report, combine, diff, support, doctor, bench):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    try:
        options = parser.parse_args(arguments)
        return int(options.run(options))
    except GpuAccelError as error:
        console.print_error(error)
        return console.USAGE_ERROR
    except KeyboardInterrupt:
        return console.INTERRUPTED
    except MemoryError:
        pass  # said below, once the traceback has let go of what filled the memory
    console.print_error(GpuAccelError("out of memory: free some, or raise this process's limit"))
    return console.USAGE_ERROR
