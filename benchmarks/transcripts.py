"""What a few minutes of transcribed sentences give: the figures of docs/draft.md.

    python benchmarks/transcripts.py CORPUS RUN OUT [--minutes 10] [--seed 0] [--workers 2]

CORPUS has audio/, gold.wrd and gold.phn, and RUN is a run of it, whose stages are reused. The sentences are
those of CORPUS/sentences.csv, or else the gold words between pauses. Some are drawn at random, OUT becomes a run
with them, and the draft is scored on all the others.
"""

import argparse
import csv
import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

import dpngram
from dpngram.arrays.indexing import group_rows
from dpngram.arrays.intervals import find_best_matches
from dpngram.asr.entries import load_aligned_words
from dpngram.asr.orthography import normalize_for_cer
from dpngram.asr.spotting import find_typed_word
from dpngram.evaluation import evaluate, score_terms, select_repeated
from dpngram.evaluation.measures import count_boundary_hits
from dpngram.evaluation.timeline import Timeline, assign_recording_indices
from dpngram.evaluation.word_list import MIN_IOU, TOP_TERM_COUNT
from dpngram.formats.annotations import read_intervals
from dpngram.formats.csv_files import write_csv
from dpngram.formats.intervals import Intervals
from dpngram.formats.phone_labels import SILENCE_LABEL
from dpngram.terms.spellings import load_spellings

MIN_PAUSE, MIN_SENTENCE_DURATION, BOUNDARY_TOLERANCE = 0.25, 2, 0.04  # seconds
QUERY_COUNT, HIT_COUNT = 50, 5


def read_sentences(corpus, gold):
    if (path := corpus / "sentences.csv").exists():
        with path.open(encoding="utf-8", newline="") as stream:
            rows = csv.DictReader(stream)
            return Intervals.from_rows(
                [row[key] for key in ("recording", "start", "end", "text")] for row in rows
            )
    rows = []
    for recording, words in gold.group_by_recording().items():
        first, start = 0, 0
        for index, pause in enumerate(np.r_[words.start[1:] - words.end[:-1], MIN_PAUSE]):
            if pause >= MIN_PAUSE and words.end[index] - start > MIN_SENTENCE_DURATION:
                end = round(words.end[index] + pause / 2, 2)
                rows.append((recording, start, end, " ".join(words.label[first : index + 1])))
                first, start = index + 1, end
    return Intervals.from_rows(rows)


def split_by_sentence(words, sentences):
    """Return the words whose midpoints are in each of `sentences`."""
    by_recording, parts = words.group_by_recording(), []
    for recording, start, end, _ in sentences.rows():
        part = by_recording.get(recording, words[:0])
        parts.append(part[slice(*np.searchsorted((part.start + part.end) / 2, [start, end]))])
    return parts


def measure_error_rate(draft, sentences):
    expected = [*map(normalize_for_cer, sentences.label)]
    actual = [normalize_for_cer(" ".join(words.label)) for words in split_by_sentence(draft, sentences)]
    return 100 * sum(map(Levenshtein.distance, expected, actual)) / sum(map(len, expected))


def measure_inner_boundary_f(words, gold, sentences):
    """Score the boundaries between the words of each sentence. One with a pause is the middle of the pause."""
    hit_count = total_count = 0
    for parts in zip(split_by_sentence(words, sentences), split_by_sentence(gold, sentences), strict=True):
        actual, expected = (1j * (part.end[:-1] + part.start[1:]) / 2 for part in parts)
        hit_count += count_boundary_hits(actual, expected, BOUNDARY_TOLERANCE)
        total_count += len(actual) + len(expected)
    return 200 * hit_count / total_count


def find_gold_labels(intervals, gold):
    """Return the gold word that each of `intervals` matches, or ""."""
    indices = assign_recording_indices(intervals, gold)
    queries, words = (Timeline.from_intervals(table, indices) for table in (intervals, gold))
    labels = np.full(len(intervals), "", object)
    rows = find_best_matches(words.start, words.end, queries.start, queries.end, min_iou=MIN_IOU)
    labels[queries.source_row] = np.r_[words.label, [""]][rows]
    return labels


def measure_spelling_accuracy(run, gold):
    """Return the percentage of the largest terms whose spelling is within one letter of their main word."""
    occurrences, spellings = select_repeated(run.terms()), load_spellings(run).spelling
    labels, is_close = find_gold_labels(occurrences, gold), []
    for term, rows in sorted(group_rows(occurrences.label).items(), key=lambda item: -len(item[1]))[
        :TOP_TERM_COUNT
    ]:
        words = [word for word, _ in Counter(labels[rows]).most_common() if word]
        is_close.append(
            bool(words) and Levenshtein.distance(*map(normalize_for_cer, (words[0], spellings[term]))) <= 1
        )
    return 100 * np.mean(is_close)


def measure_search_precision(run, gold, transcribed):
    """Search for the most frequent words of five letters or more that no transcribed sentence has."""
    known = {normalize_for_cer(word) for text in transcribed.label for word in text.split()}
    counts = Counter(map(normalize_for_cer, gold.label)).most_common()
    precisions = []
    for word, count in [(word, count) for word, count in counts if len(word) >= 5 and word not in known][
        :QUERY_COUNT
    ]:
        hits = find_typed_word(run, word, min(count, HIT_COUNT))
        labels = find_gold_labels(convert_words(run, hits), gold) if len(hits) else []
        precisions.append([*map(normalize_for_cer, labels)].count(word) / min(count, HIT_COUNT))
    return 100 * np.mean(precisions)


def convert_words(run, words):
    return Intervals(*run.convert_to_seconds(words.recording, words.start, words.end), words.word)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("corpus", "run", "out"):
        parser.add_argument(name, type=Path)
    for name, default in (("--minutes", 10), ("--seed", 0), ("--workers", 2)):
        parser.add_argument(name, type=int, default=default)
    arguments = parser.parse_args()
    gold, phones = (read_intervals(arguments.corpus / name) for name in ("gold.wrd", "gold.phn"))
    gold = gold[gold.label != SILENCE_LABEL]
    sentences = read_sentences(arguments.corpus, gold)
    sentences = sentences[np.random.default_rng(arguments.seed).permutation(len(sentences))]
    is_transcribed = np.cumsum(sentences.end - sentences.start) < 60 * arguments.minutes
    transcribed, others = sentences[is_transcribed], sentences[~is_transcribed]
    with tempfile.TemporaryDirectory() as directory:
        with (path := Path(directory, "sentences.csv")).open("w", encoding="utf-8", newline="") as stream:
            write_csv(stream, ["recording", "start", "end", "text"], transcribed.rows())
        options = {"from_run": arguments.run, "transcripts": path, "workers": arguments.workers}
        run = dpngram.discover(arguments.corpus / "audio", arguments.out, **options)

    draft = read_intervals(arguments.out / "draft.wrd")
    draft_words, other_words = (
        Intervals.concatenate(split_by_sentence(words, others)) for words in (draft, gold)
    )
    segmentation = score_terms(replace(draft_words, label=np.arange(len(draft_words))), phones, other_words)
    clustered = run.replace_entries(occurrences=run.entries.clustered_occurrences)
    word_f_before, word_f = (
        evaluate(source, words=arguments.corpus / "gold.wrd")["word_f"] for source in (clustered, run)
    )
    figures = {
        "character_error_rate": measure_error_rate(draft, others),
        "held_back_error_rate": run.summary["character_error_rate"],
        "draft_boundary_f": segmentation["boundary_f"],
        "draft_token_f": segmentation["token_f"],
        "aligned_boundary_f": measure_inner_boundary_f(
            convert_words(run, load_aligned_words(run)), gold, transcribed
        ),
        "spellings_within_one_letter": measure_spelling_accuracy(run, gold),
        "word_f_without_sentences": word_f_before,
        "word_f": word_f,
        "new_word_search_precision": measure_search_precision(run, gold, transcribed),
        "misfit_sentences": len(run.summary["misfit_sentences"]),
    }
    print(
        json.dumps({key: round(float(value), 1) for key, value in figures.items()} | run.summary["seconds"])
    )


if __name__ == "__main__":
    main()
