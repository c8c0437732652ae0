// A CronJob's next and past runs.

import { make } from "./dom.js";
import { count, stamp } from "./format.js";
import { linkTo } from "./links.js";

/** @import { View } from "./view.js" */

/**
 * runs.go says what these mean.
 * @typedef {{at: number, job?: string, uid?: string, status: string, skipped?: number}} Run
 * @typedef {{past?: Run[], omitted: number, next?: number[], note?: string}} Runs
 */

/**
 * @param {View} view
 * @param {Runs} runs
 */
export function runsOf(view, { past = [], omitted, next = [], note }) {
  const coming = next.map((at) => make("li", "", stamp(at)));
  if (note) coming.push(make("li", "note", note));
  const gone = past.toReversed().map((run) => make("li", "", `${stamp(run.at)} `, outcomeOf(view, run)));
  if (gone.length === 0) gone.push(make("li", "note", "None yet."));
  if (omitted > 0) gone.push(make("li", "note", `${count(omitted, "earlier run")} left out.`));
  return [make("h4", "", "Next"), make("ul", "next", ...coming), make("h4", "", "Past"), make("ul", "past", ...gone)];
}

/**
 * @param {View} view
 * @param {Run} run
 */
function outcomeOf(view, { uid, status, skipped }) {
  if (skipped) return make("span", "note", `${count(skipped, "run")} skipped: ${status}`);
  const job = view.log.owners.get(uid);
  const element = job ? linkTo(view, job, status) : make("span", "", status);
  element.classList.toggle("bad", status === "Failed");
  element.dataset.key = uid;
  return element;
}
