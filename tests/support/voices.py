"""Features, search and clustering on in-memory samples, with no store and no cluster."""

import numpy as np

from dpngram.features.calibration import build_scoring, compute_search_frames, fit_calibration
from dpngram.features.feature_block import FeatureBlock
from dpngram.features.sources.mfcc import compute_mfccs
from dpngram.filterbank.spectra import BAND_COUNT, compute_spectra
from dpngram.matches.pruning import convert_paths_to_matches
from dpngram.settings import Settings
from dpngram.voice_activity.segmentation import detect_segments
from dpngram_kernels import cpu
from support.clustering import cluster_speech

DEFAULTS = Settings()


def compute_test_spectra(samples):
    return compute_spectra([np.asarray(samples, np.float32)])


def compute_test_vectors(samples, spans=None, settings=DEFAULTS):
    spectra = compute_test_spectra(samples)
    spans = detect_segments(spectra, settings.segments) if spans is None else spans
    return spans, compute_mfccs(spectra, spans, np.arange(len(spans)), BAND_COUNT, settings.features)


def find_test_terms(samples, spans=None):
    spans, vectors = compute_test_vectors(samples, spans)
    calibration = fit_calibration(vectors, int(np.diff(spans).sum()), DEFAULTS.features)
    frames = compute_search_frames(np.concatenate(vectors), calibration, DEFAULTS.features)
    speech = FeatureBlock(np.ones(len(spans)), *spans.T, [*map(len, vectors)], frames)
    paths = cpu.find_paths(speech.batch, None, build_scoring(calibration, DEFAULTS))
    matches = convert_paths_to_matches(paths, speech, speech, DEFAULTS.features.step)
    return cluster_speech(matches, speech, score_unit=float(calibration.unit))[0]
