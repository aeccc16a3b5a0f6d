"""The store's arrays, against the Zarr library in both directions."""

import numpy as np
import pytest
import zarr

from dpngram.storage import zarr_arrays
from dpngram.storage.zarr_arrays import decode_array, encode_array

SHAPES = [(), (0,), (0, 3), (3, 0), (1,), (101,), (37, 3), (5, 2, 7)]
DTYPES = ["bool", "int8", "int32", "uint64", "float16", "float64"]


def list_arrays():
    rng = np.random.default_rng(0)
    return [np.asarray(rng.uniform(0, 100, shape[::-1]), dtype).T for shape in SHAPES for dtype in DTYPES]


@pytest.mark.parametrize("compress", [False, True])
def test_zarr_reads_an_encoded_array(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(zarr_arrays, "CHUNK_BYTES", 100)
    for index, array in enumerate(list_arrays()):
        (directory := tmp_path / str(index)).mkdir()
        for name, content in (files := encode_array(array, compress)).items():
            (directory / name).write_bytes(content)
        np.testing.assert_array_equal(zarr.open_array(directory, mode="r")[...], array, strict=True)
        np.testing.assert_array_equal(decode_array(files.__getitem__), array, strict=True)


@pytest.mark.parametrize("compressor", [None, zarr.codecs.ZstdCodec(level=1)])
def test_an_array_that_zarr_wrote_is_decoded(compressor):
    for array in list_arrays():
        zarr.create_array(
            zarr.storage.MemoryStore(files := {}),
            shape=array.shape,
            dtype=array.dtype,
            chunks=(16, *(max(size, 1) for size in array.shape[1:]))[: array.ndim],
            compressors=compressor,
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )[...] = array
        actual = decode_array(lambda name, files=files: files[name].to_bytes())
        np.testing.assert_array_equal(actual, array, strict=True)
        assert actual.flags.writeable
