"""Translates the page's edits to the actions of `dpngram.labels`."""

from collections.abc import Callable, Mapping
from typing import Any

from dpngram.errors import DpngramError
from dpngram.labels import actions
from dpngram.labels.edits import Span
from dpngram.labels.matching import find_pairs
from dpngram.labels.state import LabelState
from dpngram.review_server.session import Session

ACTIONS: dict[str, Callable[..., str]] = {
    action.__name__: action
    for action in (
        actions.correct_sentence,
        actions.describe_word,
        actions.hide,
        actions.label_span,
        actions.label_term,
        actions.move_edges,
        actions.reject,
        actions.restore,
        actions.strike,
    )
}


def apply_edit(
    session: Session, change_by_edit: Mapping[str, str], action: str, request: dict[str, Any]
) -> str:
    """Store the edit `request`, and return its change's id. The caller holds `session.lock`."""
    labels, is_same_result = session.labels, request.pop("result", None) == session.result
    if action == "undo":
        # The page knows the change's id once it is stored, which may have been by an earlier server.
        if not (change := request.get("change") or change_by_edit.get(request["edit"])):
            raise DpngramError("the edit to undo was made before the server started: see the Changes tab")
        return actions.undo(labels, change)
    if "span" in request:
        request["span"] = Span(**request["span"])
    if "confirmed" in request:
        request["confirmed"] = [Span(**span) for span in request["confirmed"]]
    if reference := request.get("term"):
        labels.refresh()
        source_term = reference["source"] if is_same_result else -1
        request["term"], source_term = _find_term(labels, Span(**reference["span"]), source_term)
        if action == "separate":
            return actions.separate(labels, source_term)
    if action not in ACTIONS:
        raise DpngramError(f"unknown action {action!r}")
    return ACTIONS[action](labels, **request)


def _find_term(labels: LabelState, span: Span, source_term: int) -> tuple[int, int]:
    """Return the current number of the discovered term `source_term`, and `source_term`.

    If that is -1, the term is the one of the occurrence that best matches `span`.
    """
    view = labels.view
    if 0 <= source_term < len(view.resolution.group_by_term):
        return int(view.resolution.group_by_term[source_term]), source_term
    rows = find_pairs(labels.locate_span(span), view.resolution.rows).best.row
    if not len(rows):
        raise DpngramError(
            f"there is no longer a term from {span.start:g} to {span.end:g} s of {span.recording}"
        )
    return int(view.occurrences.term[rows[0]]), int(view.occurrences.source_term[rows[0]])
