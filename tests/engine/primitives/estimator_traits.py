from arrow_strings import FORMATS, ArrowStrings
from texts import WORDS

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.engine.primitives import arrow, strings


def use_kernels():
    """Without polars or pyarrow, no estimator's input has Arrow buffers."""
    device = context.scope_of(context.current()).dispatcher.backend._started_device()
    for layout in FORMATS:
        column = ArrowStrings([None, *WORDS], layout, [(0, 9), (3, len(WORDS) + 1)])
        strings.factorize(device, arrow.upload(device, column))
