from xml.etree import ElementTree

import pytest
import soundfile

from dpngram.errors import DpngramError
from dpngram.exports import export
from dpngram.formats.lift import LexicalEntry, build_lift
from dpngram.labels import actions


def test_lift_has_each_labelled_word_with_its_confirmed_clip(labelled_run, tmp_path):
    run, confirmed, word, gloss, note = labelled_run
    path, clip = export(run, "lift", tmp_path / "out", language="mdw-fonipa", gloss_language="fr")
    (entry,) = root = ElementTree.parse(path).getroot()
    assert (path.name, root.tag, root.get("version")) == ("lexicon.lift", "lift", "0.13")
    forms = {form.get("lang"): form.findtext("text") for form in entry.iterfind("lexical-unit/form")}
    assert forms == {"mdw-fonipa": word, "mdw-Zxxx-x-audio": clip.name}
    assert (entry.findtext("sense/gloss[@lang='fr']/text"), entry.findtext("note/form/text")) == (gloss, note)
    assert entry.findtext("sense/note/form/text").startswith("Occurrences: 1 confirmed")
    assert path.parent / "audio" / entry.find("pronunciation/media").get("href") == clip
    assert soundfile.info(clip).duration == pytest.approx(confirmed.end - confirmed.start, abs=0.001)


def test_entry_keeps_its_guid_and_an_inferred_clip_says_so(labelled_run, tmp_path):
    before = ElementTree.parse(export(labelled_run.run, "lift", tmp_path / "a.lift")[0]).getroot()
    actions.label_term(labelled_run.run.open_labels(), 0, "cat")
    after = ElementTree.parse(export(labelled_run.run, "lift", tmp_path / "a.lift")[0]).getroot()
    assert after[0].get("guid") != after[1].get("guid") == before[0].get("guid")
    assert after[0].findtext("pronunciation/media/label/form/text").endswith(", inferred")


def test_control_characters_do_not_break_the_xml(tmp_path):
    build_lift([LexicalEntry("a\x07b", "", "", "", {})], "qaa", "en").write(tmp_path / "a.lift")
    assert ElementTree.parse(tmp_path / "a.lift").findtext("entry/lexical-unit/form/text") == "a b"


def test_unlabelled_run_and_invalid_language_are_reported(finished_run, tmp_path, caplog):
    caplog.set_level("WARNING", "dpngram")
    export(finished_run, "lift", tmp_path)
    assert "no term is labelled" in caplog.text
    with pytest.raises(DpngramError, match="--language must be a language tag"):
        export(finished_run, "lift", tmp_path, language="Mboshi")
