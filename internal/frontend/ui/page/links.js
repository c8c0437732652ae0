// Buttons that lead to another lane, or to a filtered list.

import { make } from "./dom.js";
import { number } from "./format.js";

/** @import { Lane } from "./log.js" */
/** @import { View } from "./view.js" */

const maxLinks = 10;

/**
 * @param {string} className
 * @param {string} text Also finds its successor for the focus.
 * @param {() => void} act
 */
export function action(className, text, act) {
  const button = make("button", className, text);
  button.dataset.key = text;
  button.onclick = act;
  return button;
}

/**
 * @param {View} view
 * @param {Lane} lane
 */
export const linkTo = (view, lane, text = lane.path) => action("link", text, () => view.reveal(lane));

/**
 * Has the first few, and then a button for all.
 * @param {View} view
 * @param {Lane[]} lanes
 * @param {(() => void) | undefined} showAll
 * @param {(lane: Lane) => string} noteOn
 */
export function linksTo(view, lanes, showAll = undefined, noteOn = () => "") {
  const items = lanes.slice(0, maxLinks).map((lane) => make("li", "", linkTo(view, lane), noteOn(lane)));
  const more = `and ${number(lanes.length - maxLinks)} more`;
  if (lanes.length > maxLinks) items.push(make("li", "", showAll ? action("link", more, showAll) : more));
  return make("ul", "", ...items);
}
