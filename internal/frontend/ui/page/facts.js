// The table of facts about the selected lane.

import { chargesOf, costText, usageOf } from "./cost.js";
import { byId, changes, make, setText } from "./dom.js";
import { exactStamp } from "./format.js";
import { hasCost } from "./kinds.js";
import { action, linksTo, linkTo } from "./links.js";

/** @import { Charge, Lane, Step } from "./log.js" */
/** @import { Details } from "./story.js" */
/** @import { View } from "./view.js" */

/** @typedef {[name: string, value: Node | string | undefined]} Fact */

/** @param {View} view */
export function facts(view) {
  const [changed, chargesChanged] = [changes(), changes()];
  const cost = make("span", "");
  cost.id = "cost";
  /** @type {Charge[]} */
  let charges = [];

  return (/** @type {Lane} */ lane, /** @type {Step | undefined} */ step, /** @type {Details | undefined} */ details) => {
    const { log, moment } = view;
    if (hasCost(lane.kind) && chargesChanged(lane, log.end.seq)) charges = chargesOf(log, [lane]);
    const since = lane.id <= log.start.seq ? " since the timeline's start" : "";
    setText(cost, costText(usageOf(charges, { from: log.start.time, to: moment.time })) + since);

    const met = lane.met.filter(({ seq }) => seq <= moment.seq).map((each) => each.lane).reverse();
    if (!changed(lane, step, details, met.length)) return;
    /** @type {Fact[]} */
    const all = [
      ["Created", exactStamp(createdAt(view, lane))],
      ["By", userOf(view, lane)],
      ["Made by", originOf(view, lane)],
      ["Phase", lane.kind === "pod" ? step?.state.phase : ""],
      peersOf(view, lane, step, met),
      ["Cost", hasCost(lane.kind) ? cost : ""],
      ["Restarts", step?.state.restarts ? String(step.state.restarts) : ""],
      ...detailed(details ?? {}),
      ["Labels", labelsOf(view, (step ?? lane.steps[0]).labels)],
      ["UID", lane.uid],
    ];
    byId("facts").replaceChildren(...all.flatMap(([name, value]) => (value ? [make("dt", "", name), make("dd", "", value)] : [])));
  };
}

/**
 * Gives a time at which "Go to" finds the lane. Its commit's own may be a little earlier, as the timeline's never goes back.
 * @param {View} view
 * @param {Lane} lane
 */
const createdAt = ({ log }, { id, steps, created }) => (id > log.start.seq ? steps[0].time : created);

/**
 * @param {View} view
 * @param {Lane} lane
 */
const userOf = (view, { by }) => by && action("link", by, () => view.filter({ user: by }));

/**
 * @param {View} view
 * @param {Lane} lane
 */
function originOf(view, { owner, origin, index }) {
  const maker = view.log.owners.get(owner);
  return origin && make("span", "", maker ? linkTo(view, maker, origin) : origin, index === undefined ? "" : `, index ${index}`);
}

/**
 * Leads from a pod to its nodes, or back, even once either is gone.
 * @param {View} view
 * @param {Lane} lane
 * @param {Step | undefined} step
 * @param {Lane[]} met The latest first.
 * @returns {Fact}
 */
function peersOf(view, { kind, name }, step, met) {
  const noun = kind === "pod" ? "Node" : "Pod";
  if (met.length === 0) return [noun, step?.peer];
  const showAll = kind === "node" ? () => view.list("pod", { text: name }) : undefined;
  return [met.length === 1 ? noun : `${noun}s`, linksTo(view, met, showAll)];
}

/** @param {Details} details */
function detailed({ facts = [], containers = [] }) {
  /** @type {Fact[]} */
  const all = facts.map(({ name, value }) => [name, value]);
  for (const { name, image, state, init } of containers) {
    all.push([init ? "Init container" : "Container", `${name} · ${image} · ${state}`]);
  }
  return all;
}

/**
 * @param {View} view
 * @param {string} labels
 */
function labelsOf(view, labels) {
  /** @param {string} label */
  function add(label) {
    const earlier = view.selector.problem ? "" : view.filters.labels;
    if (!earlier.split(",").includes(label)) view.filter({ labels: earlier.trim() ? `${earlier},${label}` : label });
  }
  const chips = labels.split(",").map((label) => Object.assign(action("label", label, () => add(label)), { title: `Filter by ${label}` }));
  return labels && make("span", "", ...chips);
}
