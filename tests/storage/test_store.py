from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import zarr

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Arrays, Float32, Id, Text
from dpngram.storage.store import CorruptEntryError, Store, get_replica_name


@dataclass(frozen=True, eq=False)
class Record(Arrays):
    id: Id
    name: Text
    matrix: Float32
    number: Float32


RECORD = Record([2**64 - 1, 0], ["ŋ a", "\udcff"], np.arange(6).reshape(2, 3), 0.1)
ZEROS = Record([0], [""], np.zeros((1, 3)), 0)
EMPTY = Record([], [], np.zeros((0, 3)), 0)


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("record", [RECORD, ZEROS, EMPTY])
def test_an_entry_is_read_as_written(tmp_path, record, compact):
    Store(str(tmp_path)).write("group/record", record, compact=compact)
    assert compute_digest(Store(str(tmp_path)).read("group/record", Record)) == compute_digest(record)


@dataclass(frozen=True, eq=False)
class Numbers(Arrays):
    id: Id
    matrix: Float32


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("record", [RECORD, EMPTY])
@pytest.mark.parametrize("is_local", [False, True])
def test_a_mapped_entry_equals_a_read_one_and_cannot_change_the_store(tmp_path, record, compress, is_local):
    store = Store(str(tmp_path) if is_local else f"memory://{tmp_path.name}")
    store.write("group/record", record, compress=compress)
    actual = store.read_mapped("group/record", Numbers)
    assert compute_digest(actual) == compute_digest(Numbers(record.id, record.matrix))
    assert isinstance(actual.matrix.base, np.memmap) == (is_local and not compress and record is RECORD)
    actual.matrix[:] = -1
    assert store.is_intact("group/record")


def alter_digit(path):
    data = path.read_bytes()
    path.write_bytes(
        data.replace(b'ums": {"id": "', b'ums": {"id": "0') if b"ums" in data else data[:-1] + b"7"
    )


@pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_bytes(b""), alter_digit])
def test_corruption_of_any_file_is_detected_and_the_entry_is_recomputed(tmp_path, corrupt):
    store = Store(str(tmp_path))
    store.write("record", RECORD)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        corrupt(path)
        with pytest.raises(CorruptEntryError):
            store.read("record", Record)
        store.get_or_compute("record", Record, lambda: RECORD)
        assert store.is_intact("record")


def test_an_entry_is_copied_from_the_source_and_not_computed(tmp_path):
    Store(str(tmp_path / "a")).write("group/record", RECORD)
    Store(str(tmp_path / "b"), str(tmp_path / "a")).get_or_compute("group/record", Record, pytest.fail)
    assert compute_digest(Store(str(tmp_path / "b")).read("group/record", Record)) == compute_digest(RECORD)


def test_a_version_survives_corruption_and_an_incomplete_one_falls_back_to_the_previous(tmp_path):
    store = Store(str(tmp_path))
    first, second = store.write_version("group/record", RECORD), store.write_version("group/record", ZEROS)
    assert store.write_version("group/record", ZEROS) == store.find_latest_version("group/record") == second
    (tmp_path / second / "zarr.json").unlink()
    assert store.find_latest_version("group/record") == get_replica_name(second)
    (tmp_path / get_replica_name(second) / "zarr.json").unlink()
    assert store.find_latest_version("group/record") == first


@pytest.mark.filterwarnings("error")
def test_plain_zarr_opens_all_of_a_run(finished_run):
    arrays = dict(zarr.open_group(finished_run.store.path, mode="r").members(max_depth=None))
    assert arrays[f"{finished_run.entries.matches}/score"][:].tolist() == finished_run.matches.score.tolist()
