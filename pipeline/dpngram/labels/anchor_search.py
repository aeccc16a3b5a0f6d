"""Searching a run's recordings for the sound of spans whose own recording has left the run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from dpngram.arrays.tables import UInt8
from dpngram.labels.anchors import (
    LONG_WINDOW,
    SHORT_WINDOW,
    Anchor,
    Candidate,
    find_candidates,
    verify_candidate,
)
from dpngram.labels.edits import MS_PER_FRAME, Edit, Field, Source

SHIFTS_PER_RECORDING = 3  # the most frequent shifts of a recording's spans, which are tried for all of them
SHIFT_TOLERANCE = 0.15  # less similarity is needed at a position that other spans predict


def search_anchors(
    anchors: Mapping[Source, Anchor], names: Mapping[int, str], load_envelope: Callable[[int], UInt8]
) -> list[Edit]:
    """Return a location edit for each of `anchors` whose sound is in the recordings `names` (by id)."""
    search, sources_by_name = AnchorSearch(anchors, list(names), load_envelope), defaultdict(list)
    for source in anchors:
        sources_by_name[source.name].append(source)
    # Most edited files keep their name, which spares a search of the whole corpus.
    for recording, name in names.items():
        if name in sources_by_name:
            search.find_sources(sources_by_name[name], [recording])
    search.find_sources(list(anchors), list(names))
    return [
        Edit(Field.LOCATION, source, names[recording], start_shift=shift * MS_PER_FRAME, target=recording)
        for source, (_, recording, shift) in search.matches.items()
    ]


class AnchorSearch:
    """Collects the best match of each of `anchors`. `recordings` are in the order that is quickest to load."""

    def __init__(
        self, anchors: Mapping[Source, Anchor], recordings: list[int], load_envelope: Callable[[int], UInt8]
    ) -> None:
        self.matches: dict[Source, tuple[float, int, int]] = {}  # similarity, recording, and shift in frames
        self._anchors, self._load_envelope = anchors, load_envelope
        self._order = {recording: index for index, recording in enumerate(recordings)}

    def find_sources(self, sources: Sequence[Source], recordings: Sequence[int]) -> None:
        for window in (LONG_WINDOW, SHORT_WINDOW):
            pending = [source for source in sources if source not in self.matches]
            anchors = [self._anchors[source] for source in pending]
            candidates = find_candidates(anchors, recordings, self._load_envelope, window)
            self._verify_candidates(zip(pending, candidates, strict=True), 0)
            # The spans of one recording tend to move together. That also decides between repeats of a sound.
            counts: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
            for source in filter(self.matches.__contains__, sources):
                counts[source.audio][self.matches[source][1:]] += 1
            shifts = {audio: dict(counts[audio].most_common(SHIFTS_PER_RECORDING)) for audio in counts}
            predicted = (
                (source, [(id, source.start // MS_PER_FRAME + shift) for id, shift in shifts[source.audio]])
                for source in pending
                if source.audio in shifts
            )
            self._verify_candidates(predicted, SHIFT_TOLERANCE)

    def _verify_candidates(
        self, candidates: Iterable[tuple[Source, list[Candidate]]], tolerance: float
    ) -> None:
        pairs = {(self._order[id], id, frame, source) for source, found in candidates for id, frame in found}
        for _, recording, frame, source in sorted(pairs):
            match = verify_candidate(self._anchors[source], self._load_envelope(recording), frame, tolerance)
            if match and (source not in self.matches or match[0] > self.matches[source][0]):
                self.matches[source] = match[0], recording, match[1] - source.start // MS_PER_FRAME
