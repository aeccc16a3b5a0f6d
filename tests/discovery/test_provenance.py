import dpngram


def test_a_fresh_run_records_its_inputs(finished_run, sample_directory):
    provenance = finished_run.summary["provenance"]
    assert provenance["inputs"]["paths"] == [str(sample_directory)]
    assert provenance["inputs"]["files"] == 4
    assert [provenance[key] for key in ("vad", "from", "pairs", "encoder", "transcripts")] == [None] * 5
    assert provenance["calibration"]["source"] is None
    assert provenance["calibration"]["corpus_speech_seconds"] == finished_run.summary["speech_seconds"]
    assert {"dpngram", "python", "numba"} <= provenance["versions"].keys()


def test_the_source_of_a_reused_calibration_outlasts_the_option(
    finished_run, sample_directory, tmp_path, cluster_options
):
    dpngram.discover(sample_directory, tmp_path, from_run=finished_run, until="features", **cluster_options)
    provenance = dpngram.discover(sample_directory, tmp_path, **cluster_options).summary["provenance"]
    assert provenance["from"] == provenance["calibration"]["source"] == finished_run.path

    (vad := tmp_path / "speech.vad").write_text("market 0 20\n")
    dpngram.discover(sample_directory, tmp_path, vad=vad, until="segments", **cluster_options)
    changed = dpngram.discover(sample_directory, tmp_path, **cluster_options).summary["provenance"]
    assert (changed["vad"]["path"], changed["vad"]["intervals"]) == (str(vad), 1)
    assert changed["calibration"]["source"] is None
    assert changed["calibration"]["digest"] != provenance["calibration"]["digest"]


def test_a_calibration_names_the_run_that_fitted_it(
    finished_run, sample_directory, tmp_path, cluster_options
):
    (sentences := tmp_path / "text.csv").write_text("recording,start,end,translation\nmarket,1,3,two words\n")
    first = dpngram.discover(
        sample_directory, tmp_path / "a", from_run=finished_run, until="matches", **cluster_options
    )
    second = dpngram.discover(
        sample_directory, tmp_path / "b", from_run=first, transcripts=sentences, **cluster_options
    )
    provenance = second.summary["provenance"]
    assert (provenance["from"], provenance["calibration"]["source"]) == (first.path, finished_run.path)
    assert (provenance["transcripts"]["paths"], provenance["transcripts"]["sentences"]) == (
        [str(sentences)],
        1,
    )
