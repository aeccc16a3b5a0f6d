// The card of an occurrence: its spectrogram, its source and its playback.

import { backend, getContextInterval, pageData } from "./backend.js";
import { createButton, createElement, createNameElement, showMessage } from "./elements.js";
import { formatPosition, formatTime } from "./formatting.js";
import { player } from "./player.js";
import { drawSpectrogram } from "./spectrogram.js";

const CARD_COLUMN_COUNT = 400;
const VIEW_MARGIN = Math.min(0.3, pageData.context); // seconds of the context that are drawn

/** Return the interval that a card displays. The occurrence is centred, so that the cards of a term align. */
const getViewInterval = ({ start, end }) => ({ start: start - VIEW_MARGIN, end: end + VIEW_MARGIN });

/** Loads each card's audio when it enters the viewport. */
const visibilityObserver = new IntersectionObserver((observations) => {
  for (const { target, isIntersecting } of observations) {
    if (!isIntersecting) continue;
    visibilityObserver.unobserve(target);
    loadCard(target).catch(({ message }) => showAudioProblems(target, { playback: message, context: message }));
  }
});

async function loadCard(card) {
  const { occurrence } = card;
  const [canvas, view] = [card.querySelector("canvas"), getViewInterval(occurrence)];
  const clip = await backend.loadClip(occurrence);
  if (clip) drawSpectrogram(canvas, CARD_COLUMN_COUNT, clip, view, occurrence);
  else await occurrence.drawThumbnail?.(canvas, view);
  showAudioProblems(card, await backend.checkAudio(occurrence));
}

function showAudioProblems(card, { playback, context }) {
  card.classList.toggle("unplayable", Boolean(playback));
  card.querySelector(".problem").textContent = playback;
  Object.assign(card.querySelector(".play"), { disabled: Boolean(playback), title: playback });
  Object.assign(card.querySelector(".context"), { disabled: Boolean(context), title: context });
}

/** Return a card. `onPlay(withContext)` is called when it is clicked, and `buttons` follow its own. */
export function createCard(occurrence, onPlay, ...buttons) {
  const inset = formatPosition(getViewInterval(occurrence), occurrence.start);
  const extent = createElement("div", { className: "extent", style: `left: ${inset}; right: ${inset}` });
  const card = createElement(
    "div",
    { className: "card", occurrence },
    createElement(
      "div",
      { className: "spectrogram", onclick: ({ target }) => onPlay(target !== extent) },
      createElement("canvas", { role: "img", ariaLabel: "Spectrogram" }),
      extent,
      createElement("div", { className: "playhead" }),
      createElement("span", { className: "badge" }),
      createElement("p", { className: "problem" }),
    ),
    createElement(
      "div",
      { className: "caption" },
      createNameElement(occurrence.recording.name),
      createElement("bdi", {}, occurrence.speaker ?? ""),
      createElement("span", {}, formatTime(occurrence.start, 2)),
      createElement("span", { title: "Similarity to the other examples" }, `${occurrence.score}%`),
    ),
    createElement(
      "div",
      { className: "actions" },
      Object.assign(
        createButton("play", "▶", () => onPlay(false)),
        { ariaLabel: "Play" },
      ),
      createButton("context", "In context", () => onPlay(true)),
      ...buttons,
    ),
  );
  visibilityObserver.observe(card);
  return card;
}

export function discardCard(card) {
  visibilityObserver.unobserve(card);
  card.remove();
}

/** Play the occurrence of `card`, and resolve at its end. `onStart` is called if it is audible. */
export async function playCard(card, withContext, signal = player.beginPlayback(), onStart = () => {}) {
  const { occurrence } = card;
  let animation;
  try {
    const interval = withContext ? getContextInterval(occurrence) : occurrence;
    await backend.playInterval(occurrence, interval, signal, ({ start, end }) => {
      const left = [start, end].map((time) => formatPosition(getViewInterval(occurrence), time));
      animation = card.querySelector(".playhead").animate({ left }, 1000 * (end - start));
      onStart();
    });
  } catch ({ message }) {
    showMessage(message);
  }
  animation?.cancel();
}
