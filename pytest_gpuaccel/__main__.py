"""`python -m pytest_gpuaccel`, the same as the `gpuaccel` command."""

import sys

from pytest_gpuaccel.cli import main

sys.exit(main())
