// The slider, which spans the same range as the lanes, and the buttons and the clock beside it.

import { byId, find, setText } from "./dom.js";
import { clock, date, zone } from "./format.js";

/** @import { View } from "./view.js" */

/** @param {View} view */
export function slider(view) {
  const input = find("slider", HTMLInputElement);
  const notches = Number(input.max);

  input.oninput = () => {
    const { from, to } = view.range;
    view.travelToTime(to - (to - from) * (1 - input.valueAsNumber / notches));
  };
  byId("back").onclick = () => view.step(-1);
  byId("forward").onclick = () => view.step(1);
  byId("live").onclick = () => view.travel(undefined);
  byId("zoom-in").onclick = () => view.zoom(1 / 2);
  byId("zoom-out").onclick = () => view.zoom(2);
  byId("zoom-all").onclick = () => view.show(view.whole);

  return () => {
    const { moment, past, range } = view;
    const time = past ? clock(moment.time) : clock(moment.time).slice(0, -".000".length);
    const day = `${date(moment.time)} ${zone(moment.time)}`;
    const place = moment.seq > 0 ? `${day}, commit ${moment.seq}` : day;
    input.valueAsNumber = (notches * (moment.time - range.from)) / (range.to - range.from);
    // A screen reader would read a running clock out without end.
    input.ariaValueText = past ? `${time}, ${place}` : "Live";
    setText(byId("clock"), time);
    setText(byId("commit"), place);
    byId("live").ariaPressed = String(!past);
    byId("timeline").classList.toggle("past", past !== undefined);
  };
}
