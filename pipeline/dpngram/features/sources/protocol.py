"""The interface between the stages and a source of feature vectors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from dpngram.features.vectors import Vectors
from dpngram.settings.discovery import FeatureSettings
from dpngram.storage.context import RunContext
from dpngram.voice_activity.segmentation import Spans

if TYPE_CHECKING:
    from dpngram.runtime.pool import Pool


@dataclass(frozen=True)
class FeatureSource(ABC):
    """Computes a run's vectors. An instance is pickled into tasks, so a model belongs in a per-process cache."""

    name: ClassVar[str]  # stored in `Entries.feature_source`
    is_cepstral: ClassVar[bool] = False  # computed from the stored spectra, so cheap, narrow and warpable
    supports_gpu: ClassVar[bool] = False  # its tasks go to the GPU workers, if there are any

    context: RunContext
    use_gpu: bool = False  # set for each task, by the worker that it goes to

    @staticmethod
    @abstractmethod
    def accepts_location(location: str) -> bool:
        """Return whether `location`, the value of `features.source`, selects this source. Directories are absolute."""

    @staticmethod
    def validate_settings(settings: FeatureSettings) -> None:
        """Validate `settings` and fetch any model files, or raise `DpngramError`. This runs on the client."""
        return None

    @abstractmethod
    def identify_features(self, pool: "Pool") -> tuple[str, FeatureSettings]:
        """Return the value of `Entries.features`, and settings whose digest changes whenever the vectors do.

        In those settings, a digest of content replaces any path.
        """

    def count_covariates(self) -> int:
        """Return how many trailing columns of a vector are not features, but are regressed out of the others."""
        return 0

    @abstractmethod
    def compute_vectors(self, recording: int, spans: Spans, indices: NDArray[np.intp]) -> list[Vectors]:
        """Return the vectors of each of `spans[indices]`, which are whole parts. `spans` are all the segments.

        There is a vector for each `features.step` frames if the source is cepstral, and else for each `WIDE_STEP`.
        """

    @abstractmethod
    def compute_file_vectors(self, path: str, spans: Spans) -> list[Vectors]:
        """Return the vectors of each of `spans` in an audio file that need not be in the run."""

    def list_required_entries(self) -> Iterable[str]:
        """Return the source's entries that garbage collection must keep. All others are deleted after the job."""
        return ()
