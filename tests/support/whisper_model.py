"""A small Whisper encoder with random weights, in Hugging Face's format."""

import json

import numpy as np
from safetensors.numpy import save_file


def write_random_whisper(directory, width=64, layer_count=4, head_count=1, seed=0, position_count=1500):
    """Write the model to `directory`, and return that. Its two output layers together fill a wide frame."""
    rng = np.random.default_rng(seed)
    shapes = {"conv1": (width, 80, 3), "conv2": (width, width, 3), "layer_norm": (width,)}
    for layer in range(layer_count):
        shapes |= {f"layers.{layer}.self_attn.{role}_proj": (width, width) for role in ("q", "k", "v", "out")}
        shapes |= {f"layers.{layer}.{name}_layer_norm": (width,) for name in ("self_attn", "final")}
        shapes |= {f"layers.{layer}.fc1": (2 * width, width), f"layers.{layer}.fc2": (width, 2 * width)}
    weights = {
        "embed_positions.weight": 0.05 * np.sin(np.outer(np.arange(position_count), 0.8 ** np.arange(width)))
    }
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = rng.normal(
            len(shape) == 1, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.1, shape
        )
        if not name.endswith("k_proj"):
            weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    config = {
        "model_type": "whisper",
        "d_model": width,
        "encoder_layers": layer_count,
        "encoder_attention_heads": head_count,
        "encoder_ffn_dim": 2 * width,
        "num_mel_bins": 80,
    }
    directory.mkdir(parents=True)
    (directory / "config.json").write_text(json.dumps(config))
    tensors = {f"model.encoder.{name}": array.astype(np.float32) for name, array in weights.items()}
    save_file(tensors, directory / "model.safetensors")
    return directory
