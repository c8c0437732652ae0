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
      const { stages } = view.filters;
      const others = stages.filter((name) => name !== look.name);
      view.filter({ stages: stages.includes(look.name) ? others : [...others, look.name] });
    };
    return { look, button, count };
  }

  /** @type {ReturnType<typeof chip>[]} */
  let chips = [];
  const kindChanged = changes();
  return (/** @type {Census} */ census) => {
    if (kindChanged(view.kind)) {
      chips = looks[view.kind].map(chip);
      byId("legend").replaceChildren(...chips.map(({ button }) => button));
    }
    for (const { look, button, count } of chips) {
      setText(count, number(census.counts.get(look) ?? 0));
      button.classList.toggle("none", !census.counts.has(look));
      button.ariaPressed = String(view.filters.stages.includes(look.name));
    }
  };
}
