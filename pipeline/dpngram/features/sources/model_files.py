"""The files of a pretrained model: in a directory, in Hugging Face's cache, or fetched from its hub."""

import json
import socket
from pathlib import Path
from typing import Any

from dpngram.arrays.hashing import compute_digest
from dpngram.errors import DpngramError
from dpngram.storage.output_directory import compute_file_digest

CONFIG_FILE = "config.json"
WEIGHT_PATTERNS = "model*.safetensors*", "pytorch_model*.bin*"  # in order of preference; shards included
MODEL_FAMILIES = {  # by `model_type`
    "whisper": "Whisper",
    "hubert": "HuBERT",
    "wav2vec2": "wav2vec 2.0, XLS-R",
    "wavlm": "WavLM",
}


def list_weight_files(directory: Path) -> list[Path]:
    """Return the weight files in `directory`. The result is empty if it contains no model."""
    candidates = (sorted(directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)
    return next(filter(None, candidates), []) if (directory / CONFIG_FILE).is_file() else []


def locate_model(source: str) -> Path:
    """Return the directory of `source`, an absolute path or a hub name. A cached model needs no network."""
    if not Path(source).is_absolute():
        return _fetch_model(source)
    if not list_weight_files(Path(source)):
        raise DpngramError(f"{socket.gethostname()} cannot see the model in {source}")
    return Path(source)


def read_config(directory: Path, source: str) -> dict[str, Any]:
    """Return the configuration in `directory`, or raise if it is not that of a supported model."""
    try:
        config = dict(json.loads((directory / CONFIG_FILE).read_bytes()))
    except (ValueError, TypeError) as error:
        raise DpngramError(
            f"the {CONFIG_FILE} of {source} is not a valid model configuration ({error})"
        ) from error
    if (family := config.get("model_type")) not in MODEL_FAMILIES:
        raise DpngramError(f"{source} is a {family} model, not one of {', '.join(MODEL_FAMILIES.values())}")
    return config


def select_layer(config: dict[str, Any], layer: int) -> int:
    """Return `layer`, the value of `features.layer`, or if it is 0 the default layer of the model's family."""
    layer_count = int(config.get("encoder_layers") or config.get("num_hidden_layers", 12))
    if layer > layer_count:
        raise DpngramError(f"features.layer is {layer}, but the model has only {layer_count} layers")
    return layer or -(-layer_count * (3 if config["model_type"] == "whisper" else 2) // 4)


def compute_model_digest(source: str, layer: int) -> str:
    """Return a digest of the configuration and weights of model `source`, and of the selected `layer`."""
    config = read_config(directory := locate_model(source), source)
    weight_digests = [compute_file_digest(str(path)) for path in list_weight_files(directory)]
    return compute_digest(config, select_layer(config, layer), weight_digests)


def _fetch_model(name: str) -> Path:
    import huggingface_hub as hub  # which imports its slow HTTP client only if a function needs it

    try:
        cached = hub.try_to_load_from_cache(name, CONFIG_FILE)
        if isinstance(cached, str) and list_weight_files(directory := Path(cached).parent):
            return directory
        # This fails at once, where a download retries for 23 s.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, CONFIG_FILE))
        read_config(Path(hub.hf_hub_download(name, CONFIG_FILE)).parent, name)  # before fetching another kind
        for pattern in WEIGHT_PATTERNS:
            directory = Path(hub.snapshot_download(name, allow_patterns=[CONFIG_FILE, pattern]))
            if list_weight_files(directory):
                return directory
    except DpngramError:
        raise
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise DpngramError(
            f"{name} is not a directory, and {socket.gethostname()} cannot fetch a model of that name ({cause}). "
            f"Run `hf download {name} --local-dir DIRECTORY` where there is a network and pass "
            "`--features DIRECTORY`, or use `--features mfcc`, which needs no model"
        ) from error
    raise DpngramError(f"the model {name} has no PyTorch weights")
