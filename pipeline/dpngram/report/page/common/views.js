// The page's tabs. Each is a `main` element with a button in the header.

import { getElement } from "./elements.js";
import { publish } from "./events.js";
import { bindKeys, focusList } from "./keyboard.js";
import { player } from "./player.js";

const viewButtons = [...document.querySelectorAll("nav button")];

export const isViewShown = (name) => !getElement(name).hidden;

export function showView(name) {
  player.stop();
  for (const button of viewButtons) {
    button.ariaPressed = button.value === name;
    getElement(button.value).hidden = button.value !== name;
  }
  document.body.dataset.view = name;
  focusList();
  publish("view shown", name);
}

viewButtons.forEach((button, index) => {
  button.onclick = () => showView(button.value);
  bindKeys(() => true, { [index + 1]: button.onclick });
});
