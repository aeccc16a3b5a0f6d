"""The stage on the sample, with shards of seconds in place of hours."""

from dataclasses import replace

import numpy as np
import pytest

import dpngram
from dpngram.features.feature_block import FeatureBlock
from dpngram.segments.blocks import Layout
from dpngram.terms import shards
from dpngram.terms.seed_growth import clustering
from dpngram.terms.stage import open_workspace
from dpngram.terms.workspace import MemoryStore
from support.runs import SMALL_BLOCKS, read_terms_csv

SETTINGS = {"terms.trim": 0.01}  # so that the stored terms are not reused


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_HOURS", 60 / 3600)


def build_layout(hours):
    return Layout.from_rows([(0, 0, 0, 360_000, 0, 0, 0)] * hours)


@pytest.mark.parametrize(
    ("hours", "expected"), [(0, 0), (1, 1), (8, 1), (9, 2), (100, 13), (250, 16), (1000, 63)]
)
def test_the_shard_count_bounds_the_speech_in_a_shard(hours, expected):
    assert shards.count_shards(build_layout(hours)) == expected


@pytest.mark.usefixtures("small_shards")
def test_shards_have_each_segment_once_in_order(finished_run):
    workspace = replace(open_workspace(finished_run), store=MemoryStore())
    workspace.run_steps([shards.BLOCK_STEP, shards.SHARD_STEP])
    speech = workspace.read_each(shards.SHARD_STEP, FeatureBlock)
    expected = FeatureBlock.concatenate(map(finished_run.load_block, finished_run.layout.block_ids))
    assert len(speech) > 1
    np.testing.assert_equal(FeatureBlock.concatenate(speech).columns(), expected.sort_segments().columns())


@pytest.mark.usefixtures("small_shards")
def test_a_failed_job_resumes_its_steps_and_gives_terms_that_blocks_do_not_affect(
    finished_run, run_copy_path, sample_directory, cluster_options, tmp_path, monkeypatch
):
    def raise_error(*_):
        raise dpngram.DpngramError("injected")

    def discover_in_copy():
        return dpngram.discover(
            sample_directory, run_copy_path, settings=SMALL_BLOCKS | SETTINGS, **cluster_options
        )

    expected = dpngram.discover(
        sample_directory, tmp_path / "one-block", settings=SETTINGS, **cluster_options
    )
    with monkeypatch.context() as patches:
        patches.setattr(clustering, "expand_seeds", raise_error)
        with pytest.raises(dpngram.DpngramError, match="injected"):
            discover_in_copy()
    assert len(list(run_copy_path.glob("store.zarr/corpus/clustering-link-*"))) > 1

    monkeypatch.setattr(clustering, "collect_links", raise_error)
    run = discover_in_copy()
    assert read_terms_csv(run) == read_terms_csv(expected)
    assert len(run.occurrences) == pytest.approx(len(finished_run.occurrences), rel=0.15)
    assert not run.store.list_entries("corpus/clustering")
