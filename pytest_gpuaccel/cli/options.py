"""Gives a subcommand the plugin's options, which it takes with or without `--gpu-`."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_gpuaccel.settings import OPTIONS, OptionValues, Settings, read_settings


def add_options(parser: argparse.ArgumentParser, command: str) -> None:
    """Add the options that the subcommand of this name takes."""
    for option in OPTIONS:
        if command in option.commands:
            flags = f"--{option.name}", f"--gpu-{option.name}"
            parser.add_argument(*flags, dest=option.field, **option.argparse_keywords())


def read_options(arguments: argparse.Namespace, command: str) -> Settings:
    """Parse the options that `add_options` added."""
    values = {o.name: getattr(arguments, o.field) for o in OPTIONS if command in o.commands}
    return read_settings(OptionValues(values, Path.cwd(), lambda name: f"--{name}"))
