"""`search`: query by example or by spelling.

`parsing` resolves a query to spans of audio, and `templates` converts those to frames. `candidates` finds partial
matches with the kernels, `windows` loads the frames around them, and `ranking` aligns the whole template with each.
`spotting` serves interactive review from an index.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from dpngram.arrays.tables import Float32, Float64, Table, Text
from dpngram.formats.intervals import Intervals
from dpngram.labels import match_by_iou
from dpngram.queries.parsing import ParsedQuery, Query, QueryParser, TypedWord, check_hit_count
from dpngram.queries.ranking import RankedHits, find_hits
from dpngram.queries.templates import build_templates
from dpngram.run import Run
from dpngram.storage.paths import AnyPath

EXTRA_CANDIDATE_COUNT = 300  # per template, in addition to `2 * top`
QUERY_BATCH_SIZE = 32  # queries per pass over the blocks


@dataclass(frozen=True, eq=False)
class Hits(Table):
    """Hits by query and descending score. A score is at most about 1, and near 0 for unrelated speech."""

    query: Text
    recording: Text
    start: Float64
    end: Float64
    score: Float32


def search(
    run: AnyPath | Run,
    queries: Query | Sequence[Query],
    top: int = 20,
    labels: AnyPath | None = None,
    tier: str | None = None,
) -> Hits:
    """Return the `top` intervals of `run` that are most similar to each query.

    A query is an audio file, a span as `"story@61.5-62.1"` or `("story", 61.5, 62.1)`, a term by its number or
    label, or a typed word if the run was given transcripts. The file `labels` is added to the run's labels.
    """
    check_hit_count("top", top)
    run = run if isinstance(run, Run) else Run.open(run)
    parsed_queries = iter(QueryParser(run, labels, tier).parse_queries(queries))
    hits = []
    while len(run.layout) and (batch := list(islice(parsed_queries, QUERY_BATCH_SIZE))):
        spoken = [query for query in batch if isinstance(query, ParsedQuery)]
        templates = build_templates(run, spoken)
        spoken_hits = iter(find_hits(run, templates, EXTRA_CANDIDATE_COUNT + 2 * top) if spoken else [])
        for query in batch:
            ranked = (
                next(spoken_hits) if isinstance(query, ParsedQuery) else _find_typed_hits(run, query, top)
            )
            intervals = run.convert_to_seconds(ranked.recording, ranked.start, ranked.end)
            all_hits = Hits(np.full(len(ranked), query.name), *intervals, ranked.score)
            is_denied = match_by_iou(Intervals(*intervals, all_hits.query), query.denied_spans) >= 0
            hits.append(all_hits[~is_denied][:top])
    return Hits.concatenate(hits)


def _find_typed_hits(run: Run, query: TypedWord, top: int) -> RankedHits:
    from dpngram.asr.spotting import find_typed_word

    words = find_typed_word(run, query.text, top + len(query.denied_spans))
    return RankedHits(words.recording, words.start, words.end, words.confidence)
