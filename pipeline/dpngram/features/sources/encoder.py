"""The base class of the feature sources that run an encoder on audio.

A model encodes one part of a recording at a time. A block holds whole parts, so vectors do not depend on the
layout, and no audio is encoded twice.
"""

import math
import socket
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.tables import Float32
from dpngram.errors import DpngramError
from dpngram.features.sources.frame_resampling import (
    resample_states,
    split_by_segment,
    split_into_parts,
    split_into_windows,
)
from dpngram.features.sources.model_files import compute_model_digest, locate_model, read_config, select_layer
from dpngram.features.sources.protocol import FeatureSource
from dpngram.features.vectors import Vectors
from dpngram.recordings.decoding.channels import Channels, parse_channels
from dpngram.recordings.entries import load_recordings
from dpngram.segments.blocks import PART_FRAMES
from dpngram.settings.discovery import FeatureSettings
from dpngram.voice_activity.segmentation import Spans

if TYPE_CHECKING:
    from dpngram.runtime.pool import Pool

_encoder_lock = threading.Lock()


class SpeechEncoder(Protocol):
    rate: float  # frames a second

    def __init__(self, source: str, layer: int, use_gpu: bool) -> None: ...

    def compute_states(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the hidden states `[frames, width]` of mono `samples`. Frame t is centred on (t + 0.5) / `rate`."""


@lru_cache(1)
def _load_encoder(
    encoder_class: type[SpeechEncoder], source: str, layer: int, digest: str, use_gpu: bool
) -> SpeechEncoder:
    if compute_model_digest(source, layer) != digest:
        raise DpngramError(f"the model {source} on {socket.gethostname()} differs from the run's model")
    return encoder_class(source, layer, use_gpu)


class EncoderSource(FeatureSource):
    supports_gpu = True
    encoder_class: ClassVar[type[SpeechEncoder]]
    max_window_frames: ClassVar[int] = 2 * PART_FRAMES  # of segments that are encoded together
    max_smoothing: ClassVar[float] = math.inf  # seconds, which limits `features.smoothing`

    @staticmethod
    def validate_settings(settings: FeatureSettings) -> None:
        select_layer(read_config(locate_model(settings.source), settings.source), settings.layer)

    @property
    def smoothing(self) -> float:
        """`features.smoothing` in seconds, limited to `max_smoothing`."""
        return min(self.context.settings.features.smoothing, self.max_smoothing)

    def identify_features(self, pool: "Pool") -> tuple[str, FeatureSettings]:
        settings = self.context.settings.features
        digest = compute_model_digest(settings.source, settings.layer)
        return digest, replace(
            settings, source=digest, layer=0, rate=FeatureSettings.rate, smoothing=self.smoothing
        )

    def load_encoder(self) -> SpeechEncoder:
        """Return the process's one instance of the model, on the GPU if `use_gpu` is set."""
        settings, digest = self.context.settings.features, self.context.entries.features
        with _encoder_lock:
            return _load_encoder(self.encoder_class, settings.source, settings.layer, digest, self.use_gpu)

    def read_config(self) -> dict[str, Any]:
        source = self.context.settings.features.source
        return read_config(locate_model(source), source)

    def compute_vectors(self, recording: int, spans: Spans, indices: NDArray[np.intp]) -> list[Vectors]:
        return self._encode_spans(*self.locate_audio(recording), spans[indices])

    def compute_file_vectors(self, path: str, spans: Spans, channels: Channels = None) -> list[Vectors]:
        return self._encode_spans(path, channels, spans)

    def locate_audio(self, recording: int) -> tuple[str, Channels]:
        recordings = load_recordings(self.context)
        row = recordings.find_rows(recording)
        return str(recordings.path[row]), parse_channels(str(recordings.stamp[row]))

    def read_windows(
        self, path: str, channels: Channels, spans: Spans
    ) -> Iterator[tuple[Spans, float, Float32]]:
        """Yield each group of `spans` that is encoded together, with the start time and the samples of its audio."""
        from dpngram.recordings.decoding.audio import UnreadableAudioError, read_spans

        windows = [
            window
            for part in split_into_parts(spans)
            for window in split_into_windows(part, self.max_window_frames)
        ]
        audio = read_spans(path, [(start, end) for _, start, end in windows], channels=channels)
        try:
            for window_spans, start, _ in windows:
                yield window_spans, start, next(audio)
        except UnreadableAudioError as error:
            raise DpngramError(f"cannot encode {path}: {error}") from error

    def _encode_spans(self, path: str, channels: Channels, spans: Spans) -> list[Vectors]:
        encoder = self.load_encoder()
        vectors = [
            resample_states(
                encoder.compute_states(samples), encoder.rate, start, window_spans, self.smoothing
            )
            for window_spans, start, samples in self.read_windows(path, channels, spans)
        ]
        return split_by_segment(vectors, spans)
