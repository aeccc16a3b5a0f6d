"""Decodes MP3, M4A, video and the other formats that libsndfile does not read reliably, through PyAV."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import av
import numpy as np
import soxr

from dpngram.recordings import limits
from dpngram.recordings.decoding.decoder_protocol import (
    MAX_CORRUPT_PACKETS,
    TIMESTAMP_TOLERANCE,
    ErrorCapturingFile,
    Samples,
    UnreadableAudioError,
    create_truncation_error,
)
from dpngram.recordings.decoding.headers import is_container_complete
from dpngram.recordings.decoding.signatures import get_frame_size
from dpngram.recordings.decoding.timeline import Timeline
from dpngram.recordings.decoding.tracks import select_tracks

# Only self-contained formats, and no protocol, so that no input can make FFmpeg open another file or a URL.
CONTAINER_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dv,eac3,flac,flv,matroska,mov,mp3,mpeg,"
    "mpegts,mxf,nistsphere,ogg,shn,w64,wav,wv,dsf,dts,ircam,mpc,mpc8,nsp,nut,oma,qcp,rm,sox,tak,tta,voc,wtv,"
    "mlp,truehd",
    "protocol_whitelist": "none",
}
PRE_ROLL_SECONDS = 0.5  # needed after a seek for the decoder to match a sequential read
CONTINUOUS_FORMATS = ("matroska", "mov", "ogg", "asf", "nut")  # whose clock is never reset
MAX_PADDING_SECONDS = 0.15  # of encoder delay and end padding, which a declared duration excludes
MAX_PADDING_FRAMES = 4  # of encoder delay and end padding in an AAC track
LAST_VIDEO_FRAME_SECONDS = 0.5  # the maximum display time of the last video frame


class FFmpegDecoder:
    def __init__(
        self, file: ErrorCapturingFile, ignore_length: bool, track_indices: Sequence[int] = ()
    ) -> None:
        """Decode the first of `track_indices`. If it is empty and the file has several tracks, select them."""
        self._file, self._ignores_length = file, ignore_length
        self._options = CONTAINER_OPTIONS | (
            {"ignore_length": "1"} if ignore_length and file.read_at(8, 4) == b"WAVE" else {}
        )
        self.track_indices = track_indices
        self._open_container()
        container, stream = self._container, self._stream
        self.rate: int = stream.codec_context.sample_rate
        self.channel_count: int = stream.codec_context.channels
        self._format_name = container.format.name.partition(",")[0]
        self.declared_duration = container.duration / av.time_base if container.duration else None
        start_time = (container.start_time or 0) / av.time_base
        # A negative start is encoder delay, or in a transport stream a clock that is about to wrap.
        self._origin = start_time if self._format_name == "mpegts" and start_time < -1 else max(0, start_time)
        # Only in these formats do timestamps count single samples.
        self.can_seek = self._format_name == "mp3" or (
            self._format_name == "mov" and _has_regular_timestamps(stream)
        )

    def _open_container(self) -> None:
        self._file.seek(0)
        try:
            self._container = av.open(cast(Any, self._file), "r", container_options=self._options)
        except av.FFmpegError as error:
            if self._file.read_at(4, 4) == b"ftyp":
                raise UnreadableAudioError("truncated or corrupt: the MP4 sample index is missing") from error
            raise UnreadableAudioError(
                "unrecognized audio format, or a truncated or corrupt header"
            ) from error
        tracks = self._container.streams.audio
        streams = [stream for stream in tracks if stream.codec_context is not None]
        if not streams:
            self.close()
            raise UnreadableAudioError("unsupported audio codec" if tracks else "no audio track")
        if not self.track_indices and len(streams) > 1:
            default = self._container.streams.best("audio")
            streams.sort(key=lambda stream: stream is not default)
            self.track_indices = select_tracks(self._container, streams)
            self.close()
            self._open_container()
            return
        self._stream = next(
            (stream for stream in streams if stream.index in self.track_indices[:1]), streams[0]
        )
        self._is_at_start = True

    def _rewind_container(self) -> None:
        if not self._is_at_start:
            self.close()
            self._open_container()
        self._is_at_start = False

    def _create_timeline(self) -> Timeline:
        declared_seconds = (self.declared_duration or 0) if self._format_name in CONTINUOUS_FORMATS else 0
        return Timeline(self.rate, self._origin, min(declared_seconds, limits.MAX_RECORDING_HOURS * 3600))

    def read(self, start: int) -> Iterator[Samples]:
        """Yield the samples from index `start`, with silence in timestamp gaps so that times are a player's."""
        timeline, position = self._create_timeline(), start
        for time, frame in _merge_frames(self._decode_frames(start / self.rate - PRE_ROLL_SECONDS)):
            samples = self._convert_frame(frame)
            frame_start = timeline.append(time, len(samples))
            for gap_start in range(position, frame_start, self.rate):
                yield np.zeros((min(self.rate, frame_start - gap_start), self.channel_count), np.float32)
            yield samples[max(0, position - frame_start) :]
            position = max(position, frame_start + len(samples))

    def measure_duration(self) -> float:
        """Return the duration according to the packets. The scan stops at `limits.MAX_RECORDING_HOURS`."""
        self._rewind_container()
        stream, timeline = self._stream, self._create_timeline()
        time_base = float(stream.time_base or 0)
        with suppress(av.FFmpegError):  # reported when the file is decoded
            if (
                self.can_seek and self._format_name == "mov" and stream.duration
            ):  # the index locates the last packet
                self._container.seek((stream.start_time or 0) + stream.duration, stream=stream)
            for packet in self._container.demux(stream):
                if not packet.size:
                    continue
                if not packet.duration:
                    return sum(map(len, self.read(0))) / self.rate
                size = round(packet.duration * time_base * self.rate)
                timeline.append(None if packet.pts is None else packet.pts * time_base, size)
                if (timeline.end or 0) > limits.MAX_RECORDING_HOURS * 3600 * self.rate:
                    break
        seconds = max(0, timeline.end or 0) / self.rate
        return (
            self.declared_duration
            if self.declared_duration and abs(self.declared_duration - seconds) < MAX_PADDING_SECONDS
            else seconds
        )

    def _decode_frames(self, start: float) -> Iterator[av.AudioFrame]:
        if not (self.can_seek and start > 0):
            self._rewind_container()
        self._is_at_start = False
        stream, corrupt_count, end, last_packet = self._stream, 0, 0.0, None
        time_bases = {track.index: float(track.time_base or 0) for track in self._container.streams}
        try:
            if self.can_seek and start > 0:
                self._container.seek(int((start + self._origin) / time_bases[stream.index]), stream=stream)
            # Matroska declares only the container's duration, which may be that of the video track.
            for packet in self._container.demux(*([] if self._format_name == "matroska" else [stream])):
                last_packet = packet if packet.size else last_packet
                if packet.pts is not None:
                    end = max(
                        end, (packet.pts + (packet.duration or 0)) * time_bases.get(packet.stream_index, 0)
                    )
                try:
                    frames = stream.decode(packet) if packet.stream is stream else []
                except av.InvalidDataError:
                    frames, corrupt_count = [], corrupt_count + 1
                    if corrupt_count > MAX_CORRUPT_PACKETS:
                        raise
                for frame in frames:
                    if frame.pts is None:
                        end += frame.samples / frame.sample_rate
                    yield frame
        except av.FFmpegError as error:
            raise UnreadableAudioError(f"truncated or corrupt after {end:.0f} s") from error
        declared_end = self._get_declared_end()
        if (
            declared_end
            and max(start, end) < declared_end - 2 * TIMESTAMP_TOLERANCE
            and not self._is_complete(last_packet)
        ):
            raise create_truncation_error(end, declared_end)

    def _is_complete(self, last_packet: "av.Packet[Any] | None") -> bool:
        """Return whether the file's structure is intact, in which case its declared duration is wrong."""
        if self._format_name == "mp3":  # an editor cuts between frames; an interrupted copy rarely does
            return last_packet is None or 0 < get_frame_size(bytes(last_packet)) <= last_packet.size
        if self._format_name not in ("mov", "matroska"):
            return self._ignores_length
        position = self._file.tell()  # FFmpeg assumes that nothing else changes the file position
        is_complete = is_container_complete(self._file)
        self._file.seek(position)
        return is_complete

    def _get_declared_end(self) -> float | None:
        """Return the track's end time from the header, or None if FFmpeg only estimates it from the bit rate."""
        stream = self._stream
        if self._format_name == "matroska":
            return self.declared_duration and self.declared_duration - LAST_VIDEO_FRAME_SECONDS
        # An MP3 has a nonzero start time only if it has the encoder's header, which also declares its length.
        if self._format_name in ("mov", "flac", "nistsphere") or (
            self._format_name == "mp3" and stream.start_time
        ):
            return float(((stream.start_time or 0) + (stream.duration or 0)) * (stream.time_base or 0))
        return None

    def _convert_frame(self, frame: av.AudioFrame) -> Samples:
        """Return `frame` as `[samples, channels]` floats, scaled as libsndfile scales them."""
        raw = frame.to_ndarray()
        raw = raw.T if frame.format.is_planar else raw.reshape(frame.samples, -1)
        samples = raw.astype(np.float32, copy=False)
        if raw.dtype.kind != "f":
            samples = samples / np.float32(2 ** (8 * raw.itemsize - 1)) - (raw.dtype.kind == "u")
        # In concatenated files, the channel layout and sample rate can change between frames.
        samples = match_channel_count(samples, self.channel_count)
        if frame.sample_rate != self.rate:
            samples = soxr.resample(samples, frame.sample_rate, self.rate)
        return samples

    def close(self) -> None:
        self._container.close()


def match_channel_count(samples: Samples, channel_count: int) -> Samples:
    """Return `samples` if it has `channel_count` channels, else its mean repeated in each of them."""
    if samples.shape[1] == channel_count:
        return samples
    return np.repeat(samples.mean(axis=1, keepdims=True), channel_count, axis=1)


def _has_regular_timestamps(stream: av.AudioStream) -> bool:
    """Return whether an MP4 track's duration matches its frame count, so that a seek finds the same samples."""
    codec = stream.codec_context
    if not (stream.frames and codec.frame_size and stream.duration and stream.time_base):
        return True
    frame_count = stream.duration * stream.time_base * codec.sample_rate / codec.frame_size
    return 0 <= stream.frames - frame_count <= MAX_PADDING_FRAMES


def _merge_frames(frames: Iterator[av.AudioFrame]) -> Iterator[tuple[float | None, av.AudioFrame]]:
    """Merge contiguous frames into about one second each, to reduce overhead. Yield `(timestamp, frame)`."""
    fifo, start = av.AudioFifo(), None
    for frame in frames:
        time, frame.pts = frame.time, None
        is_contiguous = (
            time is None
            or start is None
            or time - start - fifo.samples / frame.sample_rate < TIMESTAMP_TOLERANCE
        )
        if is_contiguous and 0 < fifo.samples < frame.sample_rate:
            with suppress(ValueError):  # another rate or layout
                fifo.write(frame)
                continue
        if merged := fifo.read():
            yield start, merged
        fifo, start = av.AudioFifo(), time
        fifo.write(frame)
    if merged := fifo.read():
        yield start, merged
