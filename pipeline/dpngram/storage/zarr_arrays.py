"""The files of one Zarr v3 array, which is chunked along its first axis only.

Zarr reads them as its own. Its array API is not used, since it costs 1 to 2 ms a call: many times the work
for most of the store's arrays.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

CHUNK_BYTES = 2**25
METADATA_FILE = "zarr.json"
CODEC = Zstd(level=1)
CODEC_METADATA = [
    {"name": "bytes", "configuration": {"endian": "little"}},
    {"name": "zstd", "configuration": {"level": CODEC.level, "checksum": False}},
]


def encode_array(array: NDArray[Any], compress: bool) -> dict[str, bytes]:
    """Return the content of each file of `array`, by name. Without `compress`, it is one chunk."""
    rows = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))  # a scalar becomes one row
    chunk_length = -(-len(rows) // (-(-rows.nbytes // CHUNK_BYTES) if compress and rows.size else 1)) or 1
    chunk_shape = [chunk_length, *(max(size, 1) for size in rows.shape[1:])][: array.ndim]
    metadata = {
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": array.dtype.type(0).item(),
        "codecs": CODEC_METADATA[: 1 + compress],
        "zarr_format": 3,
        "node_type": "array",
    }
    files = {METADATA_FILE: json.dumps(metadata).encode()}
    for index, first in enumerate(range(0, len(rows) if rows.size else 0, chunk_length)):
        chunk = rows[first : first + chunk_length]
        if len(chunk) < chunk_length:
            chunk = np.concatenate([chunk, np.zeros_like(rows[: chunk_length - len(chunk)])])
        files[_name_chunk(index, array.ndim)] = CODEC.encode(chunk) if compress else chunk.tobytes()
    return files


def decode_array(read_file: Callable[[str], bytes]) -> NDArray[Any]:
    """Return the array whose files `read_file` returns by name."""
    shape, dtype, chunk_shape, is_compressed = _parse_metadata(read_file(METADATA_FILE))
    if 0 in shape:
        return np.empty(shape, dtype)
    length, chunk_length = (shape[0], chunk_shape[0]) if shape else (1, 1)
    chunks = np.empty((-(-length // chunk_length), chunk_length, *shape[1:]), dtype)
    for index, chunk in enumerate(chunks):
        content = read_file(_name_chunk(index, len(shape)))
        if is_compressed:
            CODEC.decode(content, chunk)
        else:
            chunk[:] = np.frombuffer(content, dtype).reshape(chunk.shape)
    return chunks.reshape(-1, *shape[1:])[:length].reshape(shape)


def map_array(directory: Path) -> NDArray[Any]:
    """Return a copy-on-write mapping of an array. Raise `ValueError` unless it is one uncompressed chunk."""
    shape, dtype, chunk_shape, is_compressed = _parse_metadata((directory / METADATA_FILE).read_bytes())
    if is_compressed or chunk_shape != shape:
        raise ValueError(f"{directory} is not one uncompressed chunk")
    return np.memmap(directory / _name_chunk(0, len(shape)), dtype, "c", shape=tuple(shape))


def _parse_metadata(content: bytes) -> tuple[list[int], np.dtype[Any], list[int], bool]:
    """Return the shape, the dtype, the shape of a chunk, and whether chunks are compressed."""
    metadata = json.loads(content)
    dtype, grid = np.dtype(metadata["data_type"]).newbyteorder("<"), metadata["chunk_grid"]["configuration"]
    if dtype.kind not in "biuf" or 0 in grid["chunk_shape"]:
        raise ValueError(f"invalid data_type {dtype} or chunk_shape {grid['chunk_shape']}")
    return metadata["shape"], dtype, grid["chunk_shape"], len(metadata["codecs"]) > 1


def _name_chunk(index: int, dimension_count: int) -> str:
    return ".".join(["c", str(index), *"0" * dimension_count][: dimension_count + 1])
