"""Checks the timestamps of an Ogg file against the durations of its packets, and indexes its pages by time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import xxhash

from dpngram.recordings.decoding import ogg, opus_packets
from dpngram.recordings.decoding.decoder_protocol import TIMESTAMP_TOLERANCE, ErrorCapturingFile


class StreamIndex(NamedTuple):
    """The pages that start with a new packet, after the first. Times are in granules, and include the pre-skip."""

    header: bytes  # the codec's
    page_offsets: list[int]
    page_times: list[int]
    end_time: int  # which excludes the encoder's padding


@dataclass(frozen=True)
class _HashedFile:
    digest: bytes
    file: ErrorCapturingFile = field(compare=False)


@lru_cache(1)  # selecting a decoder needs the index twice, and `file` may be remote
def index_stream(file: ErrorCapturingFile) -> StreamIndex | None:
    """Return the index of `file` if it is one intact Opus or Vorbis stream with no gaps, and otherwise None."""
    # A long recording is opened again for each block, and hashing it is many times faster than indexing it.
    hasher = xxhash.xxh3_128()
    for offset in range(0, file.size, ogg.READ_BYTES):
        hasher.update(file.read_at(offset, ogg.READ_BYTES))
    return _get_cached_index(_HashedFile(hasher.digest(), file))


@lru_cache(4)
def _get_cached_index(source: _HashedFile) -> StreamIndex | None:
    index = _build_index(ogg.read_pages(source.file))
    source.file.raise_captured_error()  # so that the result of a failed read is not cached
    return index


def _build_index(pages: Iterator[ogg.Page]) -> StreamIndex | None:
    first = next(pages, None)
    if first is None or not first.is_intact or (codec := _parse_codec_header(first.body)) is None:
        return None
    rate, count_granules = codec
    tolerance, origin, drift = TIMESTAMP_TOLERANCE * rate, None, 0
    page_offsets, page_times, time, pending_time, start_time = [], [], 0, 0, 0
    for page in pages:
        # The drift is checked one page late, since the last page may trim the encoder's padding.
        is_same_stream = page.serial == first.serial and not page.flags & ogg.FIRST_PAGE
        if not (is_same_stream and page.is_intact) or abs(drift) > tolerance:
            return None
        start_time = min(origin or 0, 0)  # as in FFmpeg, a first timestamp that is too small trims the start
        if not page.flags & ogg.CONTINUED:
            page_offsets.append(page.offset)
            page_times.append(time)
        offsets, is_open = ogg.find_packet_offsets(page), page.segment_sizes.endswith(b"\xff")
        time += count_granules(page.body, offsets)
        if offsets or not is_open:  # the granule position excludes a packet that ends on a later page
            pending_time = count_granules(page.body, offsets[-1:]) if is_open else 0
        if page.granule > 0:
            offset = page.granule - (time - pending_time)
            origin = offset if origin is None else origin
            drift = offset - origin
    if origin is None or not page_offsets or drift > tolerance:
        return None
    end_time = time + min(drift + min(origin, 0), 0)  # a single timestamp trims the end instead
    return StreamIndex(first.body, page_offsets, [start_time + time for time in page_times], end_time)


def _parse_codec_header(header: bytes) -> tuple[int, Callable[[bytes, list[int]], int]] | None:
    """Return the granule rate, and a function that sums the durations of the packets at given offsets."""
    if header.startswith(opus_packets.HEADER_SIGNATURE):
        return opus_packets.GRANULE_RATE, opus_packets.count_granules
    if header.startswith(b"\1vorbis") and len(header) > 28:
        # A packet advances by half its block size. Encoders use mode 0 for short blocks and 1 for long.
        # The low bits of a packet are its type (1 for a header) and its mode.
        steps = 2 ** (header[28] & 15) // 2, 0, 2 ** (header[28] >> 4) // 2, 0
        rate = int.from_bytes(header[12:16], "little")
        return rate, lambda body, offsets: sum([steps[body[offset] & 3] for offset in offsets])
    return None
