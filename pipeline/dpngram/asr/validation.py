"""What was measured while a model was trained."""

from dataclasses import dataclass

from dpngram.arrays.tables import Arrays, Float64, Int64


@dataclass(frozen=True, eq=False)
class Validation(Arrays):
    """Scalars that were measured on sentences that the head had not been trained on."""

    error_count: Int64  # the edit distance of the held-back sentences' letters from their draft
    letter_count: Int64
    min_fit: Float64  # below which a sentence does not fit its sound

    @property
    def error_rate(self) -> float:
        """The character error rate, in percent."""
        return round(100 * int(self.error_count) / max(int(self.letter_count), 1), 1)
