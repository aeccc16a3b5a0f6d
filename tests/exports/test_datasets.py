import pytest
import soundfile

from dpngram.exports import export
from dpngram.formats.csv_files import read_csv, unescape_formula


def list_expected(run):
    terms = run.terms()
    columns = terms.term.tolist(), terms.label, terms.status, terms.recording, terms.start.tolist()
    return sorted((*row, row[3].title()) for row in zip(*columns, strict=True))


def test_lhotse_loads_and_validates_the_cuts(labelled_run, tmp_path):
    lhotse = pytest.importorskip("lhotse")  # it needs torch

    cuts = lhotse.CutSet.from_file(export(labelled_run.run, "lhotse", tmp_path / "out")[0]).to_eager()
    lhotse.validate(cuts, read_data=True)
    items = [cut.supervisions[0] for cut in cuts]
    rows = [
        (item.term, item.text or "", item.status, item.source_recording, item.source_start, item.speaker)
        for item in items
    ]
    assert sorted(rows) == list_expected(labelled_run.run)
    assert cuts[0].load_audio().shape[1] == round((items[0].source_end - items[0].source_start) * 16000)


def test_datasets_loads_the_audio_folder_as_one_split(labelled_run, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    import datasets

    export(labelled_run.run, "huggingface", tmp_path / "out")
    # Unless it streams the paths, `datasets` needs torchcodec and FFmpeg's shared libraries.
    splits = datasets.load_dataset(
        "audiofolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"), streaming=True
    )
    assert list(splits) == ["train"]
    items = list(splits["train"].cast_column("audio", datasets.Value("string")))
    rows = [
        (
            item["term"],
            unescape_formula(item["label"] or ""),
            item["status"] or "",
            item["recording"],
            item["start"],
            item["speaker"],
        )
        for item in items
    ]
    assert sorted(rows) == list_expected(labelled_run.run)
    assert any(item["label"] for item in items[:3])
    assert soundfile.info(items[0]["audio"]).duration == pytest.approx(items[0]["end"] - items[0]["start"])


def test_clip_index_describes_each_clip(labelled_run, tmp_path):
    files = export(labelled_run.run, "clips", tmp_path / "out")
    rows = [row for _, row in read_csv(tmp_path / "out" / "clips.csv", ["clip"])]
    assert [tmp_path / "out" / row["clip"] for row in rows] == files
    assert [row["gloss"] for row in rows if row["status"] == "confirmed"] == [labelled_run.gloss]
