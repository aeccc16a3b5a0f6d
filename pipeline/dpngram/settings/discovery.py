"""The settings of term discovery, stage by stage."""

from dataclasses import dataclass

from dpngram.errors import DpngramError
from dpngram.settings.declare import Section, declare_setting

SPEAKER_RESTRICTIONS = "any", "different", "same"


@dataclass(frozen=True)
class SegmentSettings(Section):
    name = "segments"

    silence_depth: float = declare_setting(
        35.0, "dB", "Depth of the silence threshold below the local speech level.", low=3
    )
    silence_level: float = declare_setting(
        0.2, "fraction", "It is also under this fraction of the way from noise to speech.", high=1
    )
    min_snr: float = declare_setting(
        4.0, "dB", "Minimum SNR of a vowel over the noise floors of its bands.", high=40
    )
    reject_noises: bool = declare_setting(True, "", "Exclude tones, knocks, breaths and hiss.")
    min_silence: float = declare_setting(0.15, "s", "Minimum silence duration that ends a segment.")
    padding: float = declare_setting(0.03, "s", "Padding at each end of a segment.", high=1)
    min_length: float = declare_setting(0.1, "s", "Minimum segment duration.", low=0.03)
    max_length: float = declare_setting(
        6.0, "s", "Maximum segment duration. Longer ones are split at energy minima.", low=1, high=20
    )


@dataclass(frozen=True)
class FeatureSettings(Section):
    name = "features"

    source: str = declare_setting(
        "openai/whisper-tiny",
        "",
        "A speech encoder's name or directory, `mfcc`, or a directory of .npy files.",
    )
    layer: int = declare_setting(
        0, "", "The encoder's layer, counted from 1; 0 for the middle one, or three quarters up in Whisper."
    )
    rate: float = declare_setting(50.0, "1/s", "The frame rate of the .npy files.", low=1, high=1000)
    step: int = declare_setting(2, "10 ms", "The interval between search frames.", low=1, high=4)
    cepstra: int = declare_setting(
        16, "", "Number of cepstra among the 39 features; the rest are deltas.", 13, 24
    )
    cepstral_decay: float = declare_setting(
        0.17, "", "Cepstrum n is weighted by 1 / √(1 + cepstral_decay · n).", former_name="taper"
    )
    floor_db: float = declare_setting(
        30.0, "dB", "Depth of each band's floor below its mean power.", high=200, former_name="depth"
    )
    smoothing: float = declare_setting(0.03, "s", "The width of the moving average.", low=0.01, high=0.5)
    cmvn_window: float = declare_setting(
        12.0,
        "s",
        "Duration of speech in the window for mean and variance normalisation.",
        low=0.5,
        former_name="normalisation",
    )
    offset_percentile: float = declare_setting(
        95.0,
        "%",
        "A frame's offset θ starts from this percentile of its similarity to other frames. "
        "With 0 there are no offsets, and thresholds are plain scores.",
        high=100,
    )
    offset_margin: float = declare_setting(0.14, "", "Added to each frame's offset, with MFCCs.", high=0.5)
    offset_share: float = declare_setting(
        0.8,
        "fraction",
        "With other features, the margin is this fraction of the way to recurring sounds.",
        high=1,
    )
    sample: float = declare_setting(
        600.0, "s", "The speech that the projection and calibration are fitted on.", low=10
    )


@dataclass(frozen=True)
class MatchSettings(Section):
    name = "matches"

    bonus: float = declare_setting(1.0, "", "b, the weight of a diagonal step.", low=0.01, high=100)
    penalty: float = declare_setting(-0.5, "", "p, the weight of a gap.", low=-1, high=0)
    threshold: float = declare_setting(3.1, "1 - θ", "The minimum score of a match.", low=0.1)
    search_threshold: float = declare_setting(
        3.1,
        "1 - θ",
        "The search stores matches from this score, times b. A `threshold` up to twice as high only filters them.",
        low=0.1,
    )
    exhaustive: bool = declare_setting(False, "", "Compute every cell, without the coarse screen.")
    speakers: str = declare_setting(
        "any", "", "Search only pairs whose speakers are `different`, or the `same`; or `any`."
    )
    corpus_a: str = declare_setting(
        "",
        "",
        "Search only these speakers, recordings or directories, separated by commas, against the rest.",
    )
    cutoff: float = declare_setting(
        0.05, "fraction", "A trace ends where quality falls to this fraction of its peak.", high=0.9
    )
    min_length: float = declare_setting(0.18, "s", "The minimum length of each side of a match.", low=0.04)
    max_traces: int = declare_setting(
        12, "", "The maximum number of traces for one pair of segments.", low=1, high=64
    )
    bin: float = declare_setting(
        0.5, "s", "Duration of a pruning bin, which keeps its best matches.", low=0.05
    )
    best: int = declare_setting(
        8,
        "",
        "The matches that a bin keeps of each kind: same recording, other recording, other voice.",
        low=1,
        high=200,
    )

    def __post_init__(self) -> None:
        names: object = self.corpus_a
        if isinstance(names, list | tuple):  # from a config file or Python
            object.__setattr__(self, "corpus_a", ",".join(map(str, names)))
        super().__post_init__()
        if self.speakers not in SPEAKER_RESTRICTIONS:
            raise DpngramError(
                f"matches.speakers must be one of {', '.join(SPEAKER_RESTRICTIONS)}, not {self.speakers!r}"
            )
        if self.corpus_a and self.speakers != "any":
            raise DpngramError(f"matches.corpus_a cannot be combined with matches.speakers={self.speakers}")

    @property
    def is_restricted(self) -> bool:
        return bool(self.corpus_a) or self.speakers != "any"

    def get_search_threshold(self) -> float:
        """Return the threshold that the search runs with, which is at most `threshold`."""
        lowest = self.search_threshold * self.bonus
        return lowest if lowest <= self.threshold <= 2 * lowest else self.threshold


@dataclass(frozen=True)
class TermSettings(Section):
    name = "terms"

    threshold: float = declare_setting(
        3.65, "1 - θ", "Sets the minimum similarity within a term. Higher is purer.", low=0.1
    )
    merge_threshold_ratio: float = declare_setting(
        0.65,
        "fraction",
        "Seed growth: terms merge at this fraction of the threshold.",
        low=0.1,
        former_name="joining",
    )
    overlap: float = declare_setting(
        0.45, "fraction", "Seed growth: the maximum overlap of a new seed with other terms.", high=1
    )
    stationarity_penalty: float = declare_setting(
        2.0,
        "",
        "Seed growth: the penalty for a match between steady sounds.",
        high=5,
        former_name="steadiness",
    )
    short_match_penalty: float = declare_setting(
        0.6, "", "Seed growth: the penalty for a short match.", high=2, former_name="brevity"
    )
    trim: float = declare_setting(
        0.02,
        "s",
        "Cut from each end of an occurrence, since features also depend on neighbouring frames.",
        high=0.1,
    )
    seed: int = declare_setting(0, "", "Word lattice: the random seed for estimating the threshold.")


PRESETS = {
    "paper": {
        "features.source": "mfcc",
        "features.step": 1,
        "features.cepstra": 13,
        "features.cepstral_decay": 0,
        "features.floor_db": 200,
        "features.smoothing": 0.04,
        "features.offset_percentile": 0,
        "matches.bonus": 1,
        "matches.penalty": -0.1,
        "matches.threshold": 19,
        "matches.search_threshold": 19,
        "matches.exhaustive": True,
        "matches.cutoff": 0.05,
        "matches.min_length": 0.3,
        "terms.threshold": 19,
        "terms.stationarity_penalty": 0,
        "terms.short_match_penalty": 0,
        "terms.trim": 0,
    }
}
