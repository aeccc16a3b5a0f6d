"""The arguments of a job, which `discover`, `submit` and `estimate` share, and their validation."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

from dpngram.asr.transcript_validation import check_transcripts
from dpngram.asr.transcripts import TranscriptOptions
from dpngram.discovery.listing_checks import check_restriction
from dpngram.discovery.options import RunOptions, resolve_options
from dpngram.discovery.output_files import KnownOutputs, check_outputs
from dpngram.discovery.user_pairs import UserPairs, locate_recordings, read_pairs
from dpngram.errors import DpngramError
from dpngram.features.sources import select_source
from dpngram.labels.sources import check_labels
from dpngram.recordings.inputs.input_files import AudioListing, list_audio
from dpngram.recordings.manifest import Recordings
from dpngram.run import Pairs, Run
from dpngram.runtime.cluster import ClusterOptions, check_cluster_options
from dpngram.storage.paths import AnyPath, list_paths, resolve_path
from dpngram.storage.run_directory import check_run_directory, open_store

if TYPE_CHECKING:
    import pandas

Stage = Literal["recordings", "segments", "features", "matches", "terms"]


class RunArguments(ClusterOptions, total=False):
    """The options of `dpngram discover`. Each is optional, and None stands for its default."""

    features: AnyPath | None
    preset: str | None  # overrides the run's stored settings
    config: AnyPath | None  # overrides `preset`
    settings: Mapping[str, Any] | None  # such as {"terms.seed": 1}; overrides `config`
    from_run: AnyPath | Run | None  # a run whose options and unaffected stages are reused
    speakers: str | None  # sets matches.speakers
    corpus_a: str | Sequence[str] | None  # sets matches.corpus_a
    vad: AnyPath | None
    labels: AnyPath | None
    transcripts: AnyPath | None
    tier: str | None  # of `transcripts`, or else of `labels`
    translations: str | None
    reset: bool  # discards the run's stored options
    until: Stage | None  # the last stage to run
    pairs: "AnyPath | Pairs | pandas.DataFrame | None"  # clustered in place of the search's matches


@dataclass(frozen=True)
class Request:
    """Validated arguments. Building them writes nothing and starts no cluster."""

    path: str  # of the run, or "" for an estimate without one
    source: str | None  # the path of `from_run`
    listing: AudioListing
    options: RunOptions
    arguments: RunArguments
    inputs: list[str]  # the audio paths as given
    known_outputs: KnownOutputs
    pairs: UserPairs | None
    transcripts: TranscriptOptions
    label_tier: str | None

    @property
    def cluster(self) -> ClusterOptions:
        keys = self.arguments.keys() & ClusterOptions.__optional_keys__
        return cast(ClusterOptions, {key: self.arguments.get(key) for key in keys})


def build_request(
    audio: AnyPath | Sequence[AnyPath], out: AnyPath | None, arguments: RunArguments
) -> Request:
    """Return the request for `audio` and the run directory `out`, or raise if an argument is invalid."""
    check_cluster_options(arguments, RunArguments)
    if (until := arguments.get("until")) not in (None, *get_args(Stage)):
        raise DpngramError(f"until must be one of {', '.join(get_args(Stage))}, not {until!r}")
    path, from_run = "" if out is None else resolve_path(out), arguments.get("from_run")
    source = from_run.path if isinstance(from_run, Run) else resolve_path(from_run) if from_run else None
    if path:
        check_run_directory(path)
    if source:
        open_store(source)
    labels, transcripts_path = arguments.get("labels"), arguments.get("transcripts")
    transcripts = TranscriptOptions(
        resolve_path(transcripts_path) if transcripts_path else None,
        arguments.get("tier"),
        arguments.get("translations"),
        arguments.get("reset", False),
    )
    options = resolve_options(path, source, arguments)
    is_cepstral = select_source(options.settings.features.source).is_cepstral
    transcripts, tier = check_transcripts(transcripts, labels, [path, source], is_cepstral)
    check_labels(labels, tier)
    known_outputs = check_outputs(path, labels, tier) if path else ()
    listing = list_audio(inputs := list_paths(audio), path or None)
    check_restriction(listing.files, options.settings.matches, [path, source])
    pairs = None if arguments.get("pairs") is None else read_pairs(arguments["pairs"])
    if pairs and (recordings := _find_known_recordings(path, source, listing)):
        locate_recordings(pairs, recordings)
    return Request(path, source, listing, options, arguments, inputs, known_outputs, pairs, transcripts, tier)


def _find_known_recordings(path: str, source: str | None, listing: AudioListing) -> Recordings | None:
    """Return the recordings of `listing`, if the run at `path` or `source` has decoded the same files."""
    for candidate in filter(None, (path, source)):
        with suppress(DpngramError):  # it has no result
            manifest = Run.open(candidate).manifest
            files = ({*zip(table.path, table.stamp, strict=True)} for table in (manifest, listing.files))
            if next(files) == next(files):
                return manifest.originals
    return None
