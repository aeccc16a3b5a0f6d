import random
from collections import Counter
from types import SimpleNamespace

import pytest

from dpngram.features.batched_encoding import BLOCKS_PER_WORKER, EncodingPipeline
from dpngram.features.sources.whisper import WhisperSource
from dpngram.runtime.progress import StageProgress
from dpngram.runtime.workers import Worker


@pytest.mark.parametrize("cpu_count", [0, 3])
@pytest.mark.parametrize("seed", range(3))
def test_each_missing_block_is_encoded_once_on_a_gpu_while_others_are_prepared(cpu_count, seed):
    gpu = Worker("gpu", 1, "host:0", "", True, "")
    workers = [gpu, *(Worker(f"cpu{index}", 1, "", "", False, "") for index in range(cpu_count))]
    pool = SimpleNamespace(
        workers=workers, gpu_workers=[gpu], search_workers=[gpu], thread_count=len(workers)
    )
    stage, rng, missing = StageProgress("encode", 300), random.Random(seed), set(range(300)) - {5, 6, 299}
    pipeline = EncodingPipeline(pool, WhisperSource(None), 300, stage)
    running, stored, encoded, max_stored_count = [], set(), Counter(), 0
    while pipeline.has_pending_tasks() or running:
        for worker in workers:
            while task := pipeline.take_task(worker, sum(owner is worker for _, owner in running)):
                assert (worker is gpu) == (task.stage == "encode" or not cpu_count)
                running.append((task, worker))
        weights = [1 if task.stage == "encode" else 20 for task, _ in running]  # so that a backlog builds up
        task, worker = running.pop(rng.choices(range(len(running)), weights)[0])
        if rng.random() < 0.1:
            pipeline.on_task_lost(task, worker, False)
        elif task.stage == "encode":
            stored.remove(task.tag)
            encoded[task.tag] += 1
            pipeline.on_task_done(task, None, worker)
        else:
            stored |= {task.tag} & missing
            pipeline.on_task_done(task, task.tag in missing, worker)
        max_stored_count = max(max_stored_count, len(stored))
    assert (encoded, stage.done) == (Counter(missing), 300)
    assert max_stored_count <= BLOCKS_PER_WORKER * len(workers)
