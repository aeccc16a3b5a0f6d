"""Constants of the exhaustive screen, chosen so that its float16 quality is an upper bound on the exact quality.

Quality is in units of `SCALE` times the excess. A diagonal step is increased by the error of its product, and by
2⁻¹⁰ of the preceding quality, which is twice that term's contribution to the error of the sum. A gap factor is
increased by the errors of the factor and of G. Rounding is monotonic, so by induction every cell is at least its
exact value, for any path length and score. `MAX_SEGMENT_FRAMES` increased steps sum to less than 8,000, so no
quality overflows.
"""

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.interface import Scoring

ROW_SCALE, COLUMN_SCALE = 2**-6, 2**-7
SCALE = 1 / (ROW_SCALE * COLUMN_SCALE)
MAX_ABS_EXCESS = 2.1  # with both frames rounded away from zero

# Sums are exact within a tensor-core instruction, and each result is rounded once. The error is at most 3 · 2⁻¹⁰: five
# roundings to nearest on a T4, or three on a later GPU, even if they truncate. The remainder covers the contribution
# of the excess to the step's rounding error, and float16 underflow of G.
PRODUCT_ERROR = 2**-8
FACTOR_ERROR = 2**-10  # 2⁻¹² from rounding the factor, 2⁻¹¹ from rounding G, and the float32 error


def compute_constants(scoring: Scoring) -> NDArray[np.float16]:
    """Return the kernel's `Constants`: the excess bias, the gap factor's slope and intercept, and the threshold."""
    gain, exact_intercept, slope = map(float, scoring.get_coefficients())
    threshold = min(float(np.float32(scoring.threshold)) / (gain * SCALE), float(np.finfo(np.float16).max))
    rounded_slope = np.float16(slope * SCALE)
    slope_error = abs(float(rounded_slope) - slope * SCALE) * MAX_ABS_EXCESS
    intercept = round_directed(exact_intercept + slope_error + FACTOR_ERROR, +1)
    values = PRODUCT_ERROR, rounded_slope, intercept, round_directed(threshold, -1)
    return np.array(values, np.float16).repeat([4, 2, 2, 4])


def round_directed(value: float, direction: int) -> np.float16:
    """Round `value` to float16: upward if `direction` is 1, downward if it is -1."""
    nearest = np.float16(value)
    if (float(nearest) - value) * direction >= 0:
        return nearest
    return np.float16(np.nextafter(nearest, np.float16(direction * np.inf)))
