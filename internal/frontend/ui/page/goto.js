// The field that takes a time, a commit or a link.

import { showAddress } from "./address.js";
import { ask } from "./api.js";
import { find } from "./dom.js";

/** @import { Answer } from "./api.js" */
/** @import { Moment } from "./log.js" */
/** @import { View } from "./view.js" */

/**
 * Gives a function to call in each frame, after the page's own address has been shown.
 * @param {View} view
 */
export function goTo(view) {
  const field = find("goto", HTMLInputElement);
  /** @type {PromiseWithResolvers<void>} */
  const loaded = Promise.withResolvers();

  /** @param {string} text */
  async function go(text) {
    await loaded.promise; // Until then the log may lack the place, and the page's own address would replace it.
    if (text.includes("#")) return showAddress(view, text.slice(text.indexOf("#") + 1));
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    /** @type {Answer<Moment>} */
    const { value, problem } = await ask("moment", { text, zone, offset: -new Date().getTimezoneOffset() });
    view.set({ problem: value ? view.goTo(value.seq ? { seq: value.seq } : { time: value.time }) : `${problem}.` });
  }

  field.onkeydown = async (event) => {
    const text = field.value.trim();
    if (event.key !== "Enter" || !text) return;
    await go(text);
    if (!view.problem && field.value.trim() === text) field.value = "";
  };

  return () => {
    if (view.loaded) loaded.resolve();
  };
}
