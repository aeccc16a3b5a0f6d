import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import dpngram
from dpngram.errors import DpngramError
from dpngram.features import batched_encoding, stored_vectors
from dpngram.features.entries import has_wide_frames, load_wide_speech
from dpngram.features.sources import resolve_source
from dpngram.features.sources.whisper import WhisperEncoder, WhisperSource
from dpngram.features.sources.whisper_network import MEL_HOP, compute_log_mel
from dpngram.recordings.decoding.audio import read_spans
from dpngram.runtime.pool import Pool
from dpngram.settings import Settings, override_settings
from dpngram_kernels.cuda import transformer
from support.gpu_fixtures import ON_CURRENT_GPUS
from support.runs import read_terms_csv
from support.whisper_model import write_random_whisper

pytest_plugins = ["support.gpu_fixtures"]

WIDTH = 64


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return write_random_whisper(tmp_path_factory.mktemp("models") / "random", WIDTH, head_count=2)


@pytest.fixture(scope="module")
def encoder(model_directory):
    return WhisperEncoder(str(model_directory), 0, use_gpu=False)


@pytest.fixture(scope="module")
def samples(sample_directory):
    return next(read_spans(str(sample_directory / "market.opus"), [(0, 30)]))


def resolve_location(location, layer=0):
    values = {"features.source": str(location), "features.layer": layer}
    return resolve_source(override_settings(Settings(), values)).features.source


def test_log_mel_equals_that_of_transformers_apart_from_gain_and_one_frame(samples):
    transformers = pytest.importorskip("transformers", reason="needs the extra 'encoder'")
    expected = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16_000).input_features[0].T
    actual = compute_log_mel(samples, 80)
    assert actual.shape == (len(samples) // MEL_HOP, 80)
    np.testing.assert_allclose(actual[2:-3] - actual.max(), expected[3:-2] - expected.max(), atol=2e-3)


def test_layers_equal_those_of_transformers(model_directory, encoder, samples):
    torch = pytest.importorskip("torch", reason="needs the extra 'encoder'")
    from safetensors.torch import load_file
    from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

    reference, weights = (
        WhisperEncoder(WhisperConfig.from_pretrained(model_directory)).eval(),
        load_file(model_directory / "model.safetensors"),
    )
    reference.load_state_dict({name.removeprefix("model.encoder."): array for name, array in weights.items()})
    reference.layer_norm, log_mel = torch.nn.Identity(), compute_log_mel(samples, 80)
    with torch.inference_mode():
        expected = reference(
            torch.from_numpy(log_mel.T.copy())[None], output_hidden_states=True
        ).hidden_states
    np.testing.assert_allclose(
        encoder.network.encode_windows(log_mel, np.array([1500]))[0][1:], torch.cat(expected[1:]), atol=0.01
    )


def test_cached_padding_is_closer_to_real_padding_than_none_is(encoder, samples, monkeypatch):
    def encode_start(log_mel):
        return encoder.network.encode_windows(log_mel, np.array([len(log_mel) // 2]))[0][-1][:100]

    log_mel = compute_log_mel(samples[:32_000], 80)
    expected = encode_start(
        np.pad(log_mel, ((0, 3000 - len(log_mel)), (0, 0)), constant_values=log_mel.max() - 2)
    )
    cached = encode_start(log_mel)
    monkeypatch.setattr(encoder.network, "padding", [matrix[:0] for matrix in encoder.network.padding])
    assert np.abs(cached - expected).mean() < np.abs(encode_start(log_mel) - expected).mean() / 3


@pytest.mark.parametrize("sample_count", [1, 320, 321, 16_000])
def test_states_have_a_frame_for_each_20_ms_and_ignore_gain(encoder, samples, sample_count):
    excerpt = samples[16_000 : 16_000 + sample_count]
    states = encoder.compute_states(excerpt)
    assert states.shape == (-(-sample_count // 320), 4 * WIDTH)
    np.testing.assert_allclose(encoder.compute_states(excerpt / 64), states, atol=0.01)


@ON_CURRENT_GPUS
def test_a_gpu_is_close_to_a_cpu_and_a_window_is_independent_of_its_batch(
    gpu, samples, tmp_path, monkeypatch
):
    model, rng = str(write_random_whisper(tmp_path / "model", position_count=120)), np.random.default_rng(0)
    on_cpu, on_gpu = (WhisperEncoder(model, 0, use_gpu) for use_gpu in (False, True))
    assert on_gpu.network.backend is transformer
    windows = np.split(samples[16_000:48_000], [320, 9000, 30_000])
    log_mels = [compute_log_mel(window, 80) for window in windows]
    mean, matrix = rng.normal(size=4 * WIDTH), rng.normal(0, 1 / 16, (4 * WIDTH, 50))
    arguments = np.concatenate(log_mels), np.array([len(log_mel) // 2 for log_mel in log_mels]), mean, matrix
    together = on_gpu.project_windows(*arguments)
    expected = (np.concatenate([*map(on_cpu.compute_states, windows)]) - mean) @ matrix
    np.testing.assert_allclose(together, expected, atol=0.02)
    monkeypatch.setattr(transformer, "MAX_BATCH_ROWS", 1)
    np.testing.assert_array_equal(on_gpu.project_windows(*arguments), together)


def test_blocks_that_gpu_workers_encode_from_spectrograms_are_close_to_those_from_audio(
    model_directory, excerpts, cluster_options, tmp_path, monkeypatch
):
    """The heads of this model are too narrow for a GPU, so its batches run on the CPU's backend."""
    options = {
        "features": model_directory,
        "until": "features",
        "settings": {"job.block": 10},
        **cluster_options,
    }
    expected = load_wide_speech(dpngram.discover(excerpts, tmp_path / "cpu", **options))
    monkeypatch.setattr(Pool, "gpu_workers", Pool.workers)
    run = dpngram.discover(excerpts, tmp_path / "gpu", **options)
    actual = load_wide_speech(run)
    errors = np.abs(actual.frames.astype(int) - expected.frames)  # from the spectrograms' float16
    assert errors.max() <= 2
    assert 0 < errors.mean() < 0.3
    np.testing.assert_equal(replace(actual, frames=expected.frames).columns(), expected.columns())
    assert not run.store.list_entries("blocks/spectrograms")

    run.store.delete(run.store.list_entries(run.entries.wide_blocks)[0])
    for index in range(len(run.layout.block_ids)):
        batched_encoding.run_task(WhisperSource(run), index)  # with no stored input
    np.testing.assert_array_equal(load_wide_speech(run).frames, actual.frames)


def test_later_settings_never_encode_again(model_directory, excerpts, cluster_options, tmp_path, monkeypatch):
    options = {"features": model_directory, **cluster_options}
    run = dpngram.discover(excerpts, tmp_path / "run", **options)
    assert has_wide_frames(run)
    assert not run.store.list_entries("blocks/encoded")

    monkeypatch.setattr(WhisperEncoder, "compute_states", lambda *_: pytest.fail("encoded again"))
    settings = {
        "features.step": 3,
        "features.smoothing": 0.05,
        "features.offset_share": 0.7,
        "matches.best": 4,
        "terms.threshold": 3,
    }
    rerun = dpngram.discover(excerpts, tmp_path / "run", settings=settings, **options)
    assert rerun.entries.wide_blocks == run.entries.wide_blocks
    assert rerun.entries.blocks != run.entries.blocks


def test_workers_share_the_encoding_of_a_block_that_extends_a_run(
    model_directory, sample_directory, cluster_options, tmp_path, monkeypatch
):
    paths = sorted(sample_directory.glob("*.opus"))
    options = {"features": model_directory, "until": "features", "settings": {"features.sample": 10}}
    dpngram.discover(paths[:2], tmp_path / "run", **options, **cluster_options)
    batches, encode_parts = [], stored_vectors._encode_parts
    monkeypatch.setattr(
        stored_vectors,
        "_encode_parts",
        lambda source, parts: batches.append(parts) or encode_parts(source, parts),
    )
    monkeypatch.setattr(Pool, "thread_count", 4)
    run = dpngram.discover(paths, tmp_path / "run", **options, **cluster_options)
    assert len(run.layout.block_ids) == 2
    assert len(batches) > 1
    assert sorted(key for parts in batches for key in parts.keys) == sorted(
        run.layout.get_block_parts(1).keys
    )


def test_frames_and_terms_are_independent_of_the_block_size(
    model_directory, sample_directory, cluster_options, tmp_path
):
    options = {"features": model_directory, **cluster_options}
    runs = [
        dpngram.discover(
            sample_directory / "market.opus", tmp_path / str(size), settings={"job.block": size}, **options
        )
        for size in (15, 600)
    ]
    assert len(runs[0].layout.block_ids) > len(runs[1].layout.block_ids) == 1
    np.testing.assert_array_equal(*(load_wide_speech(run).frames for run in runs))
    assert len(runs[0].occurrences) > 10
    assert read_terms_csv(runs[0]) == read_terms_csv(runs[1])


def test_an_unreachable_hub_is_an_error_that_gives_both_alternatives(excerpts, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "cache"),
        }
        command = (
            sys.executable,
            "-m",
            "dpngram",
            "discover",
            excerpts,
            "--out",
            tmp_path / "run",
            "--features=whisper-base",
        )
        result = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=60
        )
    (line,) = result.stderr.splitlines()
    assert "hf download openai/whisper-base --local-dir" in line
    assert "--features mfcc" in line
    assert not (tmp_path / "run").exists()


def test_a_layer_beyond_the_model_is_rejected(model_directory):
    with pytest.raises(DpngramError, match=r"features\.layer is 5, but the model has only 4 layers"):
        resolve_location(model_directory, layer=5)


def test_truncated_weights_are_rejected(tmp_path):
    weights = write_random_whisper(tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:50_000])
    with pytest.raises(DpngramError, match=r"cannot load the model .*model\.safetensors"):
        resolve_location(weights.parent)
