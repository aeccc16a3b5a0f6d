"""The code of docs/study.md, on the sample."""

import re
import shutil
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parent


def test_the_study_page_builds_a_cross_speaker_training_set(
    sample_directory, cluster_options, tmp_path, monkeypatch
):
    (corpus := tmp_path / "corpus").mkdir()
    files = sorted(sample_directory.glob("*.opus"))
    (corpus / "wav.scp").write_text("".join(f"{file.stem} {file}\n" for file in files))
    (corpus / "utt2spk").write_text(
        "".join(f"{file.stem} s{index % 2}\n" for index, file in enumerate(files))
    )
    shutil.copy(TESTS / "quality" / "sample.phn", corpus / "gold.phn")
    code = re.search(r"```python\n(.*?)```", (TESTS.parent / "docs" / "study.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    with cluster_options["client"].as_current():
        exec(code, variables := {})

    assert len(variables["rows"]) == 6
    assert variables["run"].summary["cells_computed"] == 0
    assert (variables["pairs"].a_speaker != variables["pairs"].b_speaker).all()
    inputs, targets = np.load("pairs.npz").values()
    assert inputs.shape == targets.shape
    assert len(inputs) > 500
    assert np.mean(np.sum(inputs * targets, axis=1)) > 2 * np.mean(np.sum(inputs * targets[::-1], axis=1))
    assert Path("dataset/cuts.jsonl.gz").is_file()
