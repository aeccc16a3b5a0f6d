"""The user's labels: an append-only log in the run's store, and what it means for the run's terms.

`state.LabelState` reads the log, `actions` and `importing` add to it, and `view.LabelView` is the result.
"""

from dpngram.labels.matching import MIN_IOU, get_term_intervals, match_by_iou
from dpngram.labels.recording_names import format_suggestion, index_manifest, index_run
from dpngram.labels.rows import check_tier

__all__ = [
    "MIN_IOU",
    "check_tier",
    "format_suggestion",
    "get_term_intervals",
    "index_manifest",
    "index_run",
    "match_by_iou",
]
