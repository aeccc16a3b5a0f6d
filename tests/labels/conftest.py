import pytest

from dpngram import Run
from support.labels import open_state


@pytest.fixture
def run(run_copy_path):
    return Run.open(run_copy_path)


@pytest.fixture
def state(run):
    return open_state(run)
