"""Decodes Ogg Opus with the libopus that PyAV links.

It is three times as fast as the build in soundfile's wheels. FFmpeg's own interface to it always decodes at 48 kHz,
which takes nearly twice as long for speech at 16 kHz.
"""

import ctypes
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import batched
from typing import Self

import numpy as np

from dpngram.recordings.decoding import ogg
from dpngram.recordings.decoding.decoder_protocol import (
    MAX_CORRUPT_PACKETS,
    ErrorCapturingFile,
    Samples,
    UnreadableAudioError,
)
from dpngram.recordings.decoding.ogg_index import StreamIndex, index_stream
from dpngram.recordings.decoding.opus_packets import (
    GRANULE_RATE,
    MAX_PACKET_GRANULES,
    OpusHeader,
    count_granules,
)

RATES = (8_000, 12_000, 16_000, 24_000, 48_000)  # that libopus can decode to
PRE_ROLL_GRANULES = 3840  # decoded before the target of a seek (RFC 7845, section 4.6)
PACKETS_PER_CHUNK = 25


@cache
def _load_library() -> ctypes.CDLL | None:
    """Return a handle with the functions of libopus, or None on Windows, where a handle hides its dependencies."""
    import av._core

    library = ctypes.CDLL(av._core.__file__)
    if not hasattr(library, "opus_decode_float"):
        return None
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    library.opus_decoder_init.argtypes = pointer, integer, integer
    library.opus_decode_float.argtypes = pointer, ctypes.c_char_p, integer, pointer, integer, integer
    return library


class LibopusDecoder:
    """Decodes at the lowest of `RATES` that keeps the encoded audio's bandwidth, as libsndfile does."""

    can_seek = True

    def __init__(
        self, library: ctypes.CDLL, file: ErrorCapturingFile, index: StreamIndex, header: OpusHeader
    ) -> None:
        self._library, self._file, self._index, self._header = library, file, index, header
        self.rate = next((rate for rate in RATES if rate >= header.input_rate > 0), GRANULE_RATE)
        self.channel_count, self._granules_per_sample = header.channel_count, GRANULE_RATE // self.rate
        self._sample_count = max(index.end_time - header.pre_skip, 0) // self._granules_per_sample
        self.declared_duration: float | None = self.measure_duration()

    @classmethod
    def open(cls, file: ErrorCapturingFile, head: bytes) -> Self | None:
        """Return a decoder for `file` if it is continuous mono or stereo Ogg Opus, and otherwise None."""
        index = index_stream(file) if head.startswith(ogg.SIGNATURE) else None
        header = index and OpusHeader.parse(index.header)
        if index and header and not header.channel_mapping and header.channel_count in (1, 2):
            library = _load_library()
            return cls(library, file, index, header) if library else None
        return None

    def read(self, start: int) -> Iterator[Samples]:
        index, header, step = self._index, self._header, self._granules_per_sample
        page = max(bisect_right(index.page_times, start * step + header.pre_skip - PRE_ROLL_GRANULES) - 1, 0)
        position = index.page_times[page] // step - header.pre_skip // step
        state = ctypes.create_string_buffer(self._library.opus_decoder_get_size(self.channel_count))
        self._library.opus_decoder_init(state, self.rate, self.channel_count)
        gain = np.float32(10 ** (header.gain / 256 / 20))
        packets = ogg.iterate_packets(ogg.read_pages(self._file, index.page_offsets[page]))
        corrupt_count = 0
        for batch in batched(packets, PACKETS_PER_CHUNK):
            samples, failure_count = self._decode_packets(state, batch)
            if (corrupt_count := corrupt_count + failure_count) > MAX_CORRUPT_PACKETS:
                raise UnreadableAudioError(f"corrupt after {max(position, 0) / self.rate:.0f} s")
            chunk = samples[max(start - position, 0) : max(self._sample_count - position, 0)]
            position += len(samples)
            if len(chunk):
                yield chunk * gain

    def _decode_packets(self, state: object, packets: tuple[bytes, ...]) -> tuple[Samples, int]:
        """Return the samples of `packets`, and the number of invalid ones, which become silence."""
        max_count = MAX_PACKET_GRANULES // self._granules_per_sample
        samples = np.empty((len(packets) * max_count, self.channel_count), np.float32)
        decode, address, stride = self._library.opus_decode_float, samples.ctypes.data, samples.strides[0]
        total = failure_count = 0
        for packet in packets:
            if (count := decode(state, packet, len(packet), address + total * stride, max_count, 0)) < 0:
                count = count_granules(packet, [0]) // self._granules_per_sample
                samples[total : total + count] = 0
                failure_count += 1
            total += count
        return samples[:total], failure_count

    def measure_duration(self) -> float:
        return self._sample_count / self.rate

    def close(self) -> None:
        """Do nothing: Python owns the decoder's state."""
