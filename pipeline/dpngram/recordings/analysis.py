"""Computes the recording id and the spectra of an audio file."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import xxhash
from numpy.typing import NDArray

from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.filterbank.spectra import Spectra, compute_spectra
from dpngram.recordings.decoding.audio import UnreadableAudioError, read_chunks
from dpngram.recordings.decoding.channels import Channels


def decode_file(path: str, channels: Channels = None) -> tuple[int, float, Spectra]:
    """Return the recording's id, its duration in seconds and its spectra."""
    hasher, sample_count = xxhash.xxh3_64(), 0

    def hash_chunks() -> Iterator[NDArray[np.float32]]:
        nonlocal sample_count
        for chunk in read_chunks(path, channels=channels):
            _hash_chunk(hasher, chunk)
            sample_count += len(chunk)
            yield chunk

    spectra = compute_spectra(hash_chunks())
    return hasher.intdigest(), sample_count / SAMPLE_RATE, spectra


def compute_libsndfile_id(path: str, channels: Channels) -> int | None:
    """Return the id of the file at `path` if libsndfile decodes its Opus, or None if it is unreadable."""
    hasher = xxhash.xxh3_64()
    with suppress(UnreadableAudioError, OSError):
        for chunk in read_chunks(path, channels=channels, use_libopus=False):
            _hash_chunk(hasher, chunk)
        return hasher.intdigest()
    return None


def _hash_chunk(hasher: xxhash.xxh3_64, chunk: NDArray[np.float32]) -> None:
    hasher.update((chunk + np.float32(0)).data)  # which also turns -0 into 0
