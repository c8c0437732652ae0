// A pod's inputs and artifacts, with their downloads.

import { ask } from "./api.js";
import { make } from "./dom.js";
import { bytes, count } from "./format.js";

/** @import { Answer } from "./api.js" */
/** @import { Lane } from "./log.js" */

/**
 * files.go says what these mean.
 * @typedef {{role: string, name: string, note?: string, digest: string, size: number, entries: number}} Tree
 * @typedef {{entry: number, path: string, size: number, target?: string}} File
 * @typedef {{files: File[], clipped: boolean}} Listing
 */

/**
 * @param {Lane} pod
 * @param {Tree[]} trees
 */
export function treesOf(pod, trees) {
  return trees.map(({ role, name, note, digest, size }) => {
    const title = [`${role} ${name} `, make("span", "note", note ?? bytes(size))];
    if (!digest) return make("p", "", ...title);
    const summary = make("summary", "", ...title);
    summary.dataset.key = `${role} ${name}`;
    summary.title = digest;
    const details = make("details", "", summary);
    details.ontoggle = async () => {
      if (!details.open) return;
      const list = await listingOf(`lanes/${pod.id}/trees/${digest}`);
      details.querySelector("ul")?.remove();
      details.append(make("ul", "", ...list));
    };
    return details;
  });
}

/** @param {string} tree Its path in the API. */
async function listingOf(tree) {
  /** @type {Answer<Listing>} */
  const { value, problem } = await ask(tree);
  if (!value) return [make("li", "note", `The files cannot be read: ${problem}.`)];
  const { files, clipped } = value;
  if (files.length === 0) return [make("li", "note", "It has no files.")];
  const items = files.map(({ entry, path, size, target }) => {
    if (target) return make("li", "", path, make("span", "note", ` links to ${target}`));
    return make("li", "", download(`${tree}/file?entry=${entry}`, path), make("span", "note", ` ${bytes(size)}`));
  });
  if (clipped) items.push(make("li", "note", `Only the first ${count(files.length, "file")} are listed.`));
  const lacks = clipped || files.some(({ target }) => target) ? " without symbolic links" : "";
  return [make("li", "", download(`${tree}/tar`, "All as a tar archive"), make("span", "note", lacks)), ...items];
}

/**
 * @param {string} path
 * @param {string} text
 */
function download(path, text) {
  const link = make("a", "", text);
  link.href = `api/${path}`;
  link.download = "";
  return link;
}
