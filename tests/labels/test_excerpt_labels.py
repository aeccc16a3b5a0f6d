"""Labels made on an excerpt that a run leaves out."""

import numpy as np
import pytest
import soundfile

from dpngram import discover
from dpngram.recordings.decoding.audio import read_chunks
from support.elan_files import write_eaf


def test_labels_of_an_excerpt_move_to_the_original(cluster_options, sample_directory, tmp_path):
    samples = np.concatenate(list(read_chunks(str(sample_directory / "market.opus"))))
    (audio_directory := tmp_path / "audio").mkdir()
    soundfile.write(audio_directory / "story.wav", samples, 16_000)
    soundfile.write(audio_directory / "clip.wav", samples[5 * 16_000 : 20 * 16_000], 16_000)
    labels = write_eaf(tmp_path / "notes.eaf", {"./audio/clip.wav": 0})
    run = discover(audio_directory, tmp_path / "run", labels=labels, **cluster_options)
    [(recording, start, end, _)] = run.open_labels().view.confirmed.rows()
    assert (recording, [start, end]) == ("story", pytest.approx([6, 7], abs=0.02))
