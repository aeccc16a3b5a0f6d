"""A finished run. The other modules of this package are readers that several commands share."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from dpngram.arrays.tables import Arrays, Float64, Id, Int32, Text
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.recordings import entries as recording_entries
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.manifest import Recordings
from dpngram.run.labelled_tables import Terms as Terms
from dpngram.run.labelled_tables import convert_to_terms, list_terms, list_transcription
from dpngram.run.pair_table import Pairs as Pairs
from dpngram.run.pair_table import list_pairs
from dpngram.segments import entries as segment_entries
from dpngram.segments.blocks import Layout
from dpngram.storage.context import EntryReader, RunContext
from dpngram.storage.job_result import read_result
from dpngram.storage.paths import AnyPath, get_filesystem, join_path, resolve_path
from dpngram.storage.store import CorruptEntryError
from dpngram.terms.entries import load_occurrences
from dpngram.terms.occurrences import Occurrences

if TYPE_CHECKING:  # these take long to import, and most commands need none of them
    from dpngram.features.calibration import Calibration
    from dpngram.features.feature_block import FeatureBlock
    from dpngram.labels.state import LabelState
    from dpngram.labels.view import LabelView
    from dpngram.matches.pruning import Matches
    from dpngram.run.pair_alignment import PairAlignment


@dataclass(frozen=True)
class Run(RunContext):
    """The results of one job. It keeps reading that job's entries after a later job replaces them."""

    is_committed: bool = field(default=False, repr=False)  # False while its job still writes the output files

    load_pack = recording_entries.load_pack
    load_spectra = recording_entries.load_spectra
    get_speakers = recording_entries.load_speakers
    load_segments = segment_entries.load_segments
    convert_to_terms = convert_to_terms

    @classmethod
    def open(cls, run: "AnyPath | Run") -> Self:
        """Return the results of the last finished job in the directory `run`. A stopped job's are returned as is."""
        if isinstance(run, cls) and not run.is_committed:
            return run
        return cls(
            **vars(read_result(run.path if isinstance(run, Run) else resolve_path(run))), is_committed=True
        )

    def read_entry[Kind: Arrays](
        self, name: str, kind: type[Kind], reader: EntryReader | None = None
    ) -> Kind:
        try:
            return super().read_entry(name, kind, reader)
        except CorruptEntryError as error:
            if self.is_committed and read_result(self.path).entries != self.entries:
                message = f"a later job has replaced these results of {self.path}: open the run again"
                raise DpngramError(message) from error
            raise

    @property
    def summary(self) -> dict[str, Any]:
        """The content of run.json."""
        self.check_finished()
        return dict(json.loads(get_filesystem(self.path).cat_file(join_path(self.path, "run.json"))))

    def terms(self, labels: AnyPath | None = None, tier: str | None = None) -> Terms:
        """Return a row for each occurrence, with the run's labels. The file `labels` applies too, but is not stored."""
        return list_terms(self, self.preview_labels(labels, tier).view)

    def transcription(self) -> Terms:
        """Return all speech without overlaps, by recording and time. An interval of no term has term -1."""
        return list_transcription(self, self.open_labels().view)

    def open_labels(self) -> "LabelState":
        """Return the run's labels, which the functions of `dpngram.labels.actions` change."""
        from dpngram.labels.state import LabelState

        return LabelState(self, self.occurrences)

    def add_labels(self, labels: AnyPath | None, tier: str | None = None) -> "LabelState":
        """Store the labels of a file, a directory of annotation files or another run. Return the run's labels."""
        from dpngram.labels.sources import add_labels

        add_labels(state := self.open_labels(), labels, tier)
        return state

    def preview_labels(self, labels: AnyPath | None, tier: str | None = None) -> "LabelState":
        """Return what `add_labels` would, without storing `labels`."""
        from dpngram.labels.sources import add_labels

        state = self.open_labels()
        state.is_persistent = False
        add_labels(state, labels, tier)
        return state

    def pairs(self) -> Pairs:
        """Return the matches that the terms were clustered from."""
        return list_pairs(self)

    def align_pairs(self, pairs: Any) -> "list[PairAlignment]":
        """Return the features `a` and `b`, and their alignment `path`, for each row of a table like `pairs()`."""
        from dpngram.run.pair_alignment import align_pairs

        return align_pairs(self, pairs)

    def load_features(self, recording: ArrayLike, start: ArrayLike = 0, end: ArrayLike | None = None) -> Any:
        """Return the features of an interval in seconds, a row every `frame_shift`. Columns give a list."""
        from dpngram.run.array_loading import load_features

        return load_features(self, recording, start, end)

    def load_audio(self, recording: ArrayLike, start: ArrayLike = 0, end: ArrayLike | None = None) -> Any:
        """Return the mono 16 kHz samples of an interval in seconds. Columns give a list."""
        from dpngram.run.array_loading import load_audio

        return load_audio(self, recording, start, end)

    @property
    def frame_shift(self) -> float:
        """The seconds between the rows of `load_features`."""
        from dpngram.run.search_frames import FrameReader

        return FrameReader.for_ranking(self).step / FRAME_RATE

    def get_labelled_terms(self, view: "LabelView | None") -> Terms:
        """Return the occurrences with the labels of `view`, or with None as they were discovered."""
        return convert_to_terms(self, self.occurrences) if view is None else list_terms(self, view)

    def convert_to_seconds(self, recording: Id, start: Int32, end: Int32) -> tuple[Text, Float64, Float64]:
        """Convert recording ids to names, and frames to seconds."""
        recordings = self.recordings
        return recordings.name[recordings.find_rows(recording)], start / FRAME_RATE, end / FRAME_RATE

    @property
    def manifest(self) -> Recordings:
        return recording_entries.load_manifest(self)

    @property
    def recordings(self) -> Recordings:
        return recording_entries.load_recordings(self)

    @property
    def allowed_spans(self) -> AllowedSpans:
        return recording_entries.load_allowed_spans(self)

    @property
    def layout(self) -> Layout:
        return segment_entries.load_layout(self)

    @property
    def occurrences(self) -> Occurrences:
        return load_occurrences(self)

    @property
    def calibration(self) -> "Calibration":
        from dpngram.features.entries import load_calibration

        return load_calibration(self)

    @property
    def matches(self) -> "Matches":
        from dpngram.matches.entries import load_matches

        return load_matches(self)

    def load_block(self, block_id: int) -> "FeatureBlock":
        """Return the block of one of `layout.block_ids`."""
        from dpngram.features.entries import load_block

        return load_block(self, block_id)
