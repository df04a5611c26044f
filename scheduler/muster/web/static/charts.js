// Charts stretch to their box. Their labels are HTML, so that text keeps its size.

import { h, svg } from "./dom.js";
import { percent } from "./format.js";

const WIDTH = 1000, HEIGHT = 100;

const canvas = (...shapes) => svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, shapes);

// Each point is [x, y], both from 0 to 1. A value holds until the next.
function area(points) {
  const xy = points.map(([x, y]) => [(x * WIDTH).toFixed(1), ((1 - y) * HEIGHT).toFixed(1)]);
  const line = `M${xy[0]}${xy.slice(1).map(([x, y]) => `H${x}V${y}`).join("")}H${WIDTH}`;
  return [svg("path", { class: "fill", d: `${line}V${HEIGHT}H${xy[0][0]}Z` }), svg("path", { class: "line", d: line })];
}

// The least round number that is no smaller, and whose half is round too.
function ceiling(value, unit) {
  const power = 10 ** Math.floor(Math.log10(Math.max(2, value / unit)));
  const steps = power > 1 ? [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10] : [2, 4, 6, 8, 10];
  return unit * power * steps.find((step) => step * power * unit >= value);
}

function frame(tone, label, top, write, ticks, ...plot) {
  return h("figure", { class: `chart ${tone}`, role: "img", "aria-label": label },
    h("div", { class: "y" }, [top, top / 2, 0].map((value) => h("span", null, write(value)))),
    h("div", { class: "plot" }, plot),
    h("div", { class: "x" }, ticks.map((text) => h("span", null, text))));
}

// `limit` is [value, name]. `unit` is what counts as one on the axis.
export function areaChart({ tone, label, times, values, until, write, writeTime, limit, unit = 1 }) {
  const top = ceiling(Math.max(...values, limit?.[0] ?? 0), unit), first = times[0], span = Math.max(1, until - first);
  const stride = Math.ceil(times.length / 120);
  const tips = times.flatMap((time, index) => (index % stride ? [] : h("span", {
    title: `${writeTime(time)}: ${write(values[index])}`, style: `width:${percent((times[index + stride] ?? until) - time, span)}`,
  })));
  return frame(tone, `${label}: ${write(values.at(-1))} now, ${write(Math.max(...values))} at most`, top, write, [writeTime(first), writeTime(first + span / 2), "now"],
    canvas(area(times.map((time, index) => [(time - first) / span, values[index] / top]))),
    limit?.[0] > 0 && h("div", { class: "limit", style: `bottom:${percent(limit[0], top)}` }, h("span", null, `${limit[1]} ${write(limit[0])}`)),
    h("div", { class: "tips" }, tips));
}

export function barChart({ tone, label, names, values, write }) {
  const top = ceiling(Math.max(...values), 1);
  return frame(tone, label, top, write, [names[0], names[names.length >> 1], names.at(-1)],
    h("div", { class: "bars" }, values.map((value, index) =>
      h("span", { title: `${names[index]}: ${write(value)}` }, h("i", { style: `height:${percent(value, top)}` })))));
}

export function sparkline(values, atLeast) {
  const top = 1.05 * Math.max(1, atLeast, ...values);
  return values.length > 1 && h("div", { class: "spark" }, canvas(area(values.map((value, index) => [index / values.length, value / top]))));
}
