"""The clock of every measurement, out of reach of the libraries that fake time in tests."""

import functools
import time

# freezegun replaces `time.perf_counter` in every module that holds it, but not inside a partial.
now = functools.partial(time.perf_counter)
# When `now` was zero, which differs between machines.
EPOCH = time.time() - now()
