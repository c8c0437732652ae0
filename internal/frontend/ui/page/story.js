// The selected lane's history: reading it, and showing it as sentences.

import { ask, laneReader } from "./api.js";
import { byId, changes, make, setText } from "./dom.js";
import { clock, count, date, stamp, zone } from "./format.js";
import { clamp } from "./numbers.js";

/** @import { Answer } from "./api.js" */
/** @import { Lane, Moment } from "./log.js" */
/** @import { View } from "./view.js" */

/**
 * story.go and details.go say what these mean.
 * @typedef {{name: string, image: string, state: string, init?: boolean}} Container
 * @typedef {{message?: string, facts?: {name: string, value: string}[], containers?: Container[]}} Details
 * @typedef {Moment & {by: string, sentences: string[], details?: Details}} Entry
 * @typedef {{entries: Entry[], omitted: number}} Story
 */

/** The heading of a day covers so many pixels at the top of the list. */
const dayHeight = 18;

/**
 * Gives a function that has a lane's story as far as it is known.
 * @param {View} view
 * @param {() => void} redraw
 */
export function storyReader(view, redraw) {
  /** @type {(lane: Lane, signal: AbortSignal) => Promise<Answer<Story>>} */
  const read = (lane, signal) => ask(`lanes/${lane.id}/story`, {}, signal);
  const storyOf = laneReader(view, redraw, read);
  return (/** @type {Lane} */ lane) => storyOf(lane, lane.lastSeq);
}

/**
 * Gives a heading for the first entry of each day.
 * @param {Entry[]} entries
 * @param {number} index
 */
function dayAt(entries, index) {
  const [before, own] = [entries[index - 1], entries[index]].map((entry) => entry && `${date(entry.time)} ${zone(entry.time)}`);
  return own === before ? [] : [make("li", "day", own)];
}

/**
 * The list is one stop for the Tab key. Within it the arrows go from commit to commit.
 * @param {View} view
 */
export function storyList(view) {
  const list = byId("story");
  const [storyChanged, currentChanged] = [changes(), changes()];
  /** @type {HTMLButtonElement[]} */
  let buttons = [];

  list.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const next = buttons[buttons.findIndex((button) => button === event.target) + move];
    next?.focus();
    next?.click();
  };

  /** @param {Entry} entry */
  function item({ seq, time, by, sentences }) {
    const text = make("span", "", `${sentences.join(". ")} `, make("span", "by", by && `· ${by}`));
    const button = make("button", "", make("time", "", clock(time)), text);
    button.title = `${stamp(time)}, commit ${seq}`;
    button.onclick = () => view.travel(view.log.atSeq(seq));
    return button;
  }

  return (/** @type {Answer<Story>} */ story) => {
    const { entries = [], omitted = 0 } = story.value ?? {};
    const hadFocus = list.contains(document.activeElement);
    if (storyChanged(story)) {
      buttons = entries.map(item);
      list.replaceChildren(...buttons.flatMap((button, i) => [...dayAt(entries, i), make("li", "", button)]));
      const note = omitted > 0 ? `${count(omitted, "earlier commit")} left out; cellactor audit log has them all.` : "";
      setText(byId("story-note"), story.problem ? `The history cannot be read: ${story.problem}.` : note);
    }
    const { seq } = view.moment;
    const current = entries.findLastIndex((entry) => entry.seq <= seq);
    if (!currentChanged(story, current)) return;
    const stop = buttons[Math.max(current, 0)];
    buttons.forEach((button, i) => {
      button.classList.toggle("later", i > current);
      Object.assign(button, { ariaCurrent: String(i === current), tabIndex: button === stop ? 0 : -1 });
    });
    if (!stop) return;
    if (hadFocus) stop.focus({ preventScroll: true });
    list.scrollTop = clamp(list.scrollTop, stop.offsetTop + stop.offsetHeight - list.clientHeight, stop.offsetTop - dayHeight);
  };
}
