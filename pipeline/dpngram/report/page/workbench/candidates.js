// Spot and confirm: a drawer of likely occurrences of a word, each accepted or rejected with one key.

import { backend, getContextInterval, getOccurrenceKey, getSpan, parseOccurrences } from "../common/backend.js";
import { createCard, discardCard, playCard } from "../common/cards.js";
import { checkLabel, getTermReference, labelSpan, recordEdit, undoStack } from "../common/edit_actions.js";
import { createButton, getElement, readField, showMessage } from "../common/elements.js";
import { subscribe } from "../common/events.js";
import { formatCount } from "../common/formatting.js";
import { bindField, bindKeys, bindModalKeys } from "../common/keyboard.js";
import { createRow } from "../common/labels_file.js";
import { player, waitSeconds } from "../common/player.js";
import { termView } from "../common/term_view.js";
import { callServer, loadInterval } from "./api.js";
import { sendEdits } from "./synchronization.js";

const INDEX_POLL_SECONDS = 0.3;

export const candidateDrawer = {
  query: null, // the parameters of the server's `candidates`; null while the drawer is closed
  abortController: new AbortController(),
  cards: [],
  index: 0,
  skippedSpans: new Map(), // already heard, so not listed again

  get isOpen() {
    return !getElement("candidates").hidden;
  },

  /** List candidates. With `terms_only`, the drawer opens only if there is a term to offer. */
  async search(query) {
    if (query.word !== this.query?.word) this.skippedSpans.clear();
    this.query = query;
    this.showCards([]);
    if (!query.terms_only) this.showDrawer(query.word ?? "", "Searching…");
    await sendEdits();
    const table = await this.fetchCandidates(query).catch((error) => {
      if (query === this.query) getElement("candidate-status").textContent = error.message;
    });
    if (!table || query !== this.query) return;
    const candidates = parseOccurrences(table);
    if (query.terms_only && !candidates.length) return this.close();
    const status = query.terms_only ? "The same word?" : formatCount(candidates.length, "candidate");
    if (query.terms_only) this.showDrawer(query.word, status);
    getElement("candidate-status").textContent = status;
    this.showCards(candidates.map((candidate) => this.createCandidateCard(candidate)));
    this.select(0);
  },

  /** Request the candidates of `query`. Only one request is open, so that slow ones cannot delay a save. */
  async fetchCandidates(query) {
    while (query === this.query) {
      this.abortController.abort();
      const { signal } = (this.abortController = new AbortController());
      const table = await callServer("candidates", { ...query, skipped: [...this.skippedSpans.values()] }, signal);
      if (table) return table;
      getElement("candidate-status").textContent = "Loading the search index…";
      await waitSeconds(INDEX_POLL_SECONDS, signal);
    }
  },

  showDrawer(word, status) {
    getElement("candidates").hidden = false;
    getElement("candidate-word").value = word;
    getElement("candidate-status").textContent = status;
  },

  showCards(cards) {
    this.cards.forEach(discardCard);
    getElement("candidate-cards").append(...(this.cards = cards));
  },

  close() {
    this.query = null;
    this.showCards([]);
    getElement("candidates").hidden = true;
  },

  createCandidateCard(candidate) {
    const createAnswer = (className, text, isAccepted) =>
      createButton(className, text, () => {
        this.index = this.cards.indexOf(card);
        this.answer(isAccepted);
      });
    const card = createCard(
      candidate,
      (withContext) => this.select(this.cards.indexOf(card), withContext),
      createAnswer("accept", candidate.size ? "Join" : "Yes", true),
      createAnswer("strike", "No", false),
    );
    this.showAnswer(card, null);
    return card;
  },

  showAnswer(card, isAccepted) {
    const { size, source } = card.occurrence;
    const description = size ? `Term ${source}: ${formatCount(size, "occurrence")}` : "";
    card.classList.toggle("confirmed", isAccepted === true);
    card.classList.toggle("struck", isAccepted === false);
    card.querySelector(".badge").textContent = { true: "✓ Accepted", false: "Rejected" }[isAccepted] ?? description;
  },

  select(index, withContext = false) {
    const card = this.cards[(this.index = Math.max(0, Math.min(index, this.cards.length - 1)))];
    if (!card) return;
    for (const other of this.cards) other.classList.toggle("current", other === card);
    card.scrollIntoView({ block: "nearest", inline: "center" });
    playCard(card, withContext);
    const next = this.cards[this.index + 1]?.occurrence;
    // An error is reported when it plays.
    if (next) loadInterval(next.recording, getContextInterval(next), false).catch(() => {});
  },

  /** Go to the next candidate. After the last, fetch a list that takes the answers into account. */
  advance() {
    const card = this.cards[this.index];
    if (!card) return;
    this.skippedSpans.set(getOccurrenceKey(card.occurrence), getSpan(card.occurrence));
    if (this.index + 1 < this.cards.length) this.select(this.index + 1);
    else this.searchAgain(this.query.terms_only);
  },

  searchAgain(termsOnly = false) {
    const word = readField("candidate-word");
    const span =
      this.query?.span && !this.cards.some((card) => card.classList.contains("confirmed")) && this.query.span;
    if (word || span) this.search({ word, terms_only: termsOnly, span: span || null });
  },

  answer(isAccepted) {
    const [card, word] = [this.cards[this.index], readField("candidate-word")];
    if (!card || !checkLabel(word)) return;
    if (!word) return (getElement("candidate-word").focus(), showMessage("Type the word that these are, then Enter."));
    const { occurrence } = card;
    const span = getSpan(occurrence);
    const previous = undoStack.findIndex((step) => step.card === card);
    if (previous >= 0) backend.undoEdit(undoStack.splice(previous, 1)[0].edit); // a changed answer replaces the first
    if (!isAccepted) recordEdit("reject", { span, word });
    else if (!occurrence.size) labelSpan(occurrence, word);
    else
      recordEdit("label_term", { term: getTermReference(occurrence), word, confirmed: [span] }, [
        createRow(occurrence, word, ""),
      ]);
    undoStack.at(-1).card = card;
    this.showAnswer(card, isAccepted);
    this.advance();
  },

  findMoreOfCurrentTerm() {
    const word = termView.selection.term?.label;
    if (word) this.search({ word });
    else showMessage("Label the term first. F then finds more of that word.");
  },

  promptForWord() {
    this.close();
    this.showDrawer("", "Type a word, then Enter.");
    getElement("candidate-word").focus();
  },
};

bindKeys(() => true, { w: () => candidateDrawer.promptForWord() });
bindModalKeys(() => candidateDrawer.isOpen, {
  y: () => candidateDrawer.answer(true),
  n: () => candidateDrawer.answer(false),
  arrowright: () => candidateDrawer.advance(),
  arrowleft: () => candidateDrawer.select(candidateDrawer.index - 1),
  " ": () => candidateDrawer.select(candidateDrawer.index),
  c: () => candidateDrawer.select(candidateDrawer.index, true),
  f: () => candidateDrawer.searchAgain(),
  escape: () => (player.stop(), candidateDrawer.close()),
});
// While candidates play, the keys that judge an occurrence must not act on the card behind the drawer.
bindModalKeys(() => candidateDrawer.isOpen && !candidateDrawer.query?.terms_only, {
  v: () => candidateDrawer.answer(true),
  x: () => candidateDrawer.answer(false),
});
bindField("candidate-word", {
  enter() {
    const word = readField("candidate-word");
    if (word && !candidateDrawer.query?.span) candidateDrawer.search({ word });
  },
  escape: () => candidateDrawer.query || candidateDrawer.close(),
});
getElement("close-candidates").onclick = () => candidateDrawer.close();
getElement("find-more").onclick = () => candidateDrawer.findMoreOfCurrentTerm();
getElement("find-word").onclick = () => candidateDrawer.promptForWord();

subscribe("term labelled", ({ number, word }) => {
  if (number !== termView.selection.number) return;
  candidateDrawer.close();
  if (word) candidateDrawer.search({ word, terms_only: true });
});
getElement("cards").addEventListener("click", () => candidateDrawer.query?.terms_only && candidateDrawer.close());
subscribe("term selected", () => candidateDrawer.close());
subscribe("view shown", () => candidateDrawer.close());
subscribe("undone", ({ card }) => {
  if (!card) return candidateDrawer.query?.terms_only && candidateDrawer.close();
  if (!candidateDrawer.cards.includes(card)) return showMessage("The last answer is undone.");
  candidateDrawer.showAnswer(card, null);
  candidateDrawer.select(candidateDrawer.cards.indexOf(card));
});
