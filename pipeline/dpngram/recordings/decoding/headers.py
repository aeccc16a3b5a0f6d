"""Distinguishes a truncated file from a complete one whose header has the wrong length.

The decoders silently read a truncated file as a short one, and may stop early at a wrong length.
"""

import re
from typing import Literal, NamedTuple

from dpngram.recordings.decoding import flac, ogg
from dpngram.recordings.decoding.decoder_protocol import ErrorCapturingFile, UnreadableAudioError
from dpngram.recordings.decoding.ogg_index import index_stream

ByteOrder = Literal["little", "big"]

# Placeholder sizes from streaming writers, such as FFmpeg, SoX, arecord and GStreamer.
UNKNOWN_SIZES = (
    range(0x7F000000, 0x7F000010),
    range(0x7FFF0000, 0x80000001),
    range(0xFFFFFF00, 2**32),
    range(2**63 - 1, 2**64),
)
MIN_PLACEHOLDER_BYTES = 2**28  # from this size up, a size next to a power of two is a preallocated maximum
MAX_CHUNK_COUNT = 1000
SIZE_TOLERANCE = 64  # bytes; some writers include the header in the data size
MAX_PADDING_BYTES = 2**12  # after the samples; ignored
WAVE64_DATA = b"data\xf3\xac\xd3\x11"
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


class DataChunk(NamedTuple):
    start: int  # the offset of the samples
    size: int  # bytes, as declared
    file_size: int | None = None  # as declared, in formats that have both sizes
    size_field: tuple[int, int, ByteOrder] | None = None  # offset, width and byte order


def check_length(file: ErrorCapturingFile, head: bytes) -> bool:
    """Return whether the decoder must ignore the declared length. Raise `UnreadableAudioError` if truncated.

    The length is wrong after a recorder lost power, in a WAV file over 4 GB, and in chained or discontinuous Ogg.
    For AIFF, AU, CAF and Wave64, the size is corrected with `file.override_bytes` instead.
    """
    if head.startswith(b"OggS"):
        ogg.check_last_page(file)
        return index_stream(file) is None
    if head.startswith(b"fLaC"):
        return flac.has_wrong_length(file, head)
    if not (chunk := _find_data_chunk(file, head)):
        return False
    end = chunk.start + chunk.size
    if any(chunk.size in sizes for sizes in UNKNOWN_SIZES):
        if head.startswith(b"riff"):  # neither decoder accepts an unknown size in Wave64
            file.override_bytes(16, file.size.to_bytes(8, "little"))
            _extend_to_end_of_file(file, chunk)
        return file.size > end
    if file.size <= chunk.start:
        raise UnreadableAudioError("header only, with no samples")
    if end > file.size + SIZE_TOLERANCE:
        if not _is_size_invalid(chunk, file.size):
            percent = 100 * (file.size - chunk.start) // chunk.size
            raise UnreadableAudioError(f"truncated: only {percent}% of the declared audio data is present")
    elif file.size - end <= MAX_PADDING_BYTES or _has_metadata_at(file, end):
        return False
    _extend_to_end_of_file(file, chunk)
    return head[8:12] == b"WAVE" and end < file.size


def _extend_to_end_of_file(file: ErrorCapturingFile, chunk: DataChunk) -> None:
    if chunk.size_field:
        offset, width, order = chunk.size_field
        file.override_bytes(
            offset, min(max(0, file.size - chunk.start), 256**width - 1).to_bytes(width, order)
        )


def is_container_complete(file: ErrorCapturingFile) -> bool:
    """Return whether an MP4 or Matroska file contains all the bytes that its top-level elements declare."""
    head = file.read_at(0, 1024)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        field = head.partition(MATROSKA_SEGMENT)[2]
        width = 9 - int.from_bytes(field[:1]).bit_length()  # an EBML variable-size integer
        size = int.from_bytes(field[:width]) % (1 << 7 * width)
        is_unknown = size == (1 << 7 * width) - 1
        return is_unknown or len(head) - len(field) + width + size <= file.size
    offset = 0
    while len(header := file.read_at(offset, 16)) >= 8 and (size := int.from_bytes(header[:4])):
        offset += max(8, int.from_bytes(header[8:]) if size == 1 else size)
        if offset > file.size:
            return header[4:8] not in (b"mdat", b"moof", b"moov")
    return offset == file.size


def _is_size_invalid(chunk: DataChunk, file_size: int) -> bool:
    """Return whether a size past the end of the file cannot be explained by truncation."""
    if chunk.file_size is not None and (
        abs(chunk.file_size - file_size) <= 8 or chunk.start + chunk.size > chunk.file_size + SIZE_TOLERANCE
    ):
        return True
    power = 1 << (chunk.size + MAX_PADDING_BYTES).bit_length() - 1
    return power >= MIN_PLACEHOLDER_BYTES and chunk.size - power <= MAX_PADDING_BYTES


def _has_metadata_at(file: ErrorCapturingFile, offset: int) -> bool:
    """Return whether a tag or a chunk starts at `offset`. Samples can resemble a chunk's name."""
    data = file.read_at(offset, 32).removeprefix(b"\0")
    if data.startswith((b"ID3", b"APETAGEX", b"LIST", b"RIFF", b"id3 ")) or WAVE64_DATA[4:] in data:
        return True
    size = min(int.from_bytes(data[4:8], "little"), int.from_bytes(data[4:8], "big"))
    return bool(re.match(rb"[\w ()]{4}", data)) and size <= file.size - offset


def _find_data_chunk(file: ErrorCapturingFile, head: bytes) -> DataChunk | None:
    """Return the declared extent of the samples, in formats that state it."""
    order: ByteOrder = "big" if head.startswith((b"RIFX", b"FORM")) else "little"
    if head.startswith((b"RIFF", b"RIFX", b"RF64", b"BW64")) and head[8:12] == b"WAVE":
        if not (extent := _find_chunk(file, b"data", order)):
            return None
        if head[12:16] == b"ds64":  # which has both sizes in 64 bits
            size, file_size = int.from_bytes(head[28:36], order), int.from_bytes(head[20:28], order) + 8
            return DataChunk(extent[0], size, file_size, (28, 8, order))
        return DataChunk(*extent, int.from_bytes(head[4:8], order) + 8)
    if head.startswith(b"FORM") and (extent := _find_chunk(file, b"SSND", order)):
        return DataChunk(*extent, int.from_bytes(head[4:8]) + 8, (extent[0] - 4, 4, order))
    if head[8:12] == b"AVI ":
        return DataChunk(8, int.from_bytes(head[4:8], order))
    if head.startswith(b"riff"):
        file_size = int.from_bytes(head[16:24], order)
        if (offset := head.find(WAVE64_DATA) + 16) < 16:
            return DataChunk(0, file_size)
        size = int.from_bytes(head[offset : offset + 8], order)  # includes the chunk's 24-byte header
        return DataChunk(offset - 16, size, file_size, (offset, 8, order))
    if head.startswith(b"caff") and (extent := _find_chunk(file, b"data", "big", offset=8, width=8)):
        return DataChunk(*extent, None, (extent[0] - 8, 8, "big"))
    if head.startswith(b".snd"):
        return DataChunk(int.from_bytes(head[4:8]), int.from_bytes(head[8:12]), None, (8, 4, "big"))
    if head.startswith(b"NIST_1A") and b"embedded" not in head:
        fields = re.findall(rb"\n(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d{1,18})", head)
        if len(fields) == 3 and head[8:15].strip().isdigit():
            return DataChunk(int(head[8:15]), int(fields[0]) * int(fields[1]) * int(fields[2]))
    return None


def _find_chunk(
    file: ErrorCapturingFile, name: bytes, order: ByteOrder, offset: int = 12, width: int = 4
) -> tuple[int, int] | None:
    """Return the offset and size of a chunk's content. Sizes have `width` bytes; if 4, chunks are padded."""
    for _ in range(MAX_CHUNK_COUNT):
        if len(header := file.read_at(offset, 4 + width)) < 4 + width:
            break
        offset, size = offset + len(header), int.from_bytes(header[4:], order)
        if header.startswith(name):
            return offset, size
        offset += size + size % 2 * (width == 4)
    return None
