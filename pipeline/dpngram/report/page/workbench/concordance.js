// The concordance: each occurrence of the current term among its neighbours, in place of its spectrogram.

import { getSpan } from "../common/backend.js";
import { createElement, createSuggestionElement, createWordElement, getElement } from "../common/elements.js";
import { subscribe } from "../common/events.js";
import { termView } from "../common/term_view.js";
import { getTerm } from "../common/terms.js";
import { callServer } from "./api.js";

const isConcordanceShown = () => getElement("cards").classList.contains("concordance");

/** Return a neighbour's label, or else its suggested spelling or term number in a form that no label has. */
function createToken({ term, label }) {
  const { suggestion } = getTerm(term) ?? {};
  const number = createElement("span", { className: "number" }, term < 0 ? "…" : `#${term}`);
  const token = label ? createWordElement(label) : suggestion ? createSuggestionElement(suggestion) : number;
  return createElement("span", {}, token, " ");
}

let renderCount = 0;

async function renderConcordance() {
  const [cards, currentRender] = [[...termView.cards.values()], ++renderCount];
  if (!isConcordanceShown() || !cards.length) return;
  const { label, number } = termView.selection.term;
  const lines = await callServer("neighbours", { spans: cards.map(({ occurrence }) => getSpan(occurrence)) });
  if (currentRender !== renderCount) return;
  cards.forEach((card, index) => {
    const onclick = ({ target }) => termView.pick(card.occurrence, !target.closest(".keyword"));
    const line = card.querySelector(".line") ?? card.appendChild(createElement("div", { className: "line", onclick }));
    line.replaceChildren(
      createElement("span", { className: "left" }, ...lines[index].left.map(createToken)),
      createElement("b", { className: "keyword" }, createToken({ term: number, label })),
      createElement("span", { className: "right" }, ...lines[index].right.map(createToken)),
    );
  });
}

export function toggleConcordance() {
  getElement("toggle-concordance").ariaPressed = getElement("cards").classList.toggle("concordance");
  renderConcordance();
}

getElement("toggle-concordance").onclick = toggleConcordance;
subscribe("term rendered", renderConcordance);
