// A Job's progress, and the grid of its indexes.

import { make } from "./dom.js";
import { number } from "./format.js";
import { action } from "./links.js";
import { clamp } from "./numbers.js";

/** @import { Lane, Step } from "./log.js" */
/** @import { View } from "./view.js" */

/** By the letters of indexes.go. A square that stands for several indexes looks like the first of these that it has. */
const outcomes = [
  { letter: "f", name: "failed", sign: "×" },
  { letter: "r", name: "retrying", sign: "!" },
  { letter: "a", name: "active", sign: "•" },
  { letter: "x", name: "stopped", sign: "–" },
  { letter: "i", name: "ignored", sign: "~" },
  { letter: "w", name: "waiting", sign: "" },
  { letter: "s", name: "succeeded", sign: "✓" },
];

/** A Job that has ended, or is being deleted, tries no further index. */
const finalOutcomes = outcomes.map((outcome) => (outcome.letter === "w" ? { ...outcome, name: "not run" } : outcome));

/** @typedef {{job: number, first: number, size: number}} Part Some of a Job's indexes. */

const maxSquares = 200;

/**
 * @param {View} view
 * @param {Lane} job
 * @param {Step} step
 */
export function progressOf(view, job, { state }) {
  const { completions = 0, succeeded = 0, active = 0, failed = 0 } = state.progress ?? {};
  const bar = make("progress", "");
  Object.assign(bar, { max: completions || 1, value: succeeded, ariaLabel: "Pods that have succeeded" });
  const done = completions ? `${number(succeeded)} of ${number(completions)}` : number(succeeded);
  const counts = make("span", "counts", `${done} succeeded, ${number(active)} active, ${number(failed)} failed`);
  const pods = action("link", "List its pods", () => view.list("pod", { labels: `controller-uid=${job.uid}` }));
  return [bar, make("p", "", counts, " ", pods)];
}

/**
 * Gives a function that makes the grid. In a large Job a square stands for many indexes, and pressing it opens those.
 * @param {View} view
 */
export function indexGrid(view) {
  /** @type {Part | undefined} */
  let opened;

  /**
   * @param {Lane} job
   * @param {Step} step
   * @param {string} letters
   * @returns {HTMLElement}
   */
  function gridOf(job, step, letters) {
    const total = Math.max(letters.length, step.state.progress?.completions ?? 0);
    const part = opened?.job === job.id && opened.first < total ? opened : undefined;
    const first = part?.first ?? 0;
    const end = Math.min(first + (part?.size ?? total), total);
    const possible = step.look.life !== "busy" || step.state.stage === "Terminating" ? finalOutcomes : outcomes;
    let size = 1;
    while ((end - first) / size > maxSquares) size *= 10;

    /** @param {Part | undefined} next */
    function open(next) {
      opened = next;
      const successor = gridOf(job, step, letters);
      whole.replaceWith(successor);
      successor.querySelector("button")?.focus();
    }

    const squares = [];
    for (let index = first; index < end; index += size) {
      const button = square(possible, letters, index, Math.min(index + size, end));
      button.onclick = () => (size > 1 ? open({ job: job.id, first: index, size }) : revealPod(view, job, index));
      squares.push(button);
    }
    const key = tally(possible, letters, first, end).map(({ name, sign, count }) => {
      return make("li", "", make("i", classOf(name), sign), ` ${number(count)} ${name}`);
    });
    const scale = make("p", "note", `Indexes ${number(first)} to ${number(end - 1)}${size > 1 ? `, ${number(size)} in a square` : ""} `);
    if (part) scale.append(action("link", "Show all", () => open(undefined)));
    const whole = make("div", "indexes", withArrows(make("div", "grid", ...squares), squares), make("ul", "key", ...key), scale);
    return whole;
  }
  return gridOf;
}

/** @param {string} outcome */
const classOf = (outcome) => `square ${outcome.replace(" ", "-")}`;

/**
 * Counts the outcomes that a range of indexes has. Those beyond the letters have not been tried.
 * @param {typeof outcomes} possible
 * @param {string} letters
 * @param {number} first
 * @param {number} end
 */
function tally(possible, letters, first, end) {
  const part = letters.slice(first, end);
  return possible.flatMap((outcome) => {
    const untried = outcome.letter === "w" ? end - first - part.length : 0;
    const count = part.length - part.replaceAll(outcome.letter, "").length + untried;
    return count > 0 ? [{ ...outcome, count }] : [];
  });
}

/**
 * @param {typeof outcomes} possible
 * @param {string} letters
 * @param {number} first
 * @param {number} end
 */
function square(possible, letters, first, end) {
  const found = tally(possible, letters, first, end);
  const button = make("button", classOf(found[0].name), found[0].sign);
  const counts = found.map(({ name, count }) => `${number(count)} ${name}`).join(", ");
  button.title = end - first === 1 ? `Index ${first}: ${found[0].name}` : `Indexes ${first} to ${end - 1}: ${counts}`;
  button.ariaLabel = button.title;
  button.dataset.key = `index ${first}`;
  return button;
}

/**
 * Makes the grid one stop for the Tab key, within which the arrows move.
 * @param {HTMLElement} grid
 * @param {HTMLElement[]} squares
 */
function withArrows(grid, squares) {
  const stopAt = (/** @type {EventTarget | null} */ stop) => squares.forEach((each) => (each.tabIndex = each === stop ? 0 : -1));
  stopAt(squares[0]);
  grid.addEventListener("focusin", (event) => stopAt(event.target));
  grid.onkeydown = (event) => {
    const columns = squares.filter((each) => each.offsetTop === squares[0].offsetTop).length;
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!move) return;
    event.preventDefault();
    squares[clamp(squares.findIndex((each) => each === event.target) + move, 0, squares.length - 1)].focus();
  };
  return grid;
}

/**
 * Goes to an index's latest try, if the timeline has one.
 * @param {View} view
 * @param {Lane} job
 * @param {number} index
 */
function revealPod(view, job, index) {
  const pod = view.log.lanes.pod.findLast((each) => each.owner === job.uid && each.index === index && each.id <= view.moment.seq);
  if (pod) view.reveal(pod);
  else view.set({ problem: `The timeline has no pod of index ${index} at this moment.` });
}
