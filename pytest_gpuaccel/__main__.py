"""Runs the `gpuaccel` command as `python -m pytest_gpuaccel`."""

import sys

from pytest_gpuaccel.cli import main

sys.exit(main())
