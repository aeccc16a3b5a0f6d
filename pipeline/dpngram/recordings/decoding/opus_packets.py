"""The header of an Ogg Opus stream (RFC 7845), and the durations of its packets (RFC 6716, section 3.1)."""

import struct
from typing import NamedTuple, Self

GRANULE_RATE = 48_000  # Hz: the unit of timestamps
MAX_PACKET_GRANULES = 5760
HEADER_SIGNATURE = b"OpusHead"
HEADER_FIELDS = struct.Struct("<xBHIhB")  # after the signature, starting with the version
# Indexed by the top five bits of a packet.
GRANULES_PER_FRAME = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


class OpusHeader(NamedTuple):
    channel_count: int
    pre_skip: int  # granules to discard
    input_rate: int  # Hz, of the audio that was encoded
    gain: int = 0  # in 1/256 dB
    channel_mapping: int = 0  # 0 is a single mono or stereo stream

    @classmethod
    def parse(cls, packet: bytes) -> Self | None:
        """Return the fields of `packet`, or None if it is not an Opus header."""
        fields = packet[len(HEADER_SIGNATURE) :]
        is_header = packet.startswith(HEADER_SIGNATURE) and len(fields) >= HEADER_FIELDS.size
        return cls(*HEADER_FIELDS.unpack_from(fields)) if is_header else None

    def serialize(self) -> bytes:
        return HEADER_SIGNATURE + b"\1" + HEADER_FIELDS.pack(*self)[1:]


def count_granules(data: bytes, offsets: list[int]) -> int:
    """Return the total duration of the packets at `offsets` in `data`. The tags and overlong packets have none."""
    total = 0
    for offset in offsets:
        toc = data[offset]
        frame_count = (1, 2, 2, 0)[toc & 3] or int.from_bytes(data[offset + 1 : offset + 2]) & 63
        if (granule_count := frame_count * GRANULES_PER_FRAME[toc >> 3]) <= MAX_PACKET_GRANULES:
            total += granule_count
    return total
