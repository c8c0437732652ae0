// The selected object, as it was at the moment shown.

import { contents } from "./contents.js";
import { byId, changes, make, setText } from "./dom.js";
import { facts } from "./facts.js";
import { duration, exactStamp } from "./format.js";
import { nameOf } from "./lanes.js";
import { stepAt } from "./log.js";
import { output } from "./output.js";
import { isBad, isUnready, statusOf, swatch } from "./stages.js";
import { storyList, storyReader } from "./story.js";

/** @import { Census } from "./census.js" */
/** @import { Lane, Step } from "./log.js" */
/** @import { View } from "./view.js" */

/**
 * @param {View} view
 * @param {() => void} redraw
 */
export function panel(view, redraw) {
  const storyOf = storyReader(view, redraw);
  const showFacts = facts(view);
  const showContents = contents(view, redraw);
  const showStory = storyList(view);
  const showOutput = output(view, redraw);
  const [changed, laneChanged] = [changes(), changes()];
  const age = make("span", "note");
  byId("fit").onclick = () => view.fit();
  byId("then-live").onclick = () => {
    view.travel(undefined);
    byId("panel").focus({ preventScroll: true }); // The button is about to go.
  };
  byId("close").onclick = () => {
    view.set({ selected: undefined });
    byId("lanes").focus();
  };

  return (/** @type {Census} */ census) => {
    const { selected: lane, moment } = view;
    byId("panel").hidden = !lane;
    if (!lane) return showOutput(undefined, []);

    byId("then").hidden = !view.past;
    setText(byId("then-clock"), view.past ? exactStamp(moment.time) : "");
    const story = storyOf(lane);
    const { entries = [] } = story.value ?? {};
    const step = stepAt(lane, moment.seq);
    const details = entries.findLast((entry) => entry.seq <= moment.seq && entry.details)?.details;
    if (laneChanged(lane.id)) byId("panel").scrollTop = 0;
    if (changed(lane, step, details)) {
      byId("title").replaceChildren(...nameOf(lane));
      byId("state").replaceChildren(step ? stateOf(lane, step) : "Not yet created", age);
      setText(byId("message"), details?.message ?? "");
    }
    setText(age, step ? ageOf(view, lane, step) : "");
    showFacts(lane, step, details);
    showContents(lane, step, census);
    showStory(story);
    showOutput(lane.kind === "pod" ? lane : undefined, entries[0]?.details?.containers ?? []);
  };
}

/**
 * @param {Lane} lane
 * @param {Step} step
 */
function stateOf({ kind }, step) {
  const status = statusOf(kind, step);
  const reason = status.reason || (isUnready(step.state) ? "not ready" : "");
  return make("span", isBad(step.state) ? "bad" : "", swatch(status.look), reason ? `${status.name}: ${reason}` : status.name);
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
