// The workbench. Each edit goes to the review server, which appends it to the run's label log.

import { getTermReference, recordEdit } from "../common/edit_actions.js";
import { createButton, getElement, showMessage, updateChildren } from "../common/elements.js";
import { subscribe } from "../common/events.js";
import { bindKeys } from "../common/keyboard.js";
import { startPage } from "../common/page.js";
import { getLoadedSelection } from "../common/term_editor.js";
import { termView } from "../common/term_view.js";
import { isViewShown } from "../common/views.js";
import { sendRequest } from "./api.js";
import { showOccurrenceInRecording } from "./recording_view.js";
import { candidateDrawer } from "./candidates.js";
import { toggleConcordance } from "./concordance.js";
import "./history_view.js";
import { resumeSelection } from "./new_result.js";
import { pollServer, synchronize } from "./synchronization.js";

const MAX_MEMBER_BUTTONS = 40;

async function openCurrentInRecording() {
  const selection = await getLoadedSelection();
  if (selection) showOccurrenceInRecording(selection.current, selection.term);
}

/** Show a button for each discovered term of a joined term. */
function renderMembers({ occurrences, term }) {
  const members = [...Map.groupBy(occurrences, ({ source }) => source)].filter(([source]) => source >= 0);
  const createMemberButton = ([source, [occurrence]]) =>
    createButton("small", `Separate #${source}`, () =>
      recordEdit("separate", { term: getTermReference(occurrence) }, [], term.number),
    );
  const buttons = members.length > 1 ? members.slice(0, MAX_MEMBER_BUTTONS).map(createMemberButton) : [];
  updateChildren("members", members.map(([source]) => source).join(), buttons);
}

getElement("labels-file").onchange = async ({ target }) => {
  const [file] = target.files;
  const query = new URLSearchParams({ name: file.name, modified: file.lastModified / 1000 });
  await sendRequest(`labels-file?${query}`, file).then(
    () => showMessage(`The labels of ${file.name} are in the run.`),
    ({ message }) => showMessage(`${file.name} was not loaded: ${message}`),
  );
  target.value = "";
  synchronize();
};
getElement("open-recording").onclick = openCurrentInRecording;
bindKeys(() => isViewShown("terms") && termView.selection.term, {
  f: () => candidateDrawer.findMoreOfCurrentTerm(),
  r: openCurrentInRecording,
  o: toggleConcordance,
});
bindKeys(() => true, { "ctrl+s": synchronize });
subscribe("term rendered", renderMembers);
subscribe(
  "term labelled",
  ({ joinedTerm }) => joinedTerm && showMessage(`Joined with term ${joinedTerm.number}, which has the same label.`),
);

await synchronize();
await resumeSelection().catch(() => {}); // the recording may have left the run
startPage();
pollServer();
