// What is to come: Reservations, projected starts and declared ends. And the preemptions that have been.

import { h, link } from "./dom.js";
import { clock, count, day, duration, fromNow, hour, moment, percent, plural } from "./format.js";
import { preemptionsTable } from "./jobs.js";
import { card, chips, empty, filterBox, heading, jobLink, legend, pager, toolbar, twoLines } from "./parts.js";

const HOUR = 3600, DAY = 24 * HOUR;
// By name: the seconds that are shown, and the hours between ticks.
const RANGES = new Map([["6h", [6 * HOUR, 1]], ["24h", [DAY, 4]], ["3d", [3 * DAY, 12]], ["7d", [7 * DAY, 24]], ["30d", [30 * DAY, 120]]]);

// At round times in the reader's zone.
function ticks(span, hours) {
  const found = [], date = new Date(clock.now * 1000);
  for (date.setHours(0, 0, 0, 0); date / 1000 < clock.now + 0.95 * span; date.setHours(date.getHours() + hours)) {
    if (date / 1000 > clock.now + 0.06 * span) found.push([date / 1000, (date.getHours() ? hour : day)(date / 1000).replace(/^\w+,? (?=\d)/, "")]);
  }
  return found;
}

function reservationRow(each) {
  const selector = Object.entries(each.nodeSelector).map((pair) => pair.join("=")).join(" ");
  const whose = each.clusterQueues.length ? `for ${each.clusterQueues.join(", ")}` : "for maintenance";
  const left = each.runningAtStart > 0 && `${plural(each.runningAtStart, "pod")} in the way`;
  return {
    label: twoLines(h("a", { href: link(["nodes"], { q: selector }) }, each.name), [`${plural(each.nodes, "node")} ${whose}`, left].filter(Boolean).join(" · ")),
    bars: [["draining", each.notice, each.start], ["reserved", each.start, each.end ?? Infinity]],
    at: each.start,
    text: `${moment(each.start)} ${each.end ? `for ${duration(each.end - each.start)}` : "with no end"}`,
  };
}

const jobLabel = (job) => twoLines(jobLink(job), [job.clusterQueue || job.namespace, job.gpus > 0 && plural(job.gpus, "GPU")].filter(Boolean).join(" · "));

function startRow({ job, runSeconds }) {
  const start = Math.max(clock.now, job.projectedStart);
  return {
    label: jobLabel(job),
    bars: [["waits", clock.now, start], runSeconds ? ["held", start, start + runSeconds] : ["held open", start, Infinity]],
    at: start,
    text: `${fromNow(job.projectedStart)}${runSeconds ? `, for ${duration(runSeconds)}` : ""}`,
  };
}

const endRow = ({ job, ends }) => ({ label: jobLabel(job), bars: [["used", clock.now, ends]], at: ends, text: ends > clock.now ? `ends ${fromNow(ends)}` : "ends now" });

function chart(groups, [span, hours]) {
  const marks = ticks(span, hours), x = (time) => percent(time - clock.now, span);
  const bar = ([tone, from, to]) => to > clock.now && from < clock.now + span && h("span", { class: `bar ${tone}`, style: `left:${x(from)};right:calc(100% - ${x(to)})` });
  const row = ({ label, bars, at, text }) => h("div", { class: "lane" }, h("div", { class: "who" }, label),
    h("div", { class: "track" }, marks.map(([time]) => h("i", { style: `left:${x(time)}` })), bars.map(bar),
      h("span", { class: "when", style: at - clock.now < 0.6 * span ? `left:${x(at)}` : `right:calc(100% - ${x(at)})` }, text, at > clock.now + span && " →")));
  return h("div", { class: "gantt" },
    h("div", { class: "lane axis" }, h("div", { class: "who" }), h("div", { class: "track" }, h("b", null, "now"), marks.map(([time, text]) => h("span", { style: `left:${x(time)}` }, text)))),
    groups.filter(([, , rows]) => rows.length).map(([id, title, rows, total]) =>
      h("div", { id }, h("h3", null, title, total > rows.length && ` · the first ${count(rows.length)} of ${count(total)}`), rows.map(row))));
}

// `most` limits each group's rows, and then leaves out the ends.
export function timeline({ reservations, starts, ends }, range, most) {
  const groups = [
    ["reservations", "Reservations", reservations.rows.slice(0, most).map(reservationRow), reservations.total],
    ["starts", "Projected starts", starts.rows.slice(0, most).map(startRow), starts.total],
    ["ends", "Running, by declared end", most ? [] : ends.rows.map(endRow), ends.total],
  ];
  return groups.some(([, , rows]) => rows.length) && [
    chart(groups, RANGES.get(range)),
    legend(reservations.total && ["reserved", "Reserved"], reservations.total && ["draining", "Draining"], starts.total && ["held", "Projected run"], !most && ends.total && ["used", "Running"]),
  ];
}

// The shortest that shows every start, up to a week.
export function fittingRange({ reservations, starts, ends }) {
  const times = [...reservations.rows.map((each) => each.start), ...starts.rows.map((each) => each.job.projectedStart), ends.rows[0]?.ends ?? 0];
  return ["6h", "24h", "3d"].find((name) => Math.max(...times) < clock.now + 0.85 * RANGES.get(name)[0]) ?? "7d";
}

export const timelineView = {
  tab: "timeline",
  title: () => "Timeline",
  needs: ({ params: { q, page } }) => ({ timeline: { q }, preemptions: { q, page } }),
  draw({ timeline: coming, preemptions }, route) {
    const range = RANGES.has(route.params.range) ? route.params.range : fittingRange(coming), filtered = route.params.q;
    return [
      heading("Timeline"),
      toolbar(chips(route, "range", [...RANGES.keys()].map((name) => [name, name]), range), filterBox(route, "Filter by job, queue, user or Reservation")),
      card("timeline", null, null, timeline(coming, range) || empty(filtered ? "Nothing matches." : "No Reservation is coming, and no job has a projected start or a declared run time.")),
      card("preemptions", "Preemptions and moves", null, preemptionsTable(preemptions.rows, filtered ? "None matches." : "None since this replica began to lead."), pager(preemptions, route)),
    ];
  },
};
