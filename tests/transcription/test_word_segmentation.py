from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import find_peaks, lfilter

from dpngram.filterbank.spectra import BAND_COUNT, MAX_LEVEL, STEPS_PER_DB
from dpngram.settings.transcription import TranscriptionSettings
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.transcription.cuts import estimate_boundary_offsets, estimate_trough_delays
from dpngram.transcription.loudness import SEGMENT_PADDING, Loudness, find_troughs
from dpngram.transcription.word_segmentation import transcribe_recordings

RECORDING_ID = 7
DEFAULT_SETTINGS = TranscriptionSettings()


def create_spectra(attenuations):
    """Return flat spectra whose frames are `attenuations` dB below the maximum level."""
    levels = MAX_LEVEL - STEPS_PER_DB * np.asarray(attenuations)
    return np.repeat(levels[:, None], BAND_COUNT, axis=1).astype(np.uint8)


def create_troughs(frame_count, depth_by_time):
    """Return an attenuation for each frame, with a Gaussian trough at each time."""
    frames = np.arange(frame_count)
    return sum(depth * np.exp(-(((frames - time) / 3) ** 2)) for time, depth in depth_by_time.items())


def run_transcription(attenuations, segments=None, occurrences=(), lattice=None, end_limits=None, **settings):
    """Return the start, end and term of each interval.

    `occurrences` are rows of term, start, end and confidence. `lattice` maps times to probabilities.
    """
    transcription = transcribe_recordings(
        np.array([RECORDING_ID], np.uint64),
        [create_spectra(attenuations)],
        [np.array([(0, len(attenuations))] if segments is None else segments, np.int32)],
        Occurrences.from_rows(
            (term, RECORDING_ID, start, end, 1, confidence) for term, start, end, confidence in occurrences
        ),
        None
        if lattice is None
        else WordBoundaries.from_rows((RECORDING_ID, *cut) for cut in lattice.items()),
        replace(DEFAULT_SETTINGS, **settings),
        end_limits,
    )
    assert (transcription.recording == RECORDING_ID).all()
    return [(start, end, term) for term, _, start, end, *_ in transcription.rows()]


def test_speech_is_cut_at_deep_troughs_even_around_a_short_word():
    attenuations = create_troughs(110, {30: 15, 39: 15, 52: 1.5, 70: 15})
    assert run_transcription(attenuations) == [(0, 32, -1), (32, 40, -1), (40, 72, -1), (72, 110, -1)]


def test_likely_lattice_cuts_replace_the_troughs():
    attenuations = create_troughs(120, {30: 15, 80: 15})
    intervals = run_transcription(attenuations, lattice={20: 0.9, 44: 0.02, 60: 0.9})
    assert intervals == [(0, 20, -1), (20, 60, -1), (60, 120, -1)]
    assert run_transcription(attenuations, lattice={}) == [(0, 120, -1)]


def test_an_occurrence_selects_unlikely_lattice_cuts():
    lattice = {30: 0.15, 60: 0.15}
    assert run_transcription(np.zeros(90), lattice=lattice) == [(0, 90, -1)]
    intervals = run_transcription(np.zeros(90), occurrences=[(3, 31, 59, 1)], lattice=lattice)
    assert intervals == [(0, 30, -1), (30, 60, 3), (60, 90, -1)]


@pytest.mark.parametrize(
    "lattice", [None, dict.fromkeys(range(20, 200, 20), 0.9)], ids=["troughs", "lattice"]
)
@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 100},
        {"word_duration": 2},
        {"duration_weight": 100, "word_duration": 0.4},
        {"split_penalty": 100},
        {"term_bonus": 100},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_each_setting_can_lengthen_the_intervals(lattice, settings):
    attenuations = create_troughs(220, dict.fromkeys(range(20, 200, 20), 15))
    arguments = {"occurrences": [(0, 40, 120, 0.1)], "lattice": lattice}
    default_count = len(run_transcription(attenuations, **arguments))
    assert len(run_transcription(attenuations, **arguments, **settings)) < default_count


def test_a_trough_near_the_end_of_a_segment_is_not_cut():
    assert len(run_transcription(create_troughs(100, {15: 15, 50: 15}))) == 3
    assert len(run_transcription(create_troughs(100, {50: 15, 85: 15}))) == 2


def test_a_cut_is_earlier_at_a_quiet_consonant_and_at_a_sharp_release():
    def estimate_offset(slope, attenuation):
        loudness = Loudness(slope * np.arange(40), np.full(40, attenuation), [(0, 40)])
        return estimate_boundary_offsets(np.array([20]), np.array([10]), loudness, np.array([(0, 40)]))

    assert estimate_offset(0, 29) < estimate_offset(0, 15) < estimate_offset(0, 0)
    assert estimate_offset(1, 15) < estimate_offset(0, 15) < estimate_offset(-1, 15)


def test_reverberation_delays_troughs_and_noise_does_not():
    def measure_delay(power):
        """Return the median position of the troughs in their syllables, and the estimated delay."""
        loudness = Loudness.from_spectra([create_spectra(np.minimum(-10 * np.log10(power), 60))])
        times, depths = find_troughs(loudness.level[:300])
        segments = np.array([(0, 300), (400, 700)])
        return np.median(times % 30), estimate_trough_delays(times, depths, loudness, segments)[0]

    syllables = np.tile(10 ** (-create_troughs(30, {15: 30}) / 10).clip(-3, 0), 10)
    syllables = np.minimum.reduce([np.roll(syllables, shift) for shift in range(-3, 4)])
    dry = np.r_[syllables, np.full(100, 1e-6), syllables]
    assert measure_delay(dry) == (15, 0)
    assert measure_delay(0.95 * dry + 0.05) == (15, 0)
    position, delay = measure_delay(lfilter([0.3], [1, -0.7], dry))
    assert position >= 17
    assert position - delay == pytest.approx(15, abs=2)


def test_an_occurrence_stays_whole_and_takes_its_edges_from_the_troughs():
    attenuations = create_troughs(120, {30: 15, 55: 8, 80: 15})
    assert len(run_transcription(attenuations)) == 4
    intervals = run_transcription(attenuations, occurrences=[(3, 26, 83, 0.8)])
    assert intervals == [(0, 32, -1), (32, 82, 3), (82, 120, -1)]


def test_the_more_confident_of_overlapping_occurrences_is_kept():
    occurrences = [(0, 30, 80, 0.3), (1, 30, 80, 0.9), (2, 100, 110, 1)]
    intervals = run_transcription(create_troughs(140, {30: 15, 80: 15}), occurrences=occurrences)
    assert [term for *_, term in intervals] == [-1, 1, -1]


@pytest.mark.parametrize("lattice", [None, {50: 0.6, 70: 0.9}], ids=["troughs", "lattice"])
def test_a_pause_belongs_to_neither_word(lattice):
    noise = 60 + np.random.default_rng(0).uniform(0, 9, 60)
    (_, end, _), (start, _, _) = run_transcription(np.r_[np.zeros(30), noise, np.zeros(30)], lattice=lattice)
    assert 30 <= end <= 35 and 85 <= start <= 90


def test_segments_lose_their_padding_unless_they_are_adjacent():
    assert run_transcription(np.zeros(100), [(10, 50), (50, 90)]) == [(12, 50, -1), (50, 88, -1)]


def test_a_final_word_includes_its_decay_up_to_the_limit():
    assert run_transcription(np.r_[np.zeros(30), np.full(60, 60)], [(0, 34)]) == [(0, 32, -1)]
    attenuations = np.r_[np.zeros(30), np.minimum(30 + np.arange(60), 60)]
    ((_, end, _),) = run_transcription(attenuations, [(0, 32)])
    assert 45 <= end <= 55
    assert run_transcription(attenuations, [(0, 32)], end_limits=[[40]]) == [(0, 40, -1)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("silence_length", range(26, 36))
def test_digital_silence_causes_no_warning(silence_length):
    times, _ = find_troughs(np.r_[np.ones(20), np.zeros(silence_length), np.ones(20), 0, 1])
    assert times[-1] == 40 + silence_length


@pytest.mark.parametrize("seed", range(30))
def test_intervals_are_disjoint_and_cover_all_loud_speech(seed):
    rng = np.random.default_rng(seed)
    attenuations = np.repeat(rng.choice([0, 5, 15, 70], 100), rng.integers(5, 30, 100))
    frame_count = len(attenuations)
    attenuations = attenuations + rng.uniform(0, 6, frame_count)
    bounds = np.unique(np.r_[0, rng.integers(0, frame_count, 12), frame_count])
    segments = [segment for segment in pairwise(bounds) if rng.random() < 0.8]
    starts = rng.integers(0, frame_count - 60, 40)
    occurrences = [(row % 5, start, start + rng.integers(1, 60), 1) for row, start in enumerate(starts)]
    lattice = {time: rng.random() for time in np.unique(rng.integers(0, frame_count, 200))}

    intervals = run_transcription(
        attenuations,
        segments,
        occurrences,
        lattice if seed % 2 else None,
        depth=rng.uniform(0.1, 30),
        duration_weight=rng.choice([0, 1, 100]),
    )
    interval_counts, is_speech = np.zeros(frame_count, int), np.zeros(frame_count, bool)
    for start, end, _ in intervals:
        assert 0 <= start < end <= frame_count
        interval_counts[start:end] += 1
    for start, end in segments:
        is_speech[start + SEGMENT_PADDING : end - SEGMENT_PADDING] = True
    assert interval_counts.max() == 1
    assert interval_counts[is_speech & (attenuations <= 25)].all()


@pytest.mark.parametrize("seed", range(5))
def test_troughs_are_those_that_scipy_finds(seed):
    level = np.random.default_rng(seed).integers(8, size=300).repeat(seed + 1).astype(np.float32)
    times, properties = find_peaks(-level, prominence=0.5, wlen=31)
    np.testing.assert_equal(find_troughs(level), (times, properties["prominences"]))


@pytest.mark.parametrize("seed", range(10))
def test_recordings_are_transcribed_together_as_they_are_alone(seed):
    rng = np.random.default_rng(seed)
    recordings, lengths = rng.permutation(8).astype(np.uint64), rng.integers(100, 400, 8)
    levels = np.repeat(rng.choice([0, 5, 15, 20, 70], (8, 80)), 5, axis=1) + rng.uniform(0, 6, (8, 400))
    spectra = [create_spectra(level[:length]) for level, length in zip(levels, lengths, strict=True)]
    segments = [
        np.array([(rng.choice([0, 9]), 50), (rng.choice([50, 60]), n - rng.choice([0, 9]))]) for n in lengths
    ]
    starts = rng.integers(0, 70, 30)
    occurrences = Occurrences(
        range(30), rng.choice(recordings, 30), starts, starts + 25, *rng.random((2, 30))
    )
    boundaries = WordBoundaries(recordings.repeat(9), np.tile(range(10, 100, 10), 8), rng.random(72))

    def transcribe_rows(rows):
        return transcribe_recordings(
            recordings[rows],
            spectra[rows],
            segments[rows],
            occurrences[np.isin(occurrences.recording, recordings[rows])],
            boundaries[np.isin(boundaries.boundary_recording, recordings[rows])] if seed % 2 else None,
            DEFAULT_SETTINGS,
        ).rows()

    assert [*transcribe_rows(slice(8))] == [row for n in range(8) for row in transcribe_rows(slice(n, n + 1))]
    assert not [*transcribe_rows(slice(0))]
