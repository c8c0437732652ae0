// The selected lane's history: reading it, and showing it as sentences.

import { byId, changes, make, setText } from "./dom.js";
import { clock, count, day } from "./format.js";
import { clamp } from "./numbers.js";

/** @import { Lane, Moment } from "./log.js" */
/** @import { View } from "./view.js" */

/**
 * story.go and details.go say what these mean.
 * @typedef {{name: string, image: string, state: string, init?: boolean}} Container
 * @typedef {{message?: string, facts?: {name: string, value: string}[], labels?: Record<string, string>, containers?: Container[]}} Details
 * @typedef {Moment & {by: string, sentences: string[], details?: Details}} Entry
 * @typedef {{entries: Entry[], omitted: number, problem?: string}} Story
 */

/** @type {Story} */
const untold = { entries: [], omitted: 0 };

/**
 * Gives a function that has a lane's story as far as it is known. It has one request
 * under way at most, so that holding a key down does not flood the controller.
 * @param {View} view
 * @param {() => void} redraw
 */
export function storyReader(view, redraw) {
  const isDue = changes();
  let reading = false;
  /** @type {{lane: Lane, story: Story} | undefined} */
  let last;

  return (/** @type {Lane} */ lane) => {
    // An outage leaves what has been read in place, and its end has that read again.
    const { lost } = view.status;
    if (!reading && isDue(lane, lane.lastSeq, Boolean(lost)) && !(lost && last?.lane === lane)) {
      reading = true;
      read(lane).then((story) => {
        [last, reading] = [{ lane, story }, false];
        redraw();
      });
    }
    return last?.lane === lane ? last.story : untold;
  };
}

/**
 * @param {Lane} lane
 * @returns {Promise<Story>}
 */
async function read(lane) {
  try {
    const response = await fetch(`api/lanes/${lane.id}/story`);
    if (!response.ok) throw new Error((await response.text()).trim());
    return await response.json();
  } catch (error) {
    return { ...untold, problem: `The history cannot be read: ${error instanceof Error ? error.message : error}.` };
  }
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
    const button = make("button", "", make("time", "", clock(time)), make("span", "", `${sentences.join(". ")} `, make("span", "by", by && `· ${by}`)));
    button.title = `${day(time)}, commit ${seq}`;
    button.onclick = () => view.travel(view.log.atSeq(seq));
    return button;
  }

  return (/** @type {Story} */ story) => {
    const { entries, omitted, problem } = story;
    const hadFocus = list.contains(document.activeElement);
    if (storyChanged(story)) {
      buttons = entries.map(item);
      list.replaceChildren(...buttons.map((button) => make("li", "", button)));
      setText(byId("story-note"), problem ?? (omitted > 0 ? `${count(omitted, "earlier commit")} left out; cellactor audit log has them all.` : ""));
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
    list.scrollTop = clamp(list.scrollTop, stop.offsetTop + stop.offsetHeight - list.clientHeight, stop.offsetTop);
  };
}
