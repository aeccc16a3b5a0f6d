import pytest

from dpngram import DpngramError
from dpngram.matches.tasks import verify_kernel
from dpngram_kernels import Paths, cpu
from support.kernel_cases import COARSE_SCORINGS, DEFAULT, PAPER


def find_paths_with_score_error(*arguments):
    spans, scores = cpu.find_paths(*arguments)
    return Paths(spans, scores * 1.000001)


@pytest.mark.parametrize("scoring", [DEFAULT, PAPER, COARSE_SCORINGS["default"]])
def test_a_kernel_with_a_small_score_error_is_rejected(scoring):
    verify_kernel(cpu.find_paths, scoring)
    with pytest.raises(DpngramError, match="wrong matches"):
        verify_kernel(find_paths_with_score_error, scoring)
