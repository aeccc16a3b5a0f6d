// The list of terms: its filter, order and search, and which term is current.

import { backend, pageData } from "./backend.js";
import { createElement, createSuggestionElement, createWordElement, getElement } from "./elements.js";
import { publish } from "./events.js";
import { formatCount, formatNumber, normalizeForSearch, searchRecordings } from "./formatting.js";
import { getTerm, listTerms } from "./terms.js";
import { VirtualList } from "./virtual_list.js";

const TERM_ROW_HEIGHT = 34; // pixels
const collator = new Intl.Collator();

const compareDescending = (column) => (a, b) => b[column] - a[column];
const COMPARATORS = {
  rank: (a, b) => a.number - b.number,
  size: compareDescending("size"),
  confidence: compareDescending("confidence"),
  length: compareDescending("length"),
  spread: compareDescending("recordings"),
  label: (a, b) => !a.label - !b.label || collator.compare(a.label, b.label),
};
const FILTERS = {
  all: (term) => !term.hidden,
  unlabelled: (term) => !term.hidden && !term.label,
  labelled: (term) => !term.hidden && term.label,
  hidden: (term) => term.hidden,
};

/** Return the `terms` that match `search` by number, then text, then recording. "#12" matches a number only. */
function searchTerms(terms, search, numbersInRecordings) {
  const text = normalizeForSearch(search);
  if (!text) return terms;
  const numbered = /^#?\d+$/.test(text) ? getTerm(Number(text.replace("#", ""))) : undefined;
  const predicates = [
    (term) => term.number === numbered?.number,
    ...["label", "gloss", "suggestion"].map(
      (name) => (term) => term[name] && normalizeForSearch(term[name]).includes(text),
    ),
    (term) => numbersInRecordings.has(term.number),
  ];
  return [...new Set(predicates.flatMap((predicate) => terms.filter(predicate)))];
}

function createTermCells(number) {
  const { label, gloss, suggestion, hidden, size, speakers, recordings, confidence } = getTerm(number);
  const firstNumber = termList.firstNumberByLabel.get(label);
  const join = firstNumber < number ? createElement("span", { className: "join" }, `= #${firstNumber}`) : "";
  const text = label
    ? [createWordElement(label), createElement("bdi", { className: "gloss" }, gloss)]
    : [createSuggestionElement(suggestion)];
  return [
    createElement("span", { className: "number" }, `#${number}`),
    createElement("span", { className: hidden ? "text is-hidden" : "text", title: `${label} ${gloss}` }, ...text),
    join,
    createElement("span", { className: "size" }, formatNumber(size)),
    createElement("span", { className: "spread" }, formatNumber(pageData.hasSpeakers ? speakers : recordings)),
    createElement("span", {
      className: "bar",
      title: `Confidence ${confidence}%`,
      style: `--fraction: ${confidence}%`,
    }),
  ];
}

export const termList = {
  rows: new VirtualList(getElement("list"), TERM_ROW_HEIGHT, createTermCells, (number) => termList.select(number)),
  matchingNumbers: [],
  numbersInRecordings: new Set(),
  firstNumberByLabel: new Map(),

  findMatchingNumbers() {
    const allTerms = listTerms();
    const labelledTerms = allTerms.filter(({ label }) => label).reverse();
    this.firstNumberByLabel = new Map(labelledTerms.map(({ label, number }) => [label, number]));
    const terms = allTerms.filter(FILTERS[getElement("filter").value]);
    terms.sort(COMPARATORS[getElement("sort").value]);
    const search = getElement("search").value.trim();
    this.matchingNumbers = searchTerms(terms, search, this.numbersInRecordings).map(({ number }) => number);
    const { unlistedTerms } = pageData;
    const count = formatCount(this.matchingNumbers.length, "term");
    getElement("term-count").textContent = unlistedTerms ? `${count} in this page` : count;
  },

  /** Apply the search, the filter and the order, and select the first term. */
  async applyControls() {
    const search = getElement("search").value.trim();
    const showMatches = (numbers) => {
      this.numbersInRecordings = new Set(numbers);
      this.findMatchingNumbers();
      this.select(this.matchingNumbers[0], false);
    };
    showMatches([]);
    if (!search || search.startsWith("#")) return;
    const recordings = searchRecordings(await backend.loadRecordings(), search);
    const numbers = recordings.length ? await backend.findTermNumbers(recordings) : [];
    if (!numbers.length || search !== getElement("search").value.trim()) return;
    if (!this.matchingNumbers.length) return showMatches(numbers);
    this.numbersInRecordings = new Set(numbers);
    this.refresh();
  },

  /** Show changed terms. The current row keeps its position until it is left, even if it no longer matches. */
  refresh() {
    const { items, index, current } = this.rows;
    this.findMatchingNumbers();
    if (!getTerm(current))
      return this.select(this.matchingNumbers[Math.min(index, this.matchingNumbers.length - 1)], false);
    const numbers = this.matchingNumbers.filter((number) => number !== current);
    const successor = numbers.indexOf(items[index + 1]);
    const position = successor < 0 ? Math.min(index, numbers.length) : successor;
    this.rows.showItems(numbers.toSpliced(position, 0, current), position, false);
  },

  /** Make `number` the current term, and list it even if it does not match. */
  select(number, shouldPlay = true) {
    const isListed = number === undefined || this.matchingNumbers.includes(number);
    const position = Math.min(this.rows.index, this.matchingNumbers.length);
    const numbers = isListed ? this.matchingNumbers : this.matchingNumbers.toSpliced(position, 0, number);
    this.rows.showItems(numbers, numbers.indexOf(number), true);
    publish("term selected", { number, shouldPlay });
  },

  moveSelection(step) {
    this.select(this.rows.getNeighbour(step));
  },
};

getElement("search").oninput =
  getElement("sort").onchange =
  getElement("filter").onchange =
    () => termList.applyControls();
getElement("spread-heading").textContent = pageData.hasSpeakers ? "Speakers" : "Files";
