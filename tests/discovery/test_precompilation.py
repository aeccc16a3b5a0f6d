import subprocess
from unittest.mock import MagicMock

import numba
import pytest

from dpngram.discovery import precompilation
from dpngram.discovery.demo import SAMPLE_DIRECTORY
from dpngram.discovery.request import build_request


@pytest.fixture
def list_started_steps(tmp_path, monkeypatch):
    """Return a function that lists the steps of each process that a job starts, with an empty cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def list_steps(**arguments):
        request = build_request(SAMPLE_DIRECTORY, tmp_path / "run", {"features": "mfcc", **arguments})
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", start_process := MagicMock())
            with precompilation.precompile_kernels(request):
                return [call.args[0][4:] for call in start_process.call_args_list]

    return list_steps


def test_each_step_has_input_for_all_of_its_kernels():
    assert len(precompilation.compile_search().scores)
    assert len(precompilation.compile_word_lattice())
    assert len(precompilation.compile_seed_growth())


def test_only_a_local_job_with_spare_cores_starts_processes(list_started_steps):
    assert list_started_steps(workers=1) == list_started_steps(scheduler_file="scheduler.json") == []
    assert list_started_steps(workers=2) == [["compile_seed_growth", "compile_search"]]
    assert list_started_steps(workers=8) == [["compile_seed_growth"], ["compile_search"]]


def test_a_finished_step_is_not_started_again(list_started_steps):
    precompilation.run_step("compile_search")
    assert list_started_steps(workers=2) == [["compile_seed_growth"]]
