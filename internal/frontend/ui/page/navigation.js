// Keeps the browser's address and history up with the view, and the view up with them.

import { addressOf, showAddress } from "./address.js";

/** @import { View } from "./view.js" */

/** A browser refuses an address that changes too often, as it would while the slider is dragged. */
const replaceEvery = 200;

/** @type {Record<string, string | undefined>} */
const topics = { at: "time", from: "time", to: "time", last: "time" };

/**
 * Names what differs between two addresses.
 * @param {string[]} addresses
 */
function topicOf(...addresses) {
  const [a, b] = addresses.map((address) => new URLSearchParams(address));
  const differing = [...a.keys(), ...b.keys()].filter((name) => a.get(name) !== b.get(name));
  return [...new Set(differing.map((name) => topics[name] ?? name))].sort().join();
}

/**
 * Back undoes one gesture: a press of the pointer or of Enter, or a run of keys that changed the same thing.
 * @param {View} view
 * @param {() => void} redraw
 */
export function navigation(view, redraw) {
  /** @type {string | undefined} The view as the address has it, or is about to. It is unset until the address has been shown. */
  let known;
  let topic = "";
  let timer = 0;

  const urlOf = (/** @type {string} */ address) => location.pathname + (address && `#${address}`);

  function flush() {
    if (timer && known !== undefined) history.replaceState(null, "", urlOf(known));
    clearTimeout(timer);
    timer = 0;
  }

  function endGesture() {
    flush();
    topic = "";
  }

  addEventListener("pointerdown", endGesture, { capture: true });
  addEventListener("keydown", (event) => event.key === "Enter" && endGesture(), { capture: true });
  addEventListener("beforeunload", flush);
  addEventListener("popstate", () => {
    known = undefined;
    endGesture();
    redraw();
  });

  return () => {
    if (!view.loaded) return;
    if (known === undefined) {
      showAddress(view, location.hash.slice(1));
      known = addressOf(view);
    }
    const address = addressOf(view);
    if (address === known) return;
    const changed = topicOf(known, address);
    if (changed === topic) timer ||= setTimeout(flush, replaceEvery);
    else {
      flush();
      history.pushState(null, "", urlOf(address));
    }
    known = address;
    topic = changed;
  };
}
