"""The decoder interface, and the file wrappers that decoders read through."""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from dpngram.errors import DpngramError

Samples = NDArray[np.float32]

TIMESTAMP_TOLERANCE = 0.05  # seconds by which a timestamp may differ from the sample count and be ignored
MAX_CORRUPT_PACKETS = 25  # about half a second; a file with more is rejected


class UnreadableAudioError(DpngramError):
    """A file contains no decodable audio. The message gives the cause, without the path."""


def create_truncation_error(actual_seconds: float, declared_seconds: float) -> UnreadableAudioError:
    return UnreadableAudioError(
        f"truncated: {actual_seconds:.2f} s of audio, but the header declares {declared_seconds:.2f} s"
    )


class Decoder(Protocol):
    """Decodes one file at its native sample rate and channel count."""

    rate: int
    channel_count: int
    declared_duration: float | None  # seconds, from the header
    can_seek: bool  # whether `read` can skip to `start` without decoding the preceding samples

    def read(self, start: int) -> Iterator[Samples]:
        """Yield `[samples, channels]` chunks of any length, from sample index `start` to the end."""

    def measure_duration(self) -> float:
        """Return the actual duration in seconds, without decoding if possible."""

    def close(self) -> None: ...


class ErrorCapturingFile:
    """Wraps a binary file for a C decoder, which would treat an I/O error as the end of the file.

    The first exception is stored, and `raise_captured_error` raises it.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: BaseException | None = None
        self._overrides: dict[int, bytes] = {}
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)

    def _call_capturing(self, method: Callable[[Any], Any], argument: Any, eof_result: Any) -> Any:
        try:
            return eof_result if self._error else method(argument)
        except BaseException as error:
            self._error = error
            return eof_result

    def override_bytes(self, offset: int, data: bytes) -> None:
        """Make reads return `data` at `offset`, to correct a header field. The file is not modified."""
        self._overrides[offset] = data

    def read(self, count: int) -> bytes:
        data = bytes(self._call_capturing(self._file.read, count, b""))
        return self._apply_overrides(data) if self._overrides else data

    def readinto(self, buffer: Any) -> int:
        count = int(self._call_capturing(self._file.readinto, buffer, 0))  # type: ignore[attr-defined]
        if self._overrides:
            buffer[:count] = self._apply_overrides(bytes(buffer[:count]))
        return count

    def _apply_overrides(self, data: bytes) -> bytes:
        start, result = self.tell() - len(data), bytearray(data)
        for offset, replacement in self._overrides.items():
            for index, byte in enumerate(replacement, offset - start):
                if 0 <= index < len(result):
                    result[index] = byte
        return bytes(result)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        # Clamped, so that an invalid offset in a corrupt header is not reported as a storage error.
        position = offset + (0, self.tell(), self.size)[whence]
        return int(self._call_capturing(self._file.seek, min(max(position, 0), 2 * self.size + 2**32), -1))

    def tell(self) -> int:
        return self._file.tell()

    def read_at(self, offset: int, count: int) -> bytes:
        self.seek(offset)
        return self.read(count)

    def raise_captured_error(self) -> None:
        if self._error:
            raise self._error from None


class ByteRange(io.RawIOBase):
    """A read-only file view of the bytes of `file` from offset `start` to `end`."""

    def __init__(self, file: ErrorCapturingFile, start: int, end: int) -> None:
        self._file, self._start, self._size, self._position = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._position))
        data = self._file.read_at(self._start + self._position, count)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_byte_range(file: ErrorCapturingFile, start: int, end: int) -> ErrorCapturingFile:
    """Return the bytes of `file` from `start` to `end` as a file with its own position."""
    return ErrorCapturingFile(io.BufferedReader(ByteRange(file, start, end)))
