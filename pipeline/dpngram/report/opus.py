"""Opus packets: demuxed from an Ogg file or encoded from samples, and muxed for a browser (RFC 3533, 7845).

Low-bitrate Opus is copied without decoding.
PyAV's Ogg demuxer and muxer give clips of the same size, but open a container for each file and call Python for
each packet. They take 3.6 CPU-s where this module takes 1.1 on 2,313 short files, and 1.6 where it takes 0.2 on 11
long ones. That adds up to 5% to a whole run.
"""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.recordings.decoding import ogg
from dpngram.recordings.decoding.decoder_protocol import ErrorCapturingFile
from dpngram.recordings.decoding.opus_packets import GRANULE_RATE, OpusHeader, count_granules

BYTE_RATE = 3000


@dataclass(frozen=True)
class OpusPackets:
    """Mono audio. Packet i spans `times[i]` to `times[i + 1]`, in seconds of its recording."""

    packets: list[bytes]
    times: NDArray[np.float64]

    @classmethod
    def from_packets(cls, packets: list[bytes], start: float) -> Self:
        granules = np.cumsum([0, *(count_granules(packet, [0]) for packet in packets)])
        return cls(packets, start + granules / GRANULE_RATE)

    @classmethod
    def demux_ogg(cls, data: bytes) -> Self | None:
        """Return the packets of the Ogg file `data`, or None if it is not mono Opus."""
        if not data.startswith(ogg.SIGNATURE):
            return None
        packets = ogg.iterate_packets(ogg.read_pages(ErrorCapturingFile(io.BytesIO(data))))
        header = OpusHeader.parse(next(packets, b""))
        if not header or (header.channel_count, header.channel_mapping) != (1, 0):
            return None
        return cls.from_packets(list(packets)[1:], -header.pre_skip / GRANULE_RATE)  # after the tags

    @classmethod
    def encode_samples(cls, samples: NDArray[np.float32], start: float) -> Self:
        import av

        codec = av.CodecContext.create("libopus", "w")
        assert isinstance(codec, av.AudioCodecContext)
        codec.sample_rate, codec.layout, codec.format = SAMPLE_RATE, "mono", "flt"
        codec.bit_rate = 8 * BYTE_RATE
        codec.options = {"application": "lowdelay", "compression_level": "0", "frame_duration": "120"}
        centred = samples - samples.mean()
        normalized = centred / np.float32(1.2 * np.abs(centred).max() or 1)
        frame = av.AudioFrame.from_ndarray(normalized[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        packets = [*map(bytes, codec.encode(frame)), *map(bytes, codec.encode(None))]
        header = OpusHeader.parse(codec.extradata or b"")
        assert header
        return cls.from_packets(packets, start - header.pre_skip / GRANULE_RATE)

    def slice_interval(self, start: float, end: float) -> Self:
        first = max(0, int(np.searchsorted(self.times, start, "right")) - 1)
        last = int(np.searchsorted(self.times, end))
        return type(self)(self.packets[first:last], self.times[first : last + 1])

    def mux_ogg(self) -> bytes:
        """Return an Ogg file whose first sample is at `times[0]`."""
        header, tags = OpusHeader(1, 0, SAMPLE_RATE).serialize(), b"OpusTags" + bytes(8)
        pages = [ogg.build_page([header], ogg.FIRST_PAGE, 0, 0), ogg.build_page([tags], 0, 0, 1)]
        packets_per_page = max(1, 255 // (max(map(len, self.packets)) // 255 + 1))  # 255 segments at most
        for first in range(0, len(self.packets), packets_per_page):
            last = min(first + packets_per_page, len(self.packets))
            granule_position = round((self.times[last] - self.times[0]) * GRANULE_RATE)
            pages.append(
                ogg.build_page(
                    self.packets[first:last],
                    ogg.LAST_PAGE * (last == len(self.packets)),
                    granule_position,
                    len(pages),
                )
            )
        return b"".join(pages)
