// The occurrences of the current term: their cards, which is current, and their playback.

import { backend, getOccurrenceKey } from "./backend.js";
import { createCard, discardCard, playCard } from "./cards.js";
import { createButton, getElement } from "./elements.js";
import { publish } from "./events.js";
import { player, waitSeconds } from "./player.js";
import { drawTermTimelines } from "./term_timelines.js";
import { getOccurrenceState, getTerm, isActive } from "./terms.js";

const CARD_BATCH_SIZE = 48;
const PLAYBACK_GAP_SECONDS = 0.25;

/** A term with its occurrences. They load asynchronously, so an action first awaits `ready`. */
class TermSelection {
  occurrences = [];
  index = 0;
  heardKeys = new Set();
  loadCount = 0;
  loading = null;

  constructor(number) {
    this.number = number;
  }

  /** A request that failed is repeated by the next action. */
  get ready() {
    return (this.loading ??= this.loadOccurrences().catch((error) => {
      this.loading = null;
      throw error;
    }));
  }

  get term() {
    return getTerm(this.number);
  }

  get current() {
    return this.occurrences[this.index];
  }

  /** Load the occurrences. Those already shown keep their order, so that a correction moves no card. */
  async loadOccurrences() {
    const loadCount = ++this.loadCount;
    const occurrences = this.term ? await backend.loadOccurrences(this.term) : [];
    if (loadCount < this.loadCount && this.occurrences.length) return this;
    const positions = new Map(this.occurrences.map((occurrence, index) => [getOccurrenceKey(occurrence), index]));
    const getPosition = (occurrence) => positions.get(getOccurrenceKey(occurrence)) ?? positions.size;
    this.occurrences = positions.size ? occurrences.toSorted((a, b) => getPosition(a) - getPosition(b)) : occurrences;
    this.index = Math.max(0, Math.min(this.index, this.occurrences.length - 1));
    return this;
  }
}

export const termView = {
  selection: new TermSelection(undefined),
  cards: new Map(), // by occurrence key, in display order
  playAllSignal: null,

  async showTerm(number, shouldPlay) {
    const selection = (this.selection = new TermSelection(number));
    player.stop();
    getElement("term").scrollTop = 0;
    this.render();
    await selection.ready;
    if (selection !== this.selection) return;
    selection.index = Math.max(0, selection.occurrences.findIndex(isActive));
    this.render();
    if (shouldPlay) this.play(false);
  },

  async reloadOccurrences() {
    await this.selection.loadOccurrences();
  },

  render(cardCount = this.cards.size) {
    const { term, occurrences, index } = this.selection;
    getElement("term").hidden = !term;
    getElement("empty-message").hidden = Boolean(term);
    this.renderCards(occurrences.slice(0, Math.max(cardCount, index + 1, CARD_BATCH_SIZE)));
    getElement("show-more").hidden = this.cards.size === occurrences.length;
    drawTermTimelines(occurrences.filter(isActive), (occurrence) => this.pick(occurrence, false));
    if (term) publish("term rendered", this.selection);
  },

  /** Show a card for each of `occurrences`. Existing cards stay in the DOM, so that no click on one is dropped. */
  renderCards(occurrences) {
    const previousCards = this.cards;
    this.cards = new Map();
    for (const occurrence of occurrences) {
      const key = getOccurrenceKey(occurrence);
      const card = this.cards.get(key) ?? previousCards.get(key) ?? this.appendCard(occurrence);
      this.cards.set(key, Object.assign(card, { occurrence }));
      this.renderCardState(card);
    }
    for (const [key, card] of previousCards) if (!this.cards.has(key)) discardCard(card);
  },

  appendCard(occurrence) {
    const createAction = (className, name) =>
      createButton(className, "", () => {
        this.select(this.selection.occurrences.indexOf(card.occurrence), false);
        publish(name);
      });
    const buttons = [createAction("confirm", "confirm clicked"), createAction("strike", "strike clicked")];
    const card = createCard(occurrence, (withContext) => this.pick(card.occurrence, withContext), ...buttons);
    return getElement("cards").appendChild(card);
  },

  renderCardState(card) {
    const { term, current } = this.selection;
    const { isStruck, isRejected, ...state } = getOccurrenceState(card.occurrence);
    const isConfirmed = state.isConfirmed && Boolean(term.label);
    card.classList.toggle("current", card.occurrence === current);
    card.classList.toggle("struck", isStruck || isRejected);
    card.classList.toggle("confirmed", isConfirmed && !isStruck);
    const states = { "Struck out": isStruck, Rejected: isRejected, "✓ Confirmed": isConfirmed };
    card.querySelector(".badge").textContent = Object.keys(states).find((name) => states[name]) ?? "";
    card.querySelector(".strike").textContent = isStruck ? "Bring back" : "Strike out";
    Object.assign(card.querySelector(".confirm"), {
      textContent: "Confirm",
      hidden: !term.label || isConfirmed || isStruck,
    });
  },

  get currentCard() {
    return this.selection.current && this.cards.get(getOccurrenceKey(this.selection.current));
  },

  select(index, scrollToCard = true) {
    const { selection } = this;
    selection.index = Math.max(0, Math.min(index, selection.occurrences.length - 1));
    if (!this.currentCard) this.render(selection.index + CARD_BATCH_SIZE);
    for (const card of this.cards.values()) card.classList.toggle("current", card === this.currentCard);
    if (scrollToCard) this.currentCard?.scrollIntoView({ block: "nearest" });
  },

  pick(occurrence, withContext) {
    this.select(this.selection.occurrences.indexOf(occurrence));
    this.play(withContext);
  },

  async play(withContext, signal = player.beginPlayback()) {
    const { current, heardKeys } = await this.selection.ready;
    if (current && !this.currentCard) this.render();
    const card = this.currentCard;
    if (card) await playCard(card, withContext, signal, () => heardKeys.add(getOccurrenceKey(current)));
  },

  async playAdjacent(step) {
    this.select((await this.selection.ready).index + step);
    await this.play(false);
  },

  /** Play from the current occurrence to the last, or stop doing so. */
  async togglePlayAll() {
    if (this.playAllSignal?.aborted === false) return player.stop();
    const signal = (this.playAllSignal = player.beginPlayback());
    const caption = getElement("play-all").firstChild;
    caption.textContent = "Stop";
    signal.addEventListener("abort", () => (caption.textContent = "Play all"));
    const selection = await this.selection.ready;
    for (let index = selection.index; !signal.aborted && index < selection.occurrences.length; index++) {
      if (!isActive(selection.occurrences[index])) continue;
      this.select(index);
      await this.play(false, signal);
      await waitSeconds(PLAYBACK_GAP_SECONDS, signal);
    }
    if (!signal.aborted) player.stop();
  },
};

getElement("play-all").onclick = () => termView.togglePlayAll();
getElement("show-more").onclick = () => termView.render(termView.cards.size + CARD_BATCH_SIZE);
