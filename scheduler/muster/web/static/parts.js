// The pieces that views are made of.

import { h, link } from "./dom.js";
import { ago, count, fromNow, moment, percent } from "./format.js";

export const faint = (...children) => h("span", { class: "faint" }, children);
export const empty = (text) => h("p", { class: "empty" }, text);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const more = (href, text) => h("a", { class: "more", href }, text);
export const past = (time) => time != null && h("span", { title: moment(time) }, ago(time));
export const coming = (time) => time != null && [fromNow(time), " ", faint(moment(time))];

export const nodeLink = (name) => name && h("a", { href: link(["nodes", name]) }, name);
export const queueLink = (name) => name && h("a", { href: link(["queues", name]) }, name);
export const jobAddress = (job) => link(["jobs", job.namespace, job.kind, job.name]);
export const jobLink = (job) => job && h("a", { href: jobAddress(job) }, job.name);
export const twoLines = (first, second) => [h("div", { class: "first" }, first), h("div", { class: "second" }, second)];
export const jobName = (job) => twoLines(jobLink(job), `${job.kind} in ${job.namespace}`);

export function heading(title, { above, beside, below } = {}) {
  return h("div", { class: "heading" }, h("p", { class: "above" }, above), h("h1", null, h("span", null, title), beside), below && h("p", { class: "faint" }, below));
}

export function card(id, title, aside, ...children) {
  return h("section", { class: "card", id }, title && h("div", { class: "card-top" }, h("h2", null, title), h("div", { class: "aside" }, aside)), children);
}

export const columns = (...cards) => h("div", { class: "columns" }, cards);

export function tile(id, label, value, note, { href, tone = "", extra } = {}) {
  const parts = [h("div", { class: "label" }, label), h("div", { class: "value" }, value), extra, h("div", { class: "note" }, note)];
  return h(href ? "a" : "div", { class: `card tile ${tone}`, id, href }, parts);
}

export const tiles = (...each) => h("div", { class: "tiles" }, each);

// A column is [title, cell(row), class]. On a phone each row is a block, and its cells carry their titles.
export function table(layout, rows, none) {
  if (!rows.length) return empty(none);
  const shown = layout.filter(Boolean);
  const cell = (row, [title, read, kind]) => h("td", { class: kind, "data-title": title }, read(row));
  return h("table", null,
    h("thead", null, h("tr", null, shown.map(([title, , kind]) => h("th", { class: kind }, title)))),
    h("tbody", null, rows.map((row) => h("tr", null, shown.map((column) => cell(row, column))))));
}

export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value !== false && value != null && value !== "");
  return h("dl", null, known.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))));
}

// Each part is [class, amount]. `mark` draws a line, as for a nominal quota.
export function meter(parts, whole, mark) {
  return h("div", { class: "meter" },
    parts.filter(([, value]) => value > 0).map(([tone, value]) => h("span", { class: tone, style: `width:${percent(value, whole)}` })),
    mark > 0 && mark < whole && h("i", { style: `left:${percent(mark, whole)}` }));
}

export const legend = (...keys) => h("p", { class: "legend" }, keys.filter(Boolean).map(([tone, text]) => h("span", null, h("i", { class: tone }), text)));

export function filterBox(route, placeholder) {
  const value = route.params.q ?? "";
  return h("input", { type: "search", name: "q", value, placeholder, "aria-label": placeholder, maxlength: 1000, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
}

// Each choice is [value, text, count].
export function chips(route, name, choices, chosen = route.params[name] ?? "") {
  return h("div", { class: "chips" }, choices.map(([value, text, number]) =>
    h("a", { href: route.at({ [name]: value }), "aria-current": value === chosen && "true" }, text, number != null && h("b", null, count(number)))));
}

export function picker(route, name, label, choices) {
  const chosen = route.params[name] ?? "";
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
  return h("select", { name, "aria-label": label }, all.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export const toolbar = (...controls) => h("div", { class: "toolbar" }, controls);

export function pager({ total, page, pageRows }, route) {
  if (total <= pageRows) return null;
  const last = Math.min(total, page * pageRows);
  const step = (text, to, possible) => h("a", { class: "button", href: possible && route.at({ page: to }) }, text);
  return h("div", { class: "pager" }, faint(`${count((page - 1) * pageRows + 1)}–${count(last)} of ${count(total)}`),
    step("Previous", page - 1, page > 1), step("Next", page + 1, last < total));
}
