import numpy as np
import pytest

from dpngram.filterbank.spectra import compute_spectra
from dpngram.labels.anchor_search import search_anchors
from dpngram.labels.anchors import Anchor, compute_envelope
from dpngram.labels.edits import Source
from support.copies import load_speech_interval
from support.recordings import encode_media, load_audio

RATE = 16_000
STARTS = range(100, 1900, 150)  # frames


def get_envelope(*parts):
    return compute_envelope(compute_spectra([np.concatenate(parts).astype(np.float32)]))


def find_shifts(*envelopes):
    """Return the recording and the shift in ms, by start frame, of the spans of "market" that are found."""
    original = get_envelope(load_speech_interval(0, 20))
    anchors = {
        Source(99, "market", start * 10, start * 10 + 500): Anchor.parse(
            Anchor.from_envelope(original, start, start + 50).format()
        )
        for start in STARTS
    }
    edits = search_anchors(anchors, dict.fromkeys(range(len(envelopes)), "market"), envelopes.__getitem__)
    return {edit.source.start // 10: (edit.target, edit.start_shift) for edit in edits}


@pytest.mark.parametrize(("codec", "name"), [("libopus", "a.ogg"), ("libmp3lame", "a.mp3")])
def test_spans_are_found_in_a_longer_and_quieter_encoding(tmp_path, codec, name):
    samples = np.r_[load_speech_interval(0, 3.005, "school"), load_speech_interval(0, 20) / 4]
    encoded = load_audio(encode_media(tmp_path / name, samples, codec, 48_000, 32_000))
    shifts = find_shifts(get_envelope(load_speech_interval(0, 20, "journey")), get_envelope(encoded))
    assert shifts.keys() == set(STARTS) and set(shifts.values()) <= {(1, 3000), (1, 3010)}


def test_spans_follow_their_own_part_of_a_recording_that_is_cut():
    # The first part ends where a span does, and the second starts where one does.
    shifts = find_shifts(get_envelope(load_speech_interval(0, 6), load_speech_interval(10, 20)))
    assert shifts == {start: (0, -4000 * (start >= 1000)) for start in STARTS if not 600 <= start < 1000}


def test_a_span_whose_sound_was_replaced_is_not_found():
    other = load_speech_interval(4, 4.5, "school")
    shifts = find_shifts(get_envelope(load_speech_interval(0, 4), other, load_speech_interval(4.5, 20)))
    assert shifts.keys() == set(STARTS) - {400}


def test_other_speech_under_the_same_name_has_no_span():
    others = load_speech_interval(20, 45), load_speech_interval(0, 40, "school"), np.zeros(RATE), np.zeros(1)
    assert find_shifts(*map(get_envelope, others)) == {}
