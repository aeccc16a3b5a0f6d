import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from dpngram.recordings.duplicates.fingerprints import compute_loudness
from dpngram.recordings.duplicates.onset_features import compute_moments, extract_features


@pytest.mark.parametrize(("start", "end"), [(0, 200), (150, 151), (-1, 301)])
def test_features_and_moments_equal_those_of_scipys_filters(start, end):
    def smooth(values, size):
        return uniform_filter1d(values, size, axis=0)

    spectra = np.random.default_rng(0).integers(100, 256, (300, 40), np.uint8)
    levels = compute_loudness(spectra[np.arange(start - 32, end + 32).clip(0, 299)]).astype(float)
    levels *= levels.mean() / levels.mean(axis=0)
    onsets = np.maximum(smooth(levels, 2) - np.roll(smooth(levels, 2), 3, axis=0), 0)
    ripple = smooth(np.diff(levels, 2)[:, :12], 4)
    features, later = extract_features(spectra, start, end), extract_features(spectra, start, end + 5)
    moments = compute_moments(features, later, 5)
    for stream, expected in enumerate([onsets - smooth(onsets, 20), ripple - smooth(ripple, 40)]):
        a, b = features[stream], later[stream][5:]
        np.testing.assert_allclose(a, expected[32:-32], atol=1e-5 * levels.max())
        products = np.stack([a * b, a * a, b * b], axis=1).sum(axis=2)
        np.testing.assert_allclose(moments[:, :, stream], products, atol=1e-5 * products.max())
