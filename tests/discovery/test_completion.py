"""A rerun with nothing to do starts no cluster."""

import os
import shutil
from contextlib import contextmanager

import pytest

import dpngram
from dpngram.discovery import api
from dpngram.labels.actions import label_span
from dpngram.labels.edits import Span


def test_only_a_change_starts_a_cluster(
    run_copy_path, sample_directory, tmp_path, cluster_options, monkeypatch, capsys
):
    @contextmanager
    def connect_shared_pool(_, *arguments):
        starts.append(1)
        with connect_pool(cluster_options, *arguments) as pool:
            yield pool

    def count_starts(**options):
        starts.clear()
        run = dpngram.discover(audio, run_copy_path, quiet=True, **options)
        assert (run.summary["cells_computed"], run.summary["tiles_reused"]) == (0, run.summary["tiles"])
        return len(starts)

    def corrupt_entry():
        path = next(run_copy_path.glob("store.zarr/transcriptions/*/zarr.json"))
        status = path.stat()
        path.write_bytes(path.read_bytes().replace(b'"start"', b'"stArt"'))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    starts, connect_pool, audio = [], api.connect_pool, shutil.copytree(sample_directory, tmp_path / "audio")
    store = (run_copy_path / "store.zarr").rename(tmp_path / "scratch")
    (run_copy_path / "store.zarr").symlink_to(store)
    monkeypatch.setattr(api, "connect_pool", connect_shared_pool)
    assert [count_starts() for _ in range(3)] == [1, 0, 0]
    for change in [
        corrupt_entry,
        (run_copy_path / "report.html").unlink,
        (audio / "market.opus").touch,
        lambda: label_span(dpngram.Run.open(run_copy_path).open_labels(), Span("market", 1, 1.5), "word"),
    ]:
        change()
        assert [count_starts(), count_starts()] == [1, 0]
    assert [count_starts(settings={"terms.trim": 0}), count_starts()] == [1, 0]
    (vad := tmp_path / "speech.vad").write_text("market 0 20\nunknown 0 1\n")
    dpngram.discover(audio, run_copy_path, vad=vad, quiet=True)
    assert "such as unknown" in (warnings := capsys.readouterr().err)
    assert (count_starts(), capsys.readouterr().err) == (0, warnings)
    (run_copy_path / "terms.csv").write_text("edited")
    with pytest.raises(dpngram.DpngramError, match="has been changed"):
        count_starts()
