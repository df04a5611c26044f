// The list of jobs, and one job.

import { h, link } from "./dom.js";
import { clock, count, duration, moment, plural, requests } from "./format.js";
import {
  badge, card, chips, columns, coming, empty, facts, faint, filterBox, heading, jobLink, jobName, more, nodeLink, pager, past, picker,
  queueLink, table, tile, tiles, toolbar, twoLines,
} from "./parts.js";

const TONES = new Map([["Running", "good"], ["Succeeded", "good"], ["Starting", "info"], ["Waiting", "wait"], ["Failed", "bad"], ["Stopping", "bad"]]);
const PURPOSES = new Map([
  ["reservation", "It has waited long"], ["preemption", "Preemption"], ["job", "Admitted; its pods are coming"], ["move", "Move"],
  ["replacement", "Replacement of a member"], ["min-resources", "Members yet to come"], ["rollout", "Rollout"],
]);
const FILTERS = [["namespace", "Namespace"], ["user", "User"], ["reason", "Reason"]];

const stateBadge = (state) => badge(state, TONES.get(state));
export const purpose = (hold) => PURPOSES.get(hold.purpose) ?? hold.purpose;

export const JOB = {
  name: ["Job", jobName, "lead"],
  state: ["State", (job) => stateBadge(job.state), "bare"],
  queue: ["Queue", (job) => queueLink(job.clusterQueue) || job.queue],
  user: ["User", (job) => job.user],
  gpus: ["GPUs", (job) => job.gpus > 0 && count(job.gpus), "number"],
  position: ["Place", (job) => job.position && count(job.position), "number"],
  start: ["Starts", (job) => job.projectedStart && coming(job.projectedStart)[0], "tight"],
  age: ["Age", (job) => duration(clock.now - job.created), "number"],
  reason: ["Reason", (job) => (job.reason || job.message) && twoLines(job.reason, h("span", { title: job.message }, job.message)), "prose"],
};

export const jobsTable = (jobs, none) => table(Object.values(JOB), jobs, none);

export const preemptionsTable = (rows, none) => table([
  ["Stopped", (each) => twoLines(jobLink(each.job) || each.pods[0], `${plural(each.pods.length, "pod")} in ${each.namespace}`), "lead"],
  ["When", (each) => past(each.time), "tight"],
  ["Why", (each) => twoLines(each.reason, each.message), "prose"],
], rows, none);

export const jobsView = {
  tab: "jobs",
  title: () => "Jobs",
  needs: (route) => ({ jobs: route.params }),
  draw({ jobs }, route) {
    const states = Object.entries(jobs.states), filtered = Object.values(route.params).some(Boolean);
    const all = states.reduce((total, [, number]) => total + number, 0);
    return [
      heading("Jobs"),
      toolbar(
        chips(route, "state", [["", "All", all], ...states.map(([state, number]) => [state, state, number])]),
        filterBox(route, "Filter by name, user, pod or reason"),
        picker(route, "queue", "ClusterQueue", [["", "All queues"], ...jobs.queues.map((name) => [name, name])]),
        picker(route, "sort", "Order", [["", "By place in line"], ["newest", "Newest first"], ["oldest", "Oldest first"], ["gpus", "Most GPUs first"]]),
        FILTERS.filter(([name]) => route.params[name]).map(([name, label]) =>
          h("a", { class: "button", href: route.at({ [name]: "" }), title: "Remove this filter" }, `${label}: ${route.params[name]} ×`)),
      ),
      card("jobs", null, null, jobsTable(jobs.jobs, filtered ? "No job matches." : "There are no jobs."), pager(jobs, route)),
    ];
  },
};

function jobTiles(job, detail) {
  const pods = tile("pod-count", "Pods", `${count(job.running)} of ${count(job.running + job.waiting)}`, "have a node");
  const gpus = tile("gpus", "GPUs", count(job.gpus), `priority ${count(job.priority)}`);
  if (job.state !== "Waiting") {
    const { started, ends } = detail;
    return tiles(
      tile("started", "Running for", started ? duration(clock.now - started) : "–", started ? `since ${moment(started)}` : "no pod has started"),
      tile("ends", "Time left", ends ? duration(ends - clock.now) : "–", ends ? `until ${moment(ends)}` : "no run time is counting"), pods, gpus);
  }
  const line = job.clusterQueue ? `in ${job.clusterQueue}` : "with no queue";
  return tiles(
    tile("position", "Place in line", job.position ? count(job.position) : "–", job.position ? `of ${count(job.lineLength)} ${line}` : "not in line yet"),
    tile("start", "Projected start", job.projectedStart ? coming(job.projectedStart)[0] : "–", job.projectedStart ? moment(job.projectedStart) : "not known yet"),
    pods, gpus);
}

function heldRoom(holds) {
  return holds.length > 0 && card("holds", "Held for it", null, table([
    ["Why", purpose, "lead"],
    ["Held", (hold) => requests(hold.requests) + (hold.nodeCount ? "" : " of quota")],
    holds.some((hold) => hold.nodeCount) && ["Nodes", (hold) => [hold.nodes.map((name) => [nodeLink(name), " "]), hold.nodeCount > hold.nodes.length && faint(`and ${count(hold.nodeCount - hold.nodes.length)} more`)], "prose"],
    ["Needed", (hold) => coming(hold.start), "tight"],
  ], holds));
}

const step = (each) => h("li", { class: TONES.get(each.what) ?? (each.stopped ? "bad" : "") },
  h("div", { class: "first" }, h("b", null, each.what), " ", faint(past(each.time))), h("div", { class: "second" }, each.detail));

export const jobView = {
  tab: "jobs",
  title: ({ names }) => names[2],
  needs: ({ names: [namespace, kind, name], params }) => ({ job: { namespace, kind, name, q: params.q, page: params.page } }),
  refused: (message, { names: [namespace, kind, name] }) => [
    heading(name, { above: [h("a", { href: link(["jobs"]) }, "Jobs"), ` / ${namespace} / ${kind}`] }),
    card("gone", null, null, empty(message)),
  ],
  draw({ job: detail }, route) {
    const { job, pods } = detail, among = (filter, text) => text && h("a", { href: link(["jobs"], filter) }, text);
    return [
      heading(job.name, {
        above: [among({}, "Jobs"), " / ", among({ namespace: job.namespace }, job.namespace), ` / ${job.kind}`], beside: stateBadge(job.state),
      }),
      h("div", null, (job.reason || job.message || job.preempted) && h("section", { class: `card callout ${TONES.get(job.state) ?? ""}`, id: "reason" },
        h("h2", null, job.reason), h("p", null, job.message), job.preempted && h("p", { class: "faint" }, job.preempted))),
      jobTiles(job, detail),
      h("div", null, heldRoom(detail.holds)),
      columns(
        card("about", "About", job.clusterQueue && more(link(["jobs"], { queue: job.clusterQueue, state: "Waiting" }), "See the line"), facts(
          ["ClusterQueue", queueLink(job.clusterQueue) || "None"], ["LocalQueue", job.queue], ["User", among({ user: job.user }, job.user)],
          ["Submitted", [moment(job.created), " ", faint(past(job.created))]], ["Run time", detail.runSeconds && duration(detail.runSeconds)],
          ["Gang", detail.gang && `${plural(detail.gang.minCount, "pod")} together, attempt ${detail.gang.attempt}`],
          ["Topology domain", detail.gang?.domain],
        )),
        card("history", "History", null, h("ol", { class: "steps" }, detail.history.map(step))),
      ),
      card("pods", "Pods", (pods.total > pods.pageRows || route.params.q) && filterBox(route, "Filter by pod or node"), table([
        ["Pod", (pod) => pod.name, "lead"],
        ["Phase", (pod) => stateBadge(pod.phase), "bare"],
        ["Node", (pod) => nodeLink(pod.node)],
        ["Requests", (pod) => requests(pod.requests)],
        ["Started", (pod) => past(pod.started), "tight"],
      ], pods.rows, route.params.q ? "No pod matches." : "It has no pods now."), pager(pods, route)),
    ];
  },
};
