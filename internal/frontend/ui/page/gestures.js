// Zooming, panning and moving through time, by pointer and by keyboard.

import { byId } from "./dom.js";
import { clamp } from "./numbers.js";

/** @import { View } from "./view.js" */

/** A pointer that moves less than so many pixels has clicked. */
const dragSlack = 4;

/** In these, a key is text. A name or a label may have a slash. */
const typedInto = 'input[type="search"], input[type="text"]';

/** @param {View} view */
export function pointer(view) {
  const [list, overview] = [byId("lanes"), byId("overview")];

  /** @param {WheelEvent} event */
  function wheel(event) {
    const { left, width } = (event.currentTarget === overview ? overview : byId("axis")).getBoundingClientRect();
    const { from, to } = view.range;
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (sideways) view.pan((event.deltaX || event.deltaY) / width);
    else if (event.ctrlKey || event.metaKey || event.currentTarget === overview) {
      view.zoom(Math.exp(clamp(event.deltaY / 150, -0.4, 0.4)), clamp(from + ((event.clientX - left) / width) * (to - from), from, to));
    } else return;
    event.preventDefault();
  }
  for (const element of [list, overview]) element.addEventListener("wheel", wheel, { passive: false });

  let lastX = 0;
  list.onpointerdown = (event) => (lastX = event.clientX);
  list.onpointermove = (event) => {
    const moved = event.clientX - lastX;
    const dragging = list.hasPointerCapture(event.pointerId);
    if (!dragging && (event.buttons !== 1 || event.target === list || Math.abs(moved) < dragSlack)) return;
    list.setPointerCapture(event.pointerId); // This also keeps the click from the row.
    view.pan(-moved / byId("axis").clientWidth);
    lastX = event.clientX;
  };
}

/** @param {View} view */
export function keyboard(view) {
  /** @param {number} share Of the range. */
  const leap = (share) => view.travelToTime(view.moment.time + (view.range.to - view.range.from) * share);

  /** @typedef {Record<string, ((event: KeyboardEvent) => void) | undefined>} Keys */
  /** @type {(element: HTMLElement, keys: Keys, skips?: string) => void} */
  const bind = (element, keys, skips) => element.addEventListener("keydown", (event) => {
    const act = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    // Some layouts need AltGr, which comes as Ctrl and Alt, for a bracket.
    const isBrowsers = event.metaKey || (event.ctrlKey !== event.altKey && !"[]".includes(event.key));
    if (!act || isBrowsers || event.defaultPrevented) return;
    if (skips && event.target instanceof Element && event.target.matches(skips)) return;
    event.preventDefault();
    act(event);
  });

  bind(byId("slider"), {
    ArrowDown: () => view.step(-1),
    ArrowUp: () => view.step(1),
    PageDown: () => leap(-1 / 10),
    PageUp: () => leap(1 / 10),
    Home: () => view.travel(view.log.start.time ? view.log.start : undefined),
    End: () => view.travel(undefined),
  });
  bind(document.body, {
    ArrowLeft: (event) => (event.shiftKey ? leap(-1 / 50) : view.step(-1)),
    ArrowRight: (event) => (event.shiftKey ? leap(1 / 50) : view.step(1)),
    l: () => view.travel(undefined),
    "+": () => view.zoom(1 / 2),
    "=": () => view.zoom(1 / 2),
    "-": () => view.zoom(2),
    "[": () => view.pan(-1 / 5),
    "]": () => view.pan(1 / 5),
    f: () => view.fit(),
    0: () => view.show(view.whole),
    Escape: () => (byId("share").matches(":popover-open") ? byId("share").hidePopover() : byId("close").click()),
  }, `${typedInto}, select`);
  bind(document.body, { "/": () => byId("text").focus() }, typedInto);
  for (const id of ["text", "labels"]) bind(byId(id), { Enter: () => byId("lanes").focus(), ArrowDown: () => byId("lanes").focus() });
}
