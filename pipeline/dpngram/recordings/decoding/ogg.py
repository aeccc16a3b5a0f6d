"""Reads, checks and builds the pages of an Ogg file (RFC 3533), without decoding them."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from dpngram.recordings.decoding.decoder_protocol import ErrorCapturingFile, UnreadableAudioError

SIGNATURE = b"OggS\0"
# signature, flags, granule position, serial number, sequence number, checksum, segment count
PAGE_HEADER = struct.Struct("<5sBqII4sB")
CONTINUED, FIRST_PAGE, LAST_PAGE = 1, 2, 4  # flags
MAX_PAGE_BYTES = 27 + 255 + 255 * 255
READ_BYTES = 2**17
BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Page(NamedTuple):
    offset: int  # in the file
    flags: int
    granule: int  # the timestamp, in samples, of the end of the last complete packet
    serial: int
    segment_sizes: bytes
    body: bytes
    is_intact: bool  # whether its checksum is correct


def check_last_page(file: ErrorCapturingFile) -> None:
    """Raise `UnreadableAudioError` if the last page is incomplete. Phones do not always set the end-of-stream flag."""
    tail = file.read_at(max(0, file.size - MAX_PAGE_BYTES), MAX_PAGE_BYTES)
    page = tail[max(0, tail.rfind(SIGNATURE)) :]
    if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
        raise UnreadableAudioError("truncated: the last Ogg page is incomplete")


def find_links(file: ErrorCapturingFile) -> list[int]:
    """Return the offsets of a chained file's links, or [] if it is unchained or all Opus, which FFmpeg joins."""
    offsets, is_opus, previous_flags = [], True, 0
    for page in read_pages(file):
        if page.flags & FIRST_PAGE:
            is_opus &= page.body.startswith(b"OpusHead")
            if not previous_flags & FIRST_PAGE:  # multiplexed streams have consecutive first pages
                offsets.append(page.offset)
        previous_flags = page.flags
    return [] if is_opus or len(offsets) < 2 else offsets


def read_pages(file: ErrorCapturingFile, start_offset: int = 0) -> Iterator[Page]:
    """Yield the complete pages from `start_offset`, skipping any bytes between them."""
    buffer, index = b"", 0
    for offset in range(start_offset, file.size, READ_BYTES):
        buffer = buffer[max(index, len(buffer) - MAX_PAGE_BYTES) :] + file.read_at(offset, READ_BYTES)
        index, buffer_offset = 0, min(offset + READ_BYTES, file.size) - len(buffer)
        while 0 <= (start := buffer.find(SIGNATURE, index)) <= len(buffer) - PAGE_HEADER.size:
            _, flags, granule, serial, _, checksum, segment_count = PAGE_HEADER.unpack_from(buffer, start)
            body_start = start + PAGE_HEADER.size + segment_count
            segment_sizes = buffer[start + PAGE_HEADER.size : body_start]
            if (end := body_start + sum(segment_sizes)) > len(buffer):
                break
            body, is_intact = buffer[body_start:end], _compute_checksum(buffer[start:end]) == checksum
            yield Page(buffer_offset + start, flags, granule, serial, segment_sizes, body, is_intact)
            index = end


def iterate_packets(pages: Iterable[Page]) -> Iterator[bytes]:
    """Yield the non-empty packets of `pages`. A segment shorter than 255 bytes ends a packet."""
    packet = b""
    for page in pages:
        body, offset = page.body, 0
        for size in page.segment_sizes:
            packet += body[offset : offset + size]
            offset += size
            if size < 255 and packet:
                yield packet
                packet = b""


def find_packet_offsets(page: Page) -> list[int]:
    """Return the offsets in its body of the non-empty packets that start in `page`."""
    sizes = page.segment_sizes
    size_pairs = pairwise((b"\xff" if page.flags & CONTINUED else b"\0") + sizes)
    segments = zip(accumulate(sizes, initial=0), size_pairs, strict=False)
    return [offset for offset, (previous, size) in segments if size and previous < 255]


def build_page(packets: list[bytes], flags: int, granule: int, sequence_number: int) -> bytes:
    sizes = b"".join(b"\xff" * (size // 255) + bytes([size % 255]) for size in map(len, packets))
    header = PAGE_HEADER.pack(SIGNATURE, flags, granule, 0, sequence_number, b"", len(sizes))
    page = b"".join([header, sizes, *packets])
    return page[:22] + _compute_checksum(page) + page[26:]


def _compute_checksum(page: bytes) -> bytes:
    """Return the checksum field. Ogg's CRC is zlib's with reversed bit order, and without its two inversions."""
    reversed_page = (page[:22] + bytes(4) + page[26:]).translate(BIT_REVERSAL_TABLE)
    return (zlib.crc32(reversed_page, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(BIT_REVERSAL_TABLE)
