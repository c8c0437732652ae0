// The stages, each with its count at the moment shown. Pressing one filters by it.

import { byId, changes, make, setText } from "./dom.js";
import { number } from "./format.js";
import { looks, swatch } from "./stages.js";

/** @import { Census } from "./census.js" */
/** @import { Look } from "./stages.js" */
/** @import { View } from "./view.js" */

/** @param {View} view */
export function legend(view) {
  /** @param {Look} look */
  function chip(look) {
    const count = make("b", "");
    const button = make("button", "", swatch(look), `${look.name} `, count);
    button.onclick = () => {
      const others = view.stages.filter((each) => each !== look);
      view.set({ stages: view.stages.includes(look) ? others : [...others, look] });
    };
    return { look, button, count };
  }

  const chips = { pod: looks.pod.map(chip), node: looks.node.map(chip) };
  const kindChanged = changes();
  return (/** @type {Census} */ census) => {
    if (kindChanged(view.kind)) byId("legend").replaceChildren(...chips[view.kind].map(({ button }) => button));
    for (const { look, button, count } of chips[view.kind]) {
      setText(count, number(census.counts.get(look) ?? 0));
      button.classList.toggle("none", !census.counts.has(look));
      button.ariaPressed = String(view.stages.includes(look));
    }
  };
}
