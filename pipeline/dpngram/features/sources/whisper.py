"""The default source: three adjacent layers of a Whisper encoder, computed without PyTorch."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.tables import Float32, Int32
from dpngram.arrays.time_units import SAMPLE_RATE, convert_to_frames
from dpngram.errors import DpngramError
from dpngram.features.sources.encoder import EncoderSource
from dpngram.features.sources.model_files import list_weight_files, locate_model, read_config, select_layer
from dpngram.features.sources.whisper_network import MEL_HOP, WhisperNetwork, compute_log_mel
from dpngram.settings.discovery import FeatureSettings
from dpngram_kernels.transformer import MAX_TILE_WIDTH, Backend, Matrix


class WhisperEncoder:
    """Its states are the outputs of `layer` and of its neighbours, followed by the positional embedding."""

    rate = SAMPLE_RATE / (2 * MEL_HOP)

    def __init__(self, source: str, layer: int, use_gpu: bool) -> None:
        config = read_config(locate_model(source), source)
        self.layer, head_count = select_layer(config, layer), config["encoder_attention_heads"]
        backend = _select_backend(config, use_gpu)
        try:
            self.network = WhisperNetwork(
                read_weights(source), min(self.layer + 1, config["encoder_layers"]), head_count, backend
            )
        except KeyError as error:
            raise DpngramError(f"the model {source} lacks the weights {error}") from error
        self._batch_lock = threading.Lock()  # concurrent batches would only multiply the use of GPU memory

    def compute_states(self, samples: Float32) -> Float32:
        log_mel = compute_log_mel(samples, self.network.mel_count)
        matrices = self._encode_windows(log_mel, np.array([len(log_mel) // 2]))
        return np.hstack([self.network.backend.download_matrix(matrix) for matrix in matrices])

    def project_windows(
        self, log_mel: NDArray[np.floating], lengths: Int32, mean: Float32, matrix: Float32
    ) -> Float32:
        """Return `(states - mean) @ matrix` for concatenated windows, as `WhisperNetwork.encode_windows` takes them."""
        backend, width, results = self.network.backend, self.network.positions.shape[1], []
        padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % MAX_TILE_WIDTH)))
        linears = [
            backend.create_linear(rows.T, -offsets @ rows)
            for offsets, rows in zip(
                mean.reshape(-1, width), padded.reshape(-1, width, padded.shape[1]), strict=True
            )
        ]
        bounds, first = np.append(0, np.cumsum(lengths)), 0
        while first < len(lengths):
            last = max(
                int(np.searchsorted(bounds, bounds[first] + backend.MAX_BATCH_ROWS, "right")) - 1, first + 1
            )
            batch, total = log_mel[2 * bounds[first] : 2 * bounds[last]].astype(np.float32), None
            with self._batch_lock:
                for states, linear in zip(
                    self._encode_windows(batch, lengths[first:last]), linears, strict=True
                ):
                    total = backend.apply_linear(states, linear, residual=total)
                results.append(backend.download_matrix(total)[:, : matrix.shape[1]])
            first = last
        return np.concatenate(results)

    def _encode_windows(self, log_mel: Float32, lengths: NDArray[np.integer]) -> list[Matrix]:
        (positions, *outputs), _ = self.network.encode_windows(log_mel, lengths)
        return [*outputs[max(self.layer - 2, 0) :], positions]


def _select_backend(config: dict[str, Any], use_gpu: bool) -> Backend:
    """Return the GPU's backend if `use_gpu` and the model has the proportions of OpenAI's, or else the CPU's."""
    from dpngram_kernels.cuda import transformer
    from dpngram_kernels.transformer import cpu
    from dpngram_kernels.transformer.verification import agrees_with_cpu

    has_gpu_shape = (
        config["d_model"] == config["encoder_attention_heads"] * transformer.HEAD_WIDTH
        and config["encoder_ffn_dim"] % transformer.TILE_SIZE == 0
    )
    if not (use_gpu and has_gpu_shape):
        return cpu
    if not agrees_with_cpu(transformer):
        raise DpngramError("the GPU's encoder failed its self-test: use --device cpu, and please report it")
    return transformer


class WhisperSource(EncoderSource):
    name = "whisper"
    encoder_class = WhisperEncoder
    max_window_frames = convert_to_frames(12)  # attention is quadratic in it, and longer is no more accurate
    max_smoothing = 0.02  # one frame: its frames are smooth already

    @staticmethod
    def accepts_location(location: str) -> bool:
        if not (directory := Path(location)).is_absolute():
            return "whisper" in location.lower()
        return (
            bool(list_weight_files(directory)) and read_config(directory, location)["model_type"] == "whisper"
        )

    @staticmethod
    def validate_settings(settings: FeatureSettings) -> None:
        EncoderSource.validate_settings(settings)
        read_weights(settings.source, "conv2.")

    def count_covariates(self) -> int:
        return int(self.read_config()["d_model"])


def read_weights(source: str, prefix: str = "") -> dict[str, Any]:
    """Return the encoder's weights whose names start with `prefix`, from the safetensors files of model `source`."""
    from safetensors import SafetensorError, safe_open

    weights = {}
    for path in sorted(locate_model(source).glob("model*.safetensors")):
        try:
            with safe_open(path, "np") as file:
                for key in file.keys():  # noqa: SIM118 - it is not iterable
                    if (name := key.partition("encoder.")[2]) and name.startswith(prefix):
                        weights[name] = file.get_tensor(key)
        except (SafetensorError, TypeError) as error:
            raise DpngramError(f"cannot load the model {source}: {path.name}: {error}") from error
    if not weights:
        raise DpngramError(f"the model {source} has no Whisper encoder in a file named model*.safetensors")
    return weights
