// Numbers, times and search keys as text.

export const formatPercent = (fraction) => `${100 * fraction}%`;
export const formatNumber = (number) => number.toLocaleString("en");
export const formatCount = (number, noun) => `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Return the position of `time` in the interval `view`, as a CSS percentage. */
export const formatPosition = (view, time) => formatPercent((time - view.start) / (view.end - view.start));

/** Format `time`, in seconds, as minutes:seconds or hours:minutes:seconds. */
export function formatTime(time, decimals = 0) {
  const rounded = Number(time.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

export const formatInterval = ({ start, end }) => `${formatTime(start, 2)}–${formatTime(end, 2)}`;

/** Return `text` as labels store it: with single spaces, and its combining marks in one form. */
export const normalizeText = (text) => text.normalize("NFC").replace(/\s+/g, " ").trim();

/** Return `text` in lower case, without accents or tone marks. */
export const normalizeForSearch = (text) =>
  text
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

/** Return the recording named `text` if there is one, and otherwise those whose names contain it. */
export function searchRecordings(recordings, text) {
  const exact = recordings.filter(({ name }) => name === text.normalize("NFC"));
  const key = normalizeForSearch(text);
  return exact.length ? exact : recordings.filter(({ name }) => normalizeForSearch(name).includes(key));
}
