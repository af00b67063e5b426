from pytest_gpuaccel.reports import kinds
from pytest_gpuaccel.settings import REPORT_FILES


def test_every_kind_of_report_has_a_renderer():
    assert kinds.RENDERERS.keys() == REPORT_FILES.keys()
