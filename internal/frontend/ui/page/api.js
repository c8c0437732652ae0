// Questions to the server.

import { changes } from "./dom.js";

/** @import { Lane } from "./log.js" */
/** @import { View } from "./view.js" */

/**
 * @template T
 * @typedef {{value?: T, problem?: string}} Answer
 */

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string | number>} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<T>>}
 */
export async function ask(path, query = {}, signal = undefined) {
  const parameters = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  try {
    const response = await fetch(`api/${path}?${parameters}`, { signal });
    return response.ok ? { value: await response.json() } : { problem: (await response.text()).trim() };
  } catch {
    return { problem: "cellactor ui does not answer" };
  }
}

/**
 * Gives a function that has the answer about a lane as far as it is known, and asks again when the version changes.
 * It has one request under way at most, so that holding a key down does not flood the controller.
 * @template T
 * @param {View} view
 * @param {() => void} redraw
 * @param {(lane: Lane, signal: AbortSignal) => Promise<Answer<T>>} read
 */
export function laneReader(view, redraw, read) {
  const isDue = changes();
  /** @type {Answer<T>} */
  const unknown = {};
  /** @type {{lane: Lane, wanted: AbortController} | undefined} */
  let reading;
  /** @type {{lane: Lane, answer: Answer<T>} | undefined} */
  let last;

  /** @param {Lane} lane */
  async function refresh(lane) {
    const wanted = new AbortController();
    reading = { lane, wanted };
    const began = performance.now();
    const answer = await read(lane, wanted.signal);
    if (!wanted.signal.aborted) {
      last = { lane, answer };
      redraw();
      // A large Job changes all the time. Resting as long as the read took keeps it from being read without a pause.
      await new Promise((rested) => {
        setTimeout(rested, performance.now() - began);
        wanted.signal.onabort = rested;
      });
    }
    reading = undefined;
    redraw();
  }

  return (/** @type {Lane} */ lane, /** @type {number[]} */ ...version) => {
    if (reading && reading.lane !== lane) {
      reading.wanted.abort();
      isDue(); // Whichever lane is selected next has to be read.
    }
    // An outage leaves what has been read in place, and its end has that read again.
    const { lost } = view.status;
    if (!reading && isDue(lane, Boolean(lost), ...version) && !(lost && last?.lane === lane)) refresh(lane);
    return last?.lane === lane ? last.answer : unknown;
  };
}
