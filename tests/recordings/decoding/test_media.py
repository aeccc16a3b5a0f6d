"""Files whose suffix, tracks, timestamps or declared length are misleading."""

import struct

import av
import fsspec
import numpy as np
import pytest
import scipy.signal
import soundfile

from dpngram.recordings.decoding.audio import UnreadableAudioError, get_duration, read_spans
from dpngram.recordings.decoding.signatures import HEAD_BYTES, is_media
from dpngram.recordings.decoding.timeline import Timeline
from dpngram.recordings.inputs.input_files import list_audio
from support.recordings import (
    SAMPLE_RATE,
    encode_media,
    load_audio,
    load_sample_speech,
    remux_tracks,
    write_audio,
)


@pytest.fixture(scope="module")
def speech():
    return load_sample_speech()[: 8 * SAMPLE_RATE]


def find_offset(samples, excerpt):
    """Return the time in seconds at which `excerpt` occurs in `samples`."""
    return scipy.signal.correlate(samples, excerpt, "valid").argmax() / SAMPLE_RATE


def replace_bytes(path, offset, replacement):
    data = path.read_bytes()
    path.write_bytes(data[:offset] + replacement + data[offset + len(replacement) :])


def write_by_suffix(path, samples):
    codecs = {
        ".m4a": "aac", ".aac": "aac", ".ts": "aac", ".m2ts": "aac", ".mka": "flac", ".mp3": "libmp3lame",
        ".mp2": "mp2", ".opus": "libopus", ".webm": "libopus", ".wma": "wmav2", ".wv": "wavpack",
    }  # fmt: skip
    if path.suffix in codecs:
        return encode_media(path, samples, codecs[path.suffix])
    return write_audio(path, samples, subtype="VORBIS" if path.suffix == ".ogg" else "PCM_16")


@pytest.mark.parametrize("is_url", [False, True])
def test_a_directory_lists_media_by_content(tmp_path, speech, is_url):
    suffixes = [*LENGTH_FIELDS, "voc", "ogg", "opus", "aac", "ts", "m2ts", "mp2", "wma", "wv"]
    media = {
        f"{suffix}.qta": write_by_suffix(tmp_path / f"a.{suffix}", speech[:SAMPLE_RATE]).read_bytes()
        for suffix in suffixes
    }
    media |= {"no suffix": media["wav.qta"], "stream.001": media["mp3.qta"][1000:]}
    other_files = {
        "notes.TextGrid": 'File type = "ooTextFile"\n'.encode("utf-16") * 500,
        "photo.heic": b"\0\0\0\x18ftypheic" + bytes(500),
        "photo.webp": b"RIFF\0\1\0\0WEBP" + bytes(500),
        "bitmap.bmp": b"BM" + b"\xff\xfb\x94" * 4000,
        "archive.zip": np.random.default_rng(0).bytes(50_000),
        "words.txt": b"The free and wide\n" + b"G" * 5000,
        "empty": b"",
    }
    root = f"{'memory://' if is_url else ''}{tmp_path}/corpus"
    for name, content in (media | other_files).items():
        with fsspec.open(f"{root}/{name}", "wb") as file:
            file.write(content)
    files, skipped = list_audio([root])
    assert {path.rpartition("/")[2] for path in files.path} == media.keys() and not skipped
    assert all(len(load_audio(path)) > 0.7 * SAMPLE_RATE for path in files.path)


# fmt: off
HEADERS = [
    b"RIFF\0\0\0\0WAVE", b"RIFX\0\0\0\0WAVE", b"RF64\0\0\0\0WAVE", b"BW64\0\0\0\0WAVE", b"RIFF\0\0\0\0AVI ",
    b"RIFF\0\0\0\0QLCM", b"RIFF\0\0\0\0RMP3", b"RIFF\0\0\0\0CDXA", b"FORM\0\0\0\0AIFF", b"FORM\0\0\0\0AIFC",
    b"FORMDS16", b"riff.\x91\xcf\x11", b"fLaC", b"OggS", b".snd", b"caff", b"NIST_1A", b"ajkg\2", b"wvpk",
    b"MAC \x96\x0f", b"TTA1\1", b"tBaK\1", b"MPCKSH", b"MP+\7", b"DSD \x1c", b".SoX\x1c",
    b"Creative Voice File\x1a", b"d\xa3\1", b"\0\2\xa3d", b"ID3\3", b"ea3\3", b"#!AMR\n", b"#!SILK_V3",
    b"\2#!SILK_V3", b"\2dss", b"\3ds2", b"\0\0\0\x18ftypisom", b"\0\0\0\x08wide", b"\0\0\0\x18styp",
    b"\x1aE\xdf\xa3", b"FLV\1", b".RMF", b".ra\xfd", b"nut/multimedia", b"0&\xb2u\x8ef\xcf\x11",
    b"\xb7\xd8\0 7I\xda\x11", b"\6\x0e+4\2\5\1\1", b"\0\0\1\xba", b"\x1f\7\0\xbf", b"\x7f\xfe\x80\1",
    b"\x0bw".ljust(768, b"\0") * 2, b"\xc0\x20\0\0\xf8ro\xba",
    b"G@\0\x10".ljust(188, b"\0") * 5, b"\0\0\0\0G@\0\x10".ljust(192, b"\0") * 5,
]
# fmt: on


def test_a_header_of_each_format_is_media():
    assert [header for header in HEADERS if not is_media(header.ljust(HEAD_BYTES, b"\0"))] == []


@pytest.mark.parametrize(("suffix", "codec"), [("vob", "mp2"), ("flv", "aac")])
def test_a_stream_with_an_unlisted_suffix_is_listed_and_decoded(tmp_path, speech, suffix, codec):
    path = encode_media(tmp_path / f"a.{suffix}", speech, codec, 48_000).rename(tmp_path / "MOV001.MOD")
    assert list_audio([str(tmp_path)]).files.path.tolist() == [str(path)]
    offset = find_offset(load_audio(path), speech[3 * SAMPLE_RATE : 4 * SAMPLE_RATE])
    assert offset == pytest.approx(3, abs=0.05)


def test_random_bytes_are_not_media():
    rng = np.random.default_rng(0)
    assert not any(is_media(rng.bytes(HEAD_BYTES)) for _ in range(2000))


FIRST_TRACKS = {
    "silence": np.zeros_like,
    "hiss": lambda samples: np.random.default_rng(0).normal(0, 0.003, len(samples)),
    "hum": lambda samples: 0.1 * np.sin(np.arange(len(samples)) * 2 * np.pi * 60 / SAMPLE_RATE),
    "click": lambda samples: 0.9 * (np.arange(len(samples)) == SAMPLE_RATE),
    "crosstalk": lambda samples: samples / 1000,
    "empty": lambda samples: samples,
}


@pytest.mark.parametrize("suffix, codec", [("mkv", "flac"), ("mov", "alac"), ("ogg", "flac")])
@pytest.mark.parametrize("kind", FIRST_TRACKS)
def test_a_first_track_without_speech_is_not_selected(tmp_path, speech, kind, suffix, codec):
    first = encode_media(tmp_path / f"1.{suffix}", FIRST_TRACKS[kind](speech), codec)
    second = encode_media(tmp_path / f"2.{suffix}", speech, codec)
    path = remux_tracks(
        tmp_path / f"a.{suffix}",
        [first, second],
        lambda track, time: None if (kind, track) == ("empty", 0) else time,
    )
    assert np.array_equal(load_audio(path), speech)
    assert np.array_equal(next(read_spans(str(path), [(5, 6)])), speech[5 * SAMPLE_RATE : 6 * SAMPLE_RATE])


def test_a_first_track_with_speech_is_selected_over_a_louder_one(tmp_path, speech):
    first = encode_media(tmp_path / "1.mkv", speech / 10, "flac")
    second = encode_media(tmp_path / "2.mkv", load_sample_speech("school")[: len(speech)], "flac")
    assert np.array_equal(load_audio(remux_tracks(tmp_path / "a.mkv", [first, second])), load_audio(first))


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "crosstalk"),
    [("mkv", "flac", SAMPLE_RATE, 0), ("mkv", "flac", 44_100, 0.03), ("mp4", "aac", 48_000, 0)],
)
def test_a_second_track_with_its_own_speaker_is_mixed_in(tmp_path, speech, suffix, codec, rate, crosstalk):
    reply = load_sample_speech("school")[: len(speech)]
    first = encode_media(tmp_path / f"1.{suffix}", np.concatenate([speech, crosstalk * reply]), codec)
    stereo = np.outer(np.concatenate([crosstalk * speech, reply]), [1, 1])
    second = encode_media(tmp_path / f"2.{suffix}", stereo, codec, rate)
    path = str(remux_tracks(tmp_path / f"a.{suffix}", [first, second]))
    samples, expected = load_audio(path), np.concatenate([speech, reply])
    assert get_duration(path) == pytest.approx(16, abs=0.1) == len(samples) / SAMPLE_RATE
    spans = [(11, 13), (3, 5), (13, 15)]
    for (start, end), span in zip(spans, read_spans(path, spans), strict=True):
        indices = slice(start * SAMPLE_RATE, end * SAMPLE_RATE)
        assert np.corrcoef([expected[indices], samples[indices], span]).min() > 0.95
        assert span.std() > 0.3 * expected[indices].std()


def test_a_track_that_starts_after_the_default_track_has_ended_is_mixed_in(tmp_path, speech):
    monologue = np.tile(load_sample_speech("school")[: 20 * SAMPLE_RATE], 6)
    tracks = [
        encode_media(tmp_path / f"{len(samples)}.mkv", samples, "flac") for samples in (monologue, speech)
    ]
    path = remux_tracks(tmp_path / "a.mkv", tracks, lambda track, time: time + 124 * track)
    samples = load_audio(path)
    assert np.array_equal(samples, np.concatenate([monologue, np.zeros(4 * SAMPLE_RATE), speech]))


@pytest.mark.parametrize(
    "suffix, gap",
    [(suffix, gap) for suffix in ("opus", "ogg", "webm", "mka", "m4a", "ts") for gap in (0.07, 10)]
    + [("opus", 700), ("mka", 700)],
)
def test_a_timestamp_gap_is_silence(tmp_path, speech, suffix, gap):
    original = write_by_suffix(tmp_path / f"original.{suffix}", speech)
    path = remux_tracks(tmp_path / f"a.{suffix}", [original], lambda _, time: time + gap * (time > 3))
    samples, expected = load_audio(path), load_audio(original)
    assert len(samples) / SAMPLE_RATE == pytest.approx(len(expected) / SAMPLE_RATE + gap, abs=0.07)
    assert get_duration(str(path)) == pytest.approx(len(samples) / SAMPLE_RATE, abs=0.07)
    assert find_offset(samples[: 3 * SAMPLE_RATE], expected[SAMPLE_RATE : 2 * SAMPLE_RATE]) == pytest.approx(
        1, abs=0.002
    )
    spans = [(gap + 6, gap + 8), (0, 1), (gap + 6, gap + 8)]
    for span in [samples[round((gap + 6) * SAMPLE_RATE) :], *list(read_spans(str(path), spans))[::2]]:
        assert find_offset(span, expected[round(6.5 * SAMPLE_RATE) :][:SAMPLE_RATE]) == pytest.approx(
            0.5, abs=0.002
        )


def test_continuous_vorbis_is_decoded_by_libsndfile(tmp_path):
    path = write_by_suffix(tmp_path / "a.ogg", load_sample_speech()[: 20 * SAMPLE_RATE])
    assert np.array_equal(load_audio(path), soundfile.read(path, dtype="float32")[0])


@pytest.mark.parametrize("suffix", ["opus", "ogg", "ts"])
def test_a_gap_in_the_second_of_two_concatenated_files_is_kept(tmp_path, speech, suffix):
    first = write_by_suffix(tmp_path / f"1.{suffix}", load_sample_speech("school")[: 8 * SAMPLE_RATE])
    second = remux_tracks(
        tmp_path / f"2.{suffix}",
        [write_by_suffix(tmp_path / f"a.{suffix}", speech)],
        lambda _, time: time + 2 * (time > 3),
    )
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert find_offset(load_audio(first), speech[6 * SAMPLE_RATE : 7 * SAMPLE_RATE]) == pytest.approx(
        16, abs=0.2
    )
    assert get_duration(str(first)) == pytest.approx(18, abs=0.3)


@pytest.mark.parametrize("subtype, rate", [("VORBIS", SAMPLE_RATE), ("VORBIS", 44_100), ("OPUS", 48_000)])
def test_chained_ogg_links_may_differ_in_codec_rate_and_channels(tmp_path, speech, subtype, rate):
    path = write_by_suffix(tmp_path / "a.ogg", load_sample_speech("school")[: 3 * SAMPLE_RATE])
    second = write_audio(tmp_path / "b.ogg", np.outer(speech, [1, 1]), rate, subtype)
    path.write_bytes(path.read_bytes() + second.read_bytes())
    samples = load_audio(path)
    assert len(samples) / SAMPLE_RATE == pytest.approx(11, abs=0.03)
    assert get_duration(str(path)) == pytest.approx(11, abs=0.1)
    assert find_offset(samples, speech[6 * SAMPLE_RATE : 7 * SAMPLE_RATE]) == pytest.approx(9, abs=0.002)
    assert np.array_equal(next(read_spans(str(path), [(9, 10)])), samples[9 * SAMPLE_RATE : 10 * SAMPLE_RATE])


@pytest.mark.parametrize("wrong_time", [-500, 5000])
def test_one_outlier_timestamp_does_not_shift_the_samples(wrong_time):
    timeline = Timeline(100, 0, 10)
    assert [timeline.append(time, 100) for time in (0, 1, wrong_time, 3, 6)] == [0, 100, 200, 300, 600]


# The bytes that precede each length field, its distance from them, and its format.
LENGTH_FIELDS = {
    "wav": (b"data", 4, "<I"),
    "aiff": (b"SSND", 4, ">I"),
    "w64": (b"data", 16, "<Q"),
    "rf64": (b"ds64", 16, "<Q"),
    "flac": (b"fLaC", 22, ">I"),
    "mp3": (b"Info", 8, ">I"),
    "mka": (b"\x44\x89\x88", 3, ">d"),
    "m4a": (b"mdhd", 20, ">I"),
    "au": (b".snd", 8, ">I"),
    "caf": (b"data", 4, ">Q"),
}


@pytest.mark.parametrize(
    "suffix, factor",
    # With one size field, AU and CAF files that declare too much cannot be told from truncated ones.
    [
        (suffix, factor)
        for suffix in LENGTH_FIELDS
        for factor in (0.5, 2, 12_000)
        if factor < 1 or suffix not in ("au", "caf")
    ],
)
def test_a_complete_file_with_a_wrong_declared_length_is_decoded(tmp_path, speech, suffix, factor):
    path = write_by_suffix(tmp_path / f"a.{suffix}", speech)
    expected, data = load_audio(path), path.read_bytes()
    name, distance, layout = LENGTH_FIELDS[suffix]
    offset = data.index(name) + distance
    replace_bytes(
        path, offset, struct.pack(layout, int(factor * struct.unpack_from(layout, data, offset)[0]))
    )
    samples = load_audio(path)
    assert len(samples) == pytest.approx(len(expected), abs=0.1 * SAMPLE_RATE * (suffix in ("mp3", "m4a")))
    assert get_duration(str(path)) == pytest.approx(8, abs=0.1)
    tolerance = 0.04 * (suffix == "mp3" and factor < 1)  # the end padding is removed at the declared end
    for span in (samples[6 * SAMPLE_RATE :], next(read_spans(str(path), [(6, 8)]))):
        assert find_offset(span, expected[round(6.5 * SAMPLE_RATE) :][:SAMPLE_RATE]) == pytest.approx(
            0.5, abs=tolerance
        )


def test_samples_that_resemble_a_chunk_name_do_not_end_a_wav_file(tmp_path, speech):
    path = write_audio(tmp_path / "a.wav", speech)
    replace_bytes(path, 44 + 1000, b"abcdefgh")
    expected = load_audio(path)
    replace_bytes(path, 40, struct.pack("<I", 1000))
    assert np.array_equal(load_audio(path), expected)


def test_a_streamed_wave64_file_is_decoded(tmp_path, speech):
    path = write_audio(tmp_path / "a.w64", speech)
    replace_bytes(path, 16, struct.pack("<q", -1))
    replace_bytes(path, path.read_bytes().index(b"data") + 16, struct.pack("<q", 2**63 - 1))
    assert np.array_equal(load_audio(path), speech)


def test_a_sphere_file_with_a_low_sample_count_is_decoded(tmp_path, speech):
    path = write_audio(tmp_path / "a.sph", speech, format="NIST")
    replace_bytes(path, path.read_bytes().index(b"128000"), b"028000")
    assert np.array_equal(load_audio(path), speech)


def test_a_preallocated_wav_size_is_ignored(tmp_path, speech):
    path = write_audio(tmp_path / "a.wav", speech)
    replace_bytes(path, 4, struct.pack("<I", 2**30 + 36))
    replace_bytes(path, 40, struct.pack("<I", 2**30))
    assert np.array_equal(load_audio(path), speech)


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
@pytest.mark.parametrize("keeps_start", [True, False])
def test_a_file_cut_between_frames_is_decoded(tmp_path, speech, suffix, keeps_start):
    path = write_by_suffix(tmp_path / f"a.{suffix}", speech)
    with av.open(path) as container:
        offsets = [packet.pos for packet in container.demux() if packet.size]
    data, middle = path.read_bytes(), offsets[len(offsets) // 2]
    path.write_bytes(data[:middle] if keeps_start else data[: offsets[0]] + data[middle:])
    samples = load_audio(path)
    assert len(samples) / SAMPLE_RATE == pytest.approx(4, abs=0.3)
    np.testing.assert_allclose(next(read_spans(str(path), [(2.5, 3)])), samples[40_000:48_000], atol=2e-3)
    path.write_bytes(data[: middle + 50])
    with pytest.raises(UnreadableAudioError, match="truncated"):
        load_audio(path)


@pytest.mark.parametrize(
    "suffix, codec", [("mp3", "libmp3lame"), ("m4a", "aac"), ("mka", "aac"), ("avi", "mp2")]
)
def test_metadata_that_is_not_utf8_is_ignored(tmp_path, speech, suffix, codec):
    path = remux_tracks(
        tmp_path / f"b.{suffix}", [encode_media(tmp_path / f"a.{suffix}", speech, codec)], title="TITLE"
    )
    expected, data = load_audio(path), path.read_bytes()
    assert b"TITLE" in data
    path.write_bytes(data.replace(b"TITLE", b"\xe9\xff\xc3(\x80"))
    assert np.array_equal(load_audio(path), expected)
