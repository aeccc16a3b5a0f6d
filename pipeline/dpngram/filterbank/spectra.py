"""Log-mel spectra at 10 ms per frame, which a run stores instead of audio, and their cepstra."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from python_speech_features import get_filterbanks, hz2mel, mel2hz

from dpngram.arrays.filters import pad_edges
from dpngram.arrays.time_units import FRAME_RATE, SAMPLE_RATE

BAND_COUNT = 40
CEPSTRUM_COUNT = 13
STEPS_PER_DB = 2
MAX_LEVEL = 255  # the level of a recording's loudest band in its loudest frame

HOP_SAMPLES, WINDOW, FFT_SIZE = SAMPLE_RATE // FRAME_RATE, 400, 512
PRE_EMPHASIS = 0.97
HAMMING = np.hamming(WINDOW).astype(np.float32)
DC_WEIGHTS = HAMMING / HAMMING.sum()  # weights that estimate a frame's DC offset
FRAME_BATCH_SIZE = 512
FFT_BATCH_SIZE = 64  # small enough for the CPU cache, and for the allocator to reuse the buffers

Spectra = NDArray[np.uint8]  # [frames, BAND_COUNT]


AMPLITUDE_BY_LEVEL = (
    10 ** ((np.arange(256, dtype=np.float32) - MAX_LEVEL) / np.float32(STEPS_PER_DB) / 20)
).astype(np.float32)
POWER_BY_LEVEL = AMPLITUDE_BY_LEVEL**2


def get_band_upper_edges() -> NDArray[np.float64]:
    """Return the upper edge of each mel band, in Hz."""
    return np.asarray(mel2hz(np.linspace(0, hz2mel(SAMPLE_RATE / 2), BAND_COUNT + 2)))[2:]


@cache
def _build_mel_filters() -> NDArray[np.float32]:
    return np.ascontiguousarray(get_filterbanks(BAND_COUNT, FFT_SIZE, SAMPLE_RATE).T, np.float32)


def compute_spectra(chunks: Iterable[NDArray[np.float32]]) -> Spectra:
    """Return the quantised log-mel spectra of consecutive `chunks` of mono samples at `SAMPLE_RATE`.

    Frame t is centred on the 10 ms that start at t × 10 ms. Levels are relative to the recording's maximum, so
    they are independent of its gain.
    """
    padding = (WINDOW - HOP_SAMPLES) // 2
    stride = FRAME_BATCH_SIZE * HOP_SAMPLES
    pending = np.empty(0, np.float32)
    levels: list[NDArray[np.int16]] = []
    for chunk in chunks:
        if not levels and not len(pending):
            pending = np.repeat(chunk[:1], padding + 1)
        pending = np.concatenate([pending, chunk])
        while len(pending) > stride + WINDOW - HOP_SAMPLES:
            levels.append(_compute_levels(pending[: stride + WINDOW - HOP_SAMPLES + 1]))
            pending = pending[stride:]
    if len(pending) > padding + HOP_SAMPLES:
        levels.append(_compute_levels(np.concatenate([pending, pending[-1:].repeat(padding)])))
    peak = max((int(level.max()) for level in levels), default=0)
    spectra = [np.maximum(level - (peak - MAX_LEVEL), 0).astype(np.uint8) for level in levels]
    return np.concatenate([np.empty((0, BAND_COUNT), np.uint8), *spectra])


def _compute_levels(samples: NDArray[np.float32]) -> NDArray[np.int16]:
    emphasised = samples[1:] - np.float32(PRE_EMPHASIS) * samples[:-1]
    energy = (
        _compute_frame_powers(sliding_window_view(emphasised, WINDOW)[::HOP_SAMPLES]) @ _build_mel_filters()
    )
    return np.asarray(np.rint(STEPS_PER_DB * convert_power_to_decibels(np.maximum(energy, 1e-30))), np.int16)


def _compute_frame_powers(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the power spectra `[frames, FFT_SIZE // 2 + 1]` of `frames`, which has shape `[frames, WINDOW]`."""
    offsets = np.einsum("fw,w->f", frames, DC_WEIGHTS)[:, None]
    powers = np.empty((len(frames), FFT_SIZE // 2 + 1), np.float32)
    padded = np.zeros((FFT_BATCH_SIZE, FFT_SIZE), np.float32)
    for start in range(0, len(frames), FFT_BATCH_SIZE):
        batch, windowed = slice(start, start + FFT_BATCH_SIZE), padded[: len(frames) - start]
        np.multiply(frames[batch] - offsets[batch], HAMMING, out=windowed[:, :WINDOW])
        compute_power_spectra(windowed, out=powers[batch])
    return powers


def compute_power_spectra(
    windowed: NDArray[np.float32], out: NDArray[np.float32] | None = None
) -> NDArray[np.float32]:
    """Return the squared magnitudes of the real FFT of each row of `windowed`, in `out` if it is given."""
    squares = scipy.fft.rfft(windowed).view(np.float32)  # interleaved real and imaginary parts
    squares *= squares
    return np.asarray(np.add(squares[:, ::2], squares[:, 1::2], out=out))


def convert_power_to_decibels(power: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `10 * log10(power)`. Without AVX-512, NumPy vectorizes only the natural logarithm."""
    return np.log(power) * np.float32(10 / np.log(10))


def convert_to_decibels(spectra: Spectra) -> NDArray[np.float32]:
    """Return `spectra` in dB relative to the recording's maximum, from -127.5 to 0."""
    return (spectra.astype(np.float32) - MAX_LEVEL) / np.float32(STEPS_PER_DB)


def compute_cepstra(levels: NDArray[np.float32], count: int = CEPSTRUM_COUNT) -> NDArray[np.float32]:
    """Return the MFCCs `[frames, count]`, starting with c0, of `levels` `[frames, bands]` in dB."""
    return np.asarray(levels @ _build_dct_matrix(levels.shape[1])[:, :count])


def compute_floored_mfccs(spectra: Spectra, floor_db: float, count: int) -> NDArray[np.float32]:
    """Return the MFCCs `[frames, count]` of `spectra`, with a floor `floor_db` under each band's mean power.

    The floor masks the differences between room noise, quantisation noise, codec dropouts and digital silence.
    """
    power = POWER_BY_LEVEL.take(spectra)
    floor = power.mean(axis=0) * np.float32(10 ** (-floor_db / 10))
    return compute_cepstra(convert_power_to_decibels(power + floor), count)


@cache
def _build_dct_matrix(band_count: int) -> NDArray[np.float32]:
    return np.asarray(scipy.fft.dct(np.eye(band_count, dtype=np.float32), norm="ortho"))


def compute_deltas(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the regression slope of each column of `values` over five frames, as defined by HTK."""
    padded = pad_edges(values, 2)
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / np.float32(10))


def append_deltas(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `values` `[frames, n]` with their deltas and delta-deltas, as `[frames, 3 * n]`."""
    deltas = compute_deltas(values)
    return np.concatenate([values, deltas, compute_deltas(deltas)], axis=1)
