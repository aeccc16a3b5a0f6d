"""`dpngram labels --save`: a backup has everything, and a labels file says what it lacks."""

import re
from zipfile import ZipFile

import pytest

import dpngram
from dpngram.errors import DpngramError
from dpngram.labels import actions
from dpngram.labels.history import list_history, list_orphans
from dpngram.labels.saving import save_labels
from dpngram.labels.sources import add_labels
from dpngram.recordings.decoding import libopus
from support.labels import get_span, import_rows, list_words, open_state
from support.recordings import encode_media, load_sample_speech


@pytest.fixture
def edited_state(state):
    actions.label_term(state, 0, "dog", [get_span(1)])
    actions.reject(state, get_span(5), "dog")
    actions.move_edges(state, get_span(7), 7.1, 8)
    actions.join(state, [1, 2])
    actions.correct_sentence(state, get_span(1, 6), "a dog")
    actions.label_span(state, get_span(20), "cat")
    actions.hide(state, state.view.term_by_label["cat"])
    return state


def test_a_backup_restores_the_whole_log(edited_state, finished_run, tmp_path):
    path = tmp_path / "backup.zip"
    assert save_labels(edited_state, path) == 7
    assert add_labels(edited_state, path) == 0
    other = open_state(finished_run)
    other.is_persistent = False
    assert add_labels(other, path) == 7
    assert list_words(other) == list_words(edited_state)
    assert list(list_history(other).rows()) == list(list_history(edited_state).rows())
    with pytest.raises(DpngramError, match="has not stored"):
        save_labels(other, path)


def test_a_labels_file_warns_of_what_it_lacks(edited_state, tmp_path, caplog):
    caplog.set_level("WARNING", "dpngram")
    save_labels(edited_state, tmp_path / "labels.csv")
    assert (
        "rejections, moved edges, joins of unlabelled terms, corrected sentences, hidden words;"
        in caplog.text
    )


def test_other_kinds_of_file_are_refused(state, tmp_path):
    with pytest.raises(DpngramError, match="--save must be"):
        save_labels(state, tmp_path / "labels.txt")
    ZipFile(path := tmp_path / "other.zip", "w").close()
    with pytest.raises(DpngramError, match="has no labels/changes/"):
        add_labels(state, path)
    path.write_text("recording,start,end,label")
    with pytest.raises(DpngramError, match="not an intact ZIP file"):
        add_labels(state, path)


@pytest.mark.parametrize("has_digest", [True, False])
def test_a_saved_file_applies_to_a_new_run_whose_decoder_rounds_differently(
    tmp_path, cluster_options, monkeypatch, has_digest
):
    def discover(name):
        return dpngram.discover(tmp_path / "audio", tmp_path / name, features="mfcc", **cluster_options)

    for name in ("market", "school"):  # at this bit rate Opus uses its floating-point layer
        encode_media(
            tmp_path / f"audio/{name}.opus", load_sample_speech(name)[:160_000], "libopus", bit_rate=96_000
        )
    with monkeypatch.context() as patch:
        patch.setattr(libopus, "_load_library", lambda: None)
        old_state = open_state(discover("old"))
    import_rows(old_state, tmp_path / "in.csv", [("market", 1, 2, "kept"), ("school", 1, 2, "edited")])
    save_labels(old_state, path := tmp_path / "saved.csv")
    if not has_digest:
        path.write_text(re.sub("-[0-9a-f]{16}", "", path.read_text("utf-8")), "utf-8")
    encode_media(tmp_path / "audio/school.opus", load_sample_speech("school")[8000:160_000], "libopus")

    state = open_state(discover("new"))
    assert not set(state.recordings.id) & set(old_state.recordings.id)
    add_labels(state, path)
    assert "kept" in list_words(state)
    assert "edited" not in list_words(state)
    assert len(list_orphans(state)) > 0
