from pathlib import Path

import pytest

import dpngram

GOLD = Path(__file__).parents[1] / "quality" / "sample.wrd"


@pytest.mark.parametrize("form", ["run", "table", "file"])
def test_a_run_is_scored_against_the_gold_of_its_own_recordings(form, finished_run, tmp_path):
    (larger_gold := tmp_path / "gold.wrd").write_text(GOLD.read_text() + "other 0 100 word\n" * 500)
    source = {
        "run": finished_run,
        "table": finished_run.terms(),
        "file": Path(finished_run.path, "terms.class"),
    }
    scores, expected = (
        dpngram.evaluate(source[form], words=larger_gold),
        dpngram.evaluate(finished_run, words=GOLD),
    )
    assert scores == pytest.approx(expected, nan_ok=True)
    assert expected["coverage"] > 20


def test_a_data_frame_is_refused_since_it_lacks_the_run(finished_run):
    with pytest.raises(dpngram.DpngramError, match="not a DataFrame"):
        dpngram.evaluate(finished_run.terms().to_pandas(), words="gold.wrd")
