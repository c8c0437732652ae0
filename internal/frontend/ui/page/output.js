// The end of what one container of the selected pod had printed by the moment shown.

import { byId, changes, find, make, setText } from "./dom.js";
import { count, stamp } from "./format.js";
import { listen } from "./stream.js";

/** @import { Lane } from "./log.js" */
/** @import { Container } from "./story.js" */
/** @import { View } from "./view.js" */

/**
 * output.go says what these mean.
 * @typedef {{time: number, text: string, stream: string}} Line
 * @typedef {{lines?: Line[], clipped?: boolean, silent?: boolean, done?: boolean, problem?: string}} Tail
 */

/**
 * @param {View} view
 * @param {() => void} redraw
 */
export function output(view, redraw) {
  const [box, choice] = [byId("output"), find("container", HTMLSelectElement)];
  const [containersChanged, sourceChanged, linesChanged] = [changes(), changes(), changes()];
  let listening = new AbortController();
  /** @type {Tail} */
  let tail = {};
  choice.onchange = redraw;

  /** @param {Lane | undefined} pod */
  function follow(pod) {
    listening.abort();
    listening = new AbortController();
    tail = {};
    if (!pod || !choice.value) return;
    listen(`api/lanes/${pod.id}/output?container=${encodeURIComponent(choice.value)}`, {
      signal: listening.signal,
      onMessage(/** @type {Tail} */ next) {
        // A stream that has been opened again knows nothing at first.
        if (!next.lines && !next.silent && !next.done) return;
        tail = next;
        if (tail.done) listening.abort();
        redraw();
      },
    });
  }

  return (/** @type {Lane | undefined} */ pod, /** @type {Container[]} */ containers) => {
    byId("output-section").hidden = !pod;
    if (containersChanged(pod, ...containers.map(({ name }) => name))) {
      choice.replaceChildren(...containers.map(({ name, init }) => new Option(init ? `${name} (init)` : name, name)));
      choice.value = containers.find(({ init }) => !init)?.name ?? "";
    }
    if (sourceChanged(pod, choice.value)) follow(pod);

    const { lines = [] } = tail;
    const { past } = view;
    const printed = past ? lines.findLastIndex((line) => line.time <= past.time) + 1 : lines.length;
    setText(byId("output-note"), noteOn(tail, printed, Boolean(view.status.lost)));
    if (!linesChanged(tail, printed)) return;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 20;
    box.replaceChildren(...lines.slice(0, printed).map(lineOf));
    if (atEnd) box.scrollTop = box.scrollHeight;
  };
}

/** @param {Line} line */
function lineOf({ time, text, stream }) {
  const element = make("div", stream, text.replace(/\r$/, ""));
  element.title = `${stamp(time)}, ${stream}`;
  return element;
}

/**
 * @param {Tail} tail
 * @param {number} printed
 * @param {boolean} lost
 */
function noteOn({ lines = [], clipped, silent, done, problem }, printed, lost) {
  if (problem) return problem;
  if (lost && !done) return `${lines.length > 0 ? "Any later" : "The"} output cannot be read while the controller is away.`;
  if (lines.length === 0 && done) return "It printed nothing, or its output is no longer kept.";
  if (lines.length === 0) return silent ? "Nothing so far." : "Reading the output.";
  const later = printed < lines.length ? `${count(lines.length - printed, "line")} came after this moment. ` : "";
  return later + (clipped ? `Only the last ${count(lines.length, "line")} are here; cellactor logs has more.` : "");
}
