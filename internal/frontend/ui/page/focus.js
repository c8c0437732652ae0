// Keeps the keyboard's focus when its element is replaced or hidden.

import { byId } from "./dom.js";

/**
 * The focus goes to the element with the same data-key, or else to the panel that had it, or else to the list.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
  const before = document.activeElement;
  const panel = byId("panel");
  const wasInPanel = panel.contains(before);
  draw();
  if (!(before instanceof HTMLElement) || before === document.body) return;
  if (document.activeElement !== document.body && document.activeElement?.checkVisibility()) return;
  const { key } = before.dataset;
  const twin = key ? panel.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
  const heir = [before, twin, wasInPanel ? panel : null, byId("lanes")].find((each) => each?.checkVisibility());
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
