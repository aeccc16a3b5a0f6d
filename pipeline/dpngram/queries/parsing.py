"""Parsing a query into the spans of audio that it refers to."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from dpngram.arrays.time_units import convert_to_frames
from dpngram.asr.entries import has_model
from dpngram.errors import DpngramError
from dpngram.formats.intervals import Intervals
from dpngram.labels import format_suggestion
from dpngram.queries.labelled_spans import list_denied_spans
from dpngram.run import Run
from dpngram.run.recording_lookup import RecordingLookup
from dpngram.run.search_frames import RecordingSpan
from dpngram.storage.paths import AnyPath, get_filesystem

Query = AnyPath | int | tuple[str, float, float]

SPAN_PATTERN = re.compile(r"(.+)[@:](\d+\.?\d*|\.\d+)-(\d+\.?\d*|\.\d+)", re.DOTALL)
TERM_NUMBER_PATTERN = re.compile(r"(?:term:|#)?([0-9]{1,9})")
NOT_A_WORD_PATTERN = re.compile(r"^label:|[/\\@]|\.\w")  # a mistyped label, path or span is an error
NO_MODEL_MESSAGE = "searching by spelling needs a run that was given --transcripts"
MAX_HITS = 10_000
MAX_QUERY_SECONDS = 10  # of speech in a template
MAX_FILE_SECONDS = 60  # including the silence around the speech
TEMPLATES_PER_TERM = 4  # its highest-scoring occurrences


class AudioFileSpan(NamedTuple):
    """An interval, in seconds, of an audio file that is not in the run."""

    path: str
    start: float
    end: float


@dataclass(frozen=True)
class ParsedQuery:
    name: str
    spans: Sequence[RecordingSpan | AudioFileSpan]
    denied_spans: Intervals = field(default_factory=lambda: Intervals.from_rows([]))  # never hits


class TypedWord(NamedTuple):
    """A query that is searched for by its spelling."""

    name: str
    text: str
    denied_spans: Intervals


def check_hit_count(name: str, count: int) -> None:
    if not 1 <= count <= MAX_HITS:
        raise DpngramError(f"{name} must be from 1 to {MAX_HITS}, not {count}")


def resolve_span(run: Run, recordings: RecordingLookup, name: str, start: float, end: float) -> RecordingSpan:
    """Return the query span from `start` to `end` seconds of the recording `name`."""
    _check_span(name, start, end)
    if (start + end) / 2 > (seconds := run.recordings.seconds[row := recordings.get_row(name)]):
        raise DpngramError(
            f"span {start:g}-{end:g} s is past the end of {name!r}, whose duration is {seconds:.3f} s"
        )
    return RecordingSpan(int(run.recordings.id[row]), convert_to_frames(start), convert_to_frames(end))


def _check_span(name: str, start: float, end: float) -> None:
    if not 0 <= start < end <= start + MAX_QUERY_SECONDS:
        raise DpngramError(
            f"invalid span of {name!r}: start={start:g}, end={end:g};"
            f" expected 0 <= start < end <= start + {MAX_QUERY_SECONDS}"
        )


class QueryParser:
    def __init__(self, run: Run, labels: AnyPath | None = None, tier: str | None = None) -> None:
        self.run, self.recordings = run, RecordingLookup(run)
        self.labels = run.add_labels(labels, tier).view

    def parse_queries(self, queries: Query | Sequence[Query]) -> list[ParsedQuery | TypedWord]:
        match queries:
            case (str(), Real(), Real()) if isinstance(queries, tuple):
                return [self.parse_query(queries)]
            case str() | os.PathLike() | Integral():
                return [self.parse_query(queries)]
        return [*map(self.parse_query, queries)]  # type: ignore[arg-type]

    def parse_query(self, query: Query) -> ParsedQuery | TypedWord:
        if isinstance(query, tuple):
            return ParsedQuery("{}@{}-{}".format(*query), [self.parse_span(*query)])
        if isinstance(query, Integral):
            return self.parse_term(str(query))
        text = str(query)
        if get_filesystem(text).isfile(text):
            return ParsedQuery(text, [AudioFileSpan(text, 0, MAX_FILE_SECONDS + 1)])
        if text.startswith("text:"):
            return self.parse_typed_word(text)
        if (span := SPAN_PATTERN.fullmatch(text)) and not text.startswith("label:"):
            return ParsedQuery(text, [self.parse_span(span[1], float(span[2]), float(span[3]))])
        return self.parse_term(text)

    def parse_span(self, name: str, start: float, end: float) -> RecordingSpan | AudioFileSpan:
        """Return the span from `start` to `end` seconds of `name`, a recording name or a file path."""
        if self.recordings.find_row(name) is None and get_filesystem(name).isfile(name):
            _check_span(name, start, end)
            return AudioFileSpan(name, start, end)
        return resolve_span(self.run, self.recordings, name, start, end)

    def parse_term(self, text: str) -> ParsedQuery | TypedWord:
        """Return the term that `text` numbers or labels, or else `text` as a typed word."""
        number, label = TERM_NUMBER_PATTERN.fullmatch(text), normalize("NFC", text.removeprefix("label:"))
        term = int(number[1]) if number else self.labels.term_by_label.get(label, -1)
        rows = self.labels.get_rows(term)
        occurrences = self.labels.occurrences[rows][self.labels.is_active[rows]]
        if not len(occurrences) and number:
            is_discovered = term in self.run.occurrences.term
            raise DpngramError(f"the run has no term {term}" + " after applying the labels" * is_discovered)
        if not len(occurrences) and has_model(self.run) and not NOT_A_WORD_PATTERN.search(text):
            return self.parse_typed_word(text)
        if not len(occurrences):
            hint = format_suggestion(label, self.labels.term_by_label)
            raise DpngramError(
                f"query {text!r} is not a file, span (NAME@START-END), term number or label"
                + (hint or f"; {NO_MODEL_MESSAGE}" * (not has_model(self.run)))
            )
        typical = occurrences[np.argsort(-occurrences.score, kind="stable")[:TEMPLATES_PER_TERM]]
        ends = np.minimum(typical.end, typical.start + MAX_QUERY_SECONDS)
        spans = map(self.parse_span, self.labels.names[typical.recording], typical.start, ends)
        return ParsedQuery(text, [*spans], list_denied_spans(self.labels, term))

    def parse_typed_word(self, text: str) -> TypedWord:
        if not has_model(self.run):
            raise DpngramError(f"query {text!r}: {NO_MODEL_MESSAGE}")
        word = normalize("NFC", text.removeprefix("text:"))
        term = self.labels.term_by_label.get(word, -1)
        return TypedWord(text, word, list_denied_spans(self.labels, term))
