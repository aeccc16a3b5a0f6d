"""The forward pass of Whisper's encoder, on a CPU or a GPU.

Whisper was trained on 30 s windows, padded with silence. Encoding that padding would be most of the work for a
short input, and leaving it out costs accuracy. So an input attends to cached keys and values of silence instead.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dpngram.arrays.indexing import expand_ranges
from dpngram.arrays.tables import Float32, Int64
from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.filterbank.spectra import compute_power_spectra, convert_power_to_decibels
from dpngram_kernels.transformer import Backend, Linear, Matrix

MEL_HOP, MEL_WINDOW = 160, 400  # samples
HANN = np.hanning(MEL_WINDOW + 1)[:-1].astype(np.float32)
DYNAMIC_RANGE = 8  # of the log-mel spectrogram, in powers of ten
PEAK_LEVEL = 1.0  # every input's peak is moved here, so that gain has no effect and silence has one level


def compute_log_mel(samples: Float32, mel_count: int) -> Float32:
    """Return the input `[2 * frames, mel_count]` for `samples`. Output frame t is centred on (t + 0.5) * 20 ms."""
    frame_count, lead = 2 * -(-len(samples) // (2 * MEL_HOP)), MEL_WINDOW // 2 - MEL_HOP
    padded = np.pad(samples, (lead, frame_count * MEL_HOP + MEL_WINDOW - len(samples)))
    frames = sliding_window_view(padded, MEL_WINDOW)[::MEL_HOP][:frame_count]
    energy = compute_power_spectra(frames * HANN) @ _build_mel_filters(mel_count)
    levels = convert_power_to_decibels(np.maximum(energy, 1e-30)) / np.float32(10)
    return _scale_levels(np.maximum(levels - levels.max(), -DYNAMIC_RANGE))


def _scale_levels(levels: Float32) -> Float32:
    return (levels + np.float32(PEAK_LEVEL + 4)) / np.float32(4)


@cache
def _build_mel_filters(mel_count: int) -> Float32:
    """Return triangles of unit area `[bins, mel_count]` on Slaney's scale, which is linear up to mel 15 (1 kHz)."""
    mels = np.linspace(0, 15 + 27 * np.log(SAMPLE_RATE / 2000) / np.log(6.4), mel_count + 2)
    corners = sliding_window_view(np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27)) * 1000, 3)
    frequencies = np.fft.rfftfreq(MEL_WINDOW, 1 / SAMPLE_RATE)
    return np.array([np.interp(frequencies, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in corners], np.float32).T


class Layer(NamedTuple):
    """The linear layers of a transformer layer. Those that follow a normalization include its gain and bias."""

    attention_input: Linear  # gives queries, keys and values
    attention_output: Linear
    expansion: Linear
    contraction: Linear


class WhisperNetwork:
    """The first `layer_count` layers. `weights` have Hugging Face's names, relative to the encoder."""

    def __init__(
        self, weights: Mapping[str, Float32], layer_count: int, head_count: int, backend: Backend
    ) -> None:
        self.backend, self.head_count = backend, head_count
        self.mel_count = weights["conv1.weight"].shape[1]
        self.positions = backend.upload_matrix(weights["embed_positions.weight"])
        self.convolutions = [  # as linear layers on three stacked frames
            backend.create_linear(weight.swapaxes(1, 2).reshape(len(weight), -1), bias)
            for weight, bias in (_get_affine(weights, name) for name in ("conv1", "conv2"))
        ]
        self.layers = [self._create_layer(weights, f"layers.{index}") for index in range(layer_count)]
        # With no padding yet, a window of silence gives each layer's padding.
        self.padding = [backend.upload_matrix(np.empty((0, 3 * self.positions.shape[1])))] * layer_count
        levels = np.full((2 * len(self.positions), self.mel_count), -DYNAMIC_RANGE, np.float32)
        self.padding = self.encode_windows(_scale_levels(levels), np.array([len(self.positions)]))[1]

    def encode_windows(
        self, log_mel: Float32, lengths: NDArray[np.integer]
    ) -> tuple[list[Matrix], list[Matrix]]:
        """Return the positional embedding followed by each layer's output, and each layer's attention input.

        `log_mel` is the concatenated inputs of windows with `lengths` output frames. Each window is encoded alone.
        """
        backend, bounds = self.backend, np.append(0, np.cumsum(lengths))
        _, frame_indices = expand_ranges(np.zeros_like(lengths), lengths)
        positions = backend.stack_rows(self.positions, frame_indices[:, None])
        taps = _list_convolution_taps(2 * bounds)
        stacked = backend.stack_rows(backend.upload_matrix(log_mel), taps)
        stacked = backend.stack_rows(
            backend.apply_linear(stacked, self.convolutions[0], use_gelu=True), taps[::2]
        )
        states = backend.apply_linear(stacked, self.convolutions[1], use_gelu=True, residual=positions)
        outputs, attention_inputs = [positions], []
        for layer, padding in zip(self.layers, self.padding, strict=True):
            attention_inputs.append(
                backend.apply_linear(backend.normalize_rows(states), layer.attention_input)
            )
            attention = backend.compute_attention(attention_inputs[-1], bounds, padding, self.head_count)
            states = backend.apply_linear(attention, layer.attention_output, residual=states)
            hidden = backend.apply_linear(backend.normalize_rows(states), layer.expansion, use_gelu=True)
            states = backend.apply_linear(hidden, layer.contraction, residual=states)
            outputs.append(states)
        return outputs, attention_inputs

    def _create_layer(self, weights: Mapping[str, Float32], prefix: str) -> Layer:
        def get_affine(name: str) -> tuple[Float32, Float32]:
            return _get_affine(weights, f"{prefix}.{name}")

        def create_after_normalization(name: str, weight: Float32, bias: Float32) -> Linear:
            gain, shift = get_affine(name)
            return self.backend.create_linear(weight * gain, bias + weight @ shift)

        role_weights, role_biases = zip(
            *(get_affine(f"self_attn.{role}_proj") for role in "qkv"), strict=True
        )
        weight, bias, width = np.concatenate(role_weights), np.concatenate(role_biases), len(role_biases[0])
        for array in (weight, bias):  # the backend's softmax has base 2 and no scale
            array[:width] *= np.float32(np.log2(np.e) / np.sqrt(width // self.head_count))
        return Layer(
            create_after_normalization("self_attn_layer_norm", weight, bias),
            self.backend.create_linear(*get_affine("self_attn.out_proj")),
            create_after_normalization("final_layer_norm", *get_affine("fc1")),
            self.backend.create_linear(*get_affine("fc2")),
        )


def _get_affine(weights: Mapping[str, Float32], name: str) -> tuple[Float32, Float32]:
    """Return the weight and bias of module `name`. Keys have no bias."""
    weight = np.asarray(weights[f"{name}.weight"], np.float32)
    bias = np.zeros(len(weight)) if name.endswith("k_proj") else weights[f"{name}.bias"]
    return weight, np.asarray(bias, np.float32)


def _list_convolution_taps(bounds: Int64) -> Int64:
    """Return the indices `[rows, 3]` of each row and its two neighbours, with -1 outside its window."""
    taps = np.arange(bounds[-1])[:, None] + np.arange(-1, 2)
    taps[bounds[:-1], 0] = taps[bounds[1:] - 1, 2] = -1
    return taps
