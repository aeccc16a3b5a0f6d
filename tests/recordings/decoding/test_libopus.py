import struct

import numpy as np
import pytest
import soundfile

from dpngram.recordings.decoding import libopus, ogg
from dpngram.recordings.decoding.audio import UnreadableAudioError, get_duration
from dpngram.recordings.decoding.decoder_protocol import ErrorCapturingFile
from support.recordings import SAMPLE_RATE, encode_media, load_audio, load_sample_speech, write_audio


def decode_from(path, start=0):
    with path.open("rb") as file:
        decoder = libopus.LibopusDecoder.open(ErrorCapturingFile(file), ogg.SIGNATURE)
        return np.concatenate(list(decoder.read(start))), decoder.rate


def rewrite_packets(
    path, replace_packet=lambda _, packet: packet, replace_granule=lambda _, granule: granule
):
    """Pass each packet of `path` and each page's timestamp, with its index, through the given function."""
    with path.open("rb") as file:
        pages = list(ogg.read_pages(ErrorCapturingFile(file)))
    data, count = b"", 0
    for number, page in enumerate(pages):
        packets = [replace_packet(*item) for item in enumerate(ogg.iterate_packets([page]), count)]
        data, count = (
            data + ogg.build_page(packets, page.flags, replace_granule(number, page.granule), number),
            count + len(packets),
        )
    path.write_bytes(data)


@pytest.fixture
def path(tmp_path):
    return encode_media(tmp_path / "a.opus", load_sample_speech()[: 5 * SAMPLE_RATE], "libopus")


@pytest.mark.parametrize("sample_count", [900, 3 * SAMPLE_RATE + 77])
@pytest.mark.parametrize(("rate", "channel_count"), [(8000, 1), (12_000, 2), (16_000, 1), (48_000, 2)])
@pytest.mark.parametrize("writer", ["libsndfile", "ffmpeg"])
def test_samples_equal_those_of_libsndfile(tmp_path, writer, rate, channel_count, sample_count):
    samples = np.outer(load_sample_speech()[SAMPLE_RATE:][:sample_count], [1, 0.3][:channel_count])
    path = tmp_path / "a.ogg"
    if writer == "ffmpeg":
        encode_media(path, samples, "libopus", rate, bit_rate=20_000)
    else:
        write_audio(path, samples, rate, "OPUS")
    actual, actual_rate = decode_from(path)
    expected, expected_rate = soundfile.read(path, dtype="float32", always_2d=True)
    assert actual_rate == expected_rate
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("input_rate", "gain"), [(44_100, 0), (22_050, -1536), (11_025, 700), (96_000, 0)])
def test_the_input_rate_and_gain_of_the_header_apply(path, input_rate, gain):
    fields = struct.pack("<Ih", input_rate, gain)
    rewrite_packets(path, lambda index, packet: packet if index else packet[:12] + fields + packet[18:])
    actual, actual_rate = decode_from(path)
    expected, expected_rate = soundfile.read(path, dtype="float32", always_2d=True)
    assert actual_rate == expected_rate
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("start", [1, 15_999, 33_333, 79_999])
def test_a_seek_lands_on_the_exact_sample(path, start):
    np.testing.assert_allclose(decode_from(path, start)[0], decode_from(path)[0][start:], atol=0.01)


def test_a_page_with_a_wrong_checksum_becomes_silence_and_later_times_hold(path):
    expected, data = load_audio(path), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    actual = load_audio(path)
    assert len(actual) == pytest.approx(len(expected), abs=2)
    assert np.abs(actual[round(2.2 * SAMPLE_RATE) : round(2.8 * SAMPLE_RATE)]).max() == 0
    tail = slice(4 * SAMPLE_RATE, 5 * SAMPLE_RATE - 2)
    assert np.corrcoef(actual[tail], expected[tail])[0, 1] > 0.9


def test_a_header_with_a_wrong_checksum_is_rejected(path):
    data = bytearray(path.read_bytes())
    data[45] ^= 64  # adds 64 dB of gain
    path.write_bytes(data)
    with pytest.raises(UnreadableAudioError, match="corrupt"):
        load_audio(path)


@pytest.mark.parametrize("tags_granule", [-1, 3])
def test_the_timestamp_of_the_tags_does_not_affect_the_samples(path, tags_granule):
    expected = load_audio(path)
    rewrite_packets(path, replace_granule=lambda index, granule: tags_granule if index == 1 else granule)
    np.testing.assert_array_equal(load_audio(path)[: len(expected) - 1], expected[:-1])


def test_timestamps_that_are_too_small_trim_the_start(path):
    expected = load_audio(path)[320:]
    rewrite_packets(path, replace_granule=lambda index, granule: granule and granule - 960)
    np.testing.assert_array_equal(load_audio(path), expected)
    np.testing.assert_allclose(decode_from(path, 40_000)[0][:, 0], expected[40_000:], atol=0.01)


def test_an_invalid_packet_becomes_silence_and_later_times_hold(path):
    expected = load_audio(path)
    rewrite_packets(path, lambda index, packet: packet[:1] + bytes(2000) if index == 102 else packet)
    actual = load_audio(path)
    assert not actual[31_900:32_200].any()
    np.testing.assert_allclose(actual[4 * SAMPLE_RATE :], expected[4 * SAMPLE_RATE :], atol=0.01)


def test_many_invalid_packets_are_reported_with_their_time(path):
    rewrite_packets(path, lambda index, packet: packet[:1] + bytes(1300) if 90 < index < 125 else packet)
    with pytest.raises(UnreadableAudioError, match="corrupt after 2 s"):
        load_audio(path)


def test_opening_a_file_reads_it_once_after_it_has_been_indexed(path, monkeypatch):
    get_duration(str(path))
    offsets, read_at = [], ErrorCapturingFile.read_at

    def record_read(file, offset, count):
        offsets.extend([offset] * (count == ogg.READ_BYTES))
        return read_at(file, offset, count)

    monkeypatch.setattr(ErrorCapturingFile, "read_at", record_read)
    get_duration(str(path))
    assert offsets == [0]


def test_libsndfile_decodes_opus_where_libopus_is_not_exposed(path, monkeypatch):
    expected = load_audio(path)
    monkeypatch.setattr(libopus, "_load_library", lambda: None)
    np.testing.assert_allclose(load_audio(path), expected, atol=1e-5)
