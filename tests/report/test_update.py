import dpngram
from dpngram.discovery.output_files import update_outputs
from dpngram.labels import actions
from dpngram.report.entries import list_required_entries
from support.pages import read_page_clips, read_page_data


def test_report_gets_new_labels_unless_it_could_lose_its_clips(run_copy_path):
    run, path = dpngram.Run.open(run_copy_path), run_copy_path / "report.html"
    clips = read_page_clips(path)
    actions.label_term(run.open_labels(), 0, "first")
    update_outputs(run)
    assert read_page_data(path)["terms"]["label"][0] == "first" and read_page_clips(path) == clips

    run.store.delete(*list_required_entries(run))
    actions.label_term(run.open_labels(), 0, "second")
    update_outputs(run)
    assert read_page_data(path)["terms"]["label"][0] == "first"
