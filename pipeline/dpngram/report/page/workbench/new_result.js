// Reloads the page for the result of a rerun, at a moment when no typed text is lost or taken for commands.

import { convertToRows, getSpan } from "../common/backend.js";
import { getElement } from "../common/elements.js";
import { termList } from "../common/term_list.js";
import { termView } from "../common/term_view.js";
import { callServer } from "./api.js";

const RESUME_KEY = "dpngram/current span";

/** Show the dialog, unless a field is in use. It has the focus itself, so that Enter and Space do not close it. */
export function announceNewResult() {
  const dialog = getElement("new-result");
  if (dialog.open || (document.activeElement.matches("input") && document.activeElement.value)) return;
  dialog.showModal();
  dialog.focus();
}

/** Select the term that best covers the occurrence that was current before the reload. */
export async function resumeSelection() {
  const span = history.state?.[RESUME_KEY];
  if (!span) return;
  history.replaceState(null, "");
  const { terms } = await callServer("timeline", span);
  const getDistance = ({ start, end }) => Math.abs(start - span.start) + Math.abs(end - span.end);
  const [nearest] = convertToRows(terms).sort((a, b) => getDistance(a) - getDistance(b));
  if (nearest) termList.select(nearest.term, false);
}

getElement("load-result").onclick = () => getElement("new-result").close();
getElement("new-result").onclose = () => {
  const { current } = termView.selection;
  history.replaceState({ [RESUME_KEY]: current && getSpan(current) }, "");
  location.reload();
};
