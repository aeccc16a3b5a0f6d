"""How well a sentence's text fits its sound, on a scale that does not depend on the sentence's length."""

import numpy as np

from dpngram.arrays.tables import Float32, Float64, Int64
from dpngram.asr.ctc import compute_log_likelihood
from dpngram.asr.language_model import LanguageModel, sample_symbols
from dpngram.asr.symbols import WILDCARD

DECOY_COUNT = 3
PRIOR_COST = 10  # nats in favour of a fit, so that a very short sentence is not rejected by chance
TYPICAL_QUANTILE, MIN_FIT_RATIO = (
    0.75,
    0.5,
)  # the fit of a correct sentence, and the fraction that each must reach


def measure_fit(posteriors: Float32, symbols: Int64, language_model: LanguageModel) -> float:
    """Return 1 if `symbols` explain `posteriors` perfectly, and about 0 if random text of that length does as well."""
    emissions = np.column_stack(
        [posteriors, np.ones(len(posteriors), np.float32)]
    )  # a wildcard costs nothing
    rng = np.random.default_rng(0)
    decoys = (
        np.where(symbols == WILDCARD, WILDCARD, sample_symbols(language_model, rng.random(len(symbols))))
        for _ in range(DECOY_COUNT)
    )
    decoy_cost = np.mean([-compute_log_likelihood(emissions, decoy) for decoy in decoys])
    cost = -compute_log_likelihood(emissions, symbols)
    return float(1 - max(cost, 0) / (max(decoy_cost, 0) + PRIOR_COST)) if cost < np.inf else 0


def choose_min_fit(fits: Float64) -> float:
    """Return the fit below which a sentence is rejected, given `fits` under heads that were not trained on them."""
    return MIN_FIT_RATIO * float(np.quantile(fits, TYPICAL_QUANTILE))
