// A link to the view that leaves out the token.

import { addressOf } from "./address.js";
import { byId, find, setText } from "./dom.js";

/** @import { View } from "./view.js" */

/** @param {View} view */
export function share(view) {
  const field = find("link", HTMLInputElement);
  byId("copy").onclick = async () => {
    field.value = `${location.origin}/#${addressOf(view)}`;
    try {
      await navigator.clipboard.writeText(field.value);
      setText(byId("copied"), "Copied, without your token.");
    } catch {
      setText(byId("copied"), "Copy this link. It does not have your token.");
    }
    field.select();
  };
}
