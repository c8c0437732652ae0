// The selected pod or node, as it was at the moment shown.

import { byId, changes, make, setText } from "./dom.js";
import { duration } from "./format.js";
import { nameOf } from "./lanes.js";
import { stepAt } from "./log.js";
import { output } from "./output.js";
import { isBad, isUnready, reasonOf, swatch } from "./stages.js";
import { storyList, storyReader } from "./story.js";

/** @import { Lane, Step } from "./log.js" */
/** @import { Details } from "./story.js" */
/** @import { View } from "./view.js" */

/**
 * @param {View} view
 * @param {() => void} redraw
 */
export function panel(view, redraw) {
  const [storyOf, showStory, showOutput] = [storyReader(view, redraw), storyList(view), output(view, redraw)];
  const changed = changes();
  const age = make("span", "note");
  byId("fit").onclick = () => view.fit();
  byId("close").onclick = () => {
    view.set({ selected: undefined });
    byId("lanes").focus();
  };

  return () => {
    const { selected: lane, moment } = view;
    byId("panel").hidden = !lane;
    if (!lane) return showOutput(undefined, []);

    const story = storyOf(lane);
    const step = stepAt(lane, moment.seq);
    const details = story.entries.findLast((entry) => entry.seq <= moment.seq && entry.details)?.details;
    if (changed(lane, step, details)) {
      byId("title").replaceChildren(...nameOf(lane));
      byId("state").replaceChildren(step ? stateOf(step) : "Not yet created", age);
      setText(byId("message"), details?.message ?? "");
      byId("facts").replaceChildren(...facts(view, lane, step, details ?? {}));
    }
    setText(age, step ? ageOf(view, lane, step) : "");
    showStory(story);
    showOutput(lane.kind === "pod" ? lane : undefined, story.entries[0]?.details?.containers ?? []);
  };
}

/** @param {Step} step */
function stateOf({ look, state }) {
  const reason = reasonOf(state) || (isUnready(state) ? "not ready" : "");
  return make("span", isBad(state) ? "bad" : "", swatch(look), reason ? `${look.name}: ${reason}` : look.name);
}

/**
 * Says how long the lane had been in its stage.
 * @param {View} view
 * @param {Lane} lane
 * @param {Step} step
 */
function ageOf(view, { steps }, step) {
  const entered = steps[steps.findLastIndex(({ seq, look }) => seq < step.seq && look !== step.look) + 1];
  const age = duration(Math.max(view.moment.time - entered.time, 0));
  if (step.look.life !== "busy") return ` ${age} ago`;
  return entered.seq <= view.log.start.seq ? ` for at least ${age}` : ` for ${age}`;
}

/**
 * @param {View} view
 * @param {Lane} lane
 * @param {Step | undefined} step
 * @param {Details} details
 */
function facts(view, lane, step, { facts = [], labels = {}, containers = [] }) {
  const chips = Object.entries(labels).map(([key, value]) => make("span", "label", `${key}=${value}`));
  /** @type {[string, Node | string | undefined][]} */
  const all = [
    ["Phase", step?.state.phase],
    [lane.kind === "pod" ? "Node" : "Pod", step?.peer && peerLink(view, lane, step)],
    ["Restarts", step?.state.restarts ? String(step.state.restarts) : ""],
    ...facts.map(({ name, value }) => pair(name, value)),
    ...containers.map(({ name, image, state, init }) => pair(init ? "Init container" : "Container", `${name} · ${image} · ${state}`)),
    ["Labels", chips.length > 0 ? make("span", "", ...chips) : ""],
    ["UID", lane.uid],
  ];
  return all.flatMap(([name, value]) => (value ? [make("dt", "", name), make("dd", "", value)] : []));
}

/** @type {(name: string, value: string) => [string, string]} */
const pair = (name, value) => [name, value];

/**
 * Leads from a pod to its node, or back. Of the lanes with that name, it is the latest that had begun.
 * @param {View} view
 * @param {Lane} lane
 * @param {Step} step
 */
function peerLink(view, lane, step) {
  const peer = view.log.lanes[lane.kind === "pod" ? "node" : "pod"].findLast(({ id, path }) => id <= step.seq && path === step.peer);
  if (!peer) return step.peer;
  const button = make("button", "", step.peer);
  button.onclick = () => {
    view.showKind(peer.kind);
    view.set({ selected: peer });
    byId("lanes").focus();
  };
  return button;
}
