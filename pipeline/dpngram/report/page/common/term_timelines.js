// Where a term falls in each recording.

import { createElement, createNameElement, getElement } from "./elements.js";
import { formatNumber, formatPercent, formatTime } from "./formatting.js";

const MAX_TIMELINES = 100;
const MAX_MARKS_PER_TIMELINE = 300;

function createMark(occurrence, onPick) {
  const { recording, start, end } = occurrence;
  const style = `left: ${formatPercent(start / recording.seconds)}; width: ${formatPercent((end - start) / recording.seconds)}`;
  const onclick = () => onPick(occurrence);
  return createElement("div", { className: "mark", style, title: formatTime(start, 2), onclick });
}

export function drawTermTimelines(occurrences, onPick) {
  const groups = [...Map.groupBy(occurrences, ({ recording }) => recording)];
  const visibleGroups = groups.sort((a, b) => b[1].length - a[1].length).slice(0, MAX_TIMELINES);
  const maxDuration = Math.max(...visibleGroups.map(([{ seconds }]) => seconds));
  const lines = visibleGroups.flatMap(([recording, group]) => [
    createNameElement(recording.name),
    createElement(
      "div",
      { className: "track", style: `width: ${formatPercent(recording.seconds / maxDuration)}` },
      ...group.slice(0, MAX_MARKS_PER_TIMELINE).map((occurrence) => createMark(occurrence, onPick)),
    ),
    createElement("span", {}, `${formatNumber(group.length)} in ${formatTime(recording.seconds)}`),
  ]);
  if (groups.length > visibleGroups.length)
    lines.push(createElement("span", {}, `and ${formatNumber(groups.length - visibleGroups.length)} more`));
  getElement("timelines").replaceChildren(...lines);
}
