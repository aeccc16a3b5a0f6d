import numpy as np

from dpngram.exports import export, spreadsheets
from dpngram.exports.spreadsheets import find_contexts
from dpngram.formats.csv_files import read_csv
from dpngram.labels import actions
from dpngram.run import Terms
from dpngram.terms.spellings import Spellings


def read_rows(path):
    return [row for _, row in read_csv(path, ["term"])]


def test_word_list_has_the_runs_labels_and_a_confirmed_exemplar(labelled_run, tmp_path):
    run, confirmed, word, gloss, note = labelled_run
    path, terms = export(run, "wordlist", tmp_path / "words.csv")[0], run.terms()
    row = read_rows(path)[1]
    assert [row[name] for name in ("label", "gloss", "note", "status", "confirmed_count")] == [
        word,
        gloss,
        note,
        "confirmed",
        "1",
    ]
    assert (row["recording"], float(row["start"]), float(row["end"])) == confirmed
    assert row["speakers"] == ", ".join(sorted({name.title() for name in terms.recording[terms.term == 1]}))
    assert f",'{gloss},rare;' @home," in path.read_text("utf-8")


def test_edited_gloss_is_read_back_and_a_stale_label_is_not(labelled_run, tmp_path):
    run, _, word, _, _ = labelled_run
    path = export(run, "wordlist", tmp_path / "words.csv")[0]
    actions.respell(run.open_labels(), word, "nga")
    path.write_text(path.read_text("utf-8").replace("& <b>cat</b>", "or fox"), "utf-8")
    row = read_rows(export(run, "wordlist", tmp_path / "again.csv", labels=path)[0])[1]
    assert (row["label"], row["gloss"], row["confirmed_count"]) == ("nga", "-dog or fox", "1")


def test_concordance_has_each_occurrence_with_its_sentence(labelled_run, tmp_path):
    run, confirmed, word, gloss, _ = labelled_run
    path, terms = export(run, "concordance", tmp_path)[0], run.terms()
    rows = read_rows(path)
    assert [(int(row["term"]), row["status"]) for row in rows] == list(
        zip(terms.term, terms.status, strict=True)
    )
    (row,) = (row for row in rows if row["status"] == "confirmed")
    name = confirmed.recording
    assert [row[key] for key in ("label", "gloss", "speaker", "translation")] == [
        word,
        gloss,
        name.title(),
        f"about {name}",
    ]
    assert row["left"] or row["right"]
    assert run.terms(path).status.tolist() == terms.status.tolist()


def test_context_stops_at_a_pause_a_recording_and_its_length():
    def make_terms(*rows):
        return Terms.from_rows(
            (term, name, start, start + 1, 0, 0, label, "", "", "") for term, name, start, label in rows
        )

    transcription = make_terms(
        *((index, "a", index, "") for index in range(5)),
        (9, "a", 5, "dog"), (-1, "a", 6, ""), (7, "a", 7.5, "ran"), (8, "a", 10, ""), (3, "b", 11, ""),
    )  # fmt: skip
    left, right = find_contexts(transcription[np.array([5, 8, 9])], transcription)
    assert (left, right) == (["#1 #2 #3 #4", "", ""], ["… ran", "", ""])


def test_suggested_spelling_is_never_a_label(finished_run, tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "load_spellings", lambda run: Spellings.from_rows([("wa", 3)]))
    path = export(finished_run, "wordlist", tmp_path / "words.csv")[0]
    assert [read_rows(path)[0][name] for name in ("suggested_spelling", "label", "status")] == ["wa", "", ""]
    assert set(finished_run.terms(path).label) == {""}
