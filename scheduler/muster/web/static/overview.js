// The views that draw on all the others: the first page, and search.

import { h, link } from "./dom.js";
import { count } from "./format.js";
import { jobsTable, preemptionsTable } from "./jobs.js";
import { nodeMap, nodesTable, nodeTiles } from "./nodes.js";
import { card, columns, empty, heading, meter, more, table, tile, tiles } from "./parts.js";
import { queuesTable } from "./queues.js";
import { fittingRange, timeline } from "./timeline.js";

const FEW = 6;
const FOUND = 10;
const STAGES = [["active", "in the ActiveQ"], ["backoff", "backing off"], ["unschedulable", "in the pool"], ["gated", "gated"]];

function reasons({ reasons: found, stages }) {
  return [
    table([
      ["Reason", ([reason]) => h("a", { href: link(["jobs"], { state: "Waiting", reason }) }, reason || "Not tried yet"), "lead"],
      ["Jobs", ([, jobs]) => h("div", { class: "gauge" }, meter([["held", jobs]], found[0][1]), h("span", null, count(jobs))), "full bare"],
    ], found.slice(0, FEW), "Nothing waits."),
    h("p", { class: "legend", id: "stages" }, `Scheduling queue: ${STAGES.map(([stage, name]) => `${count(stages[stage] ?? 0)} ${name}`).join(" · ")}`),
  ];
}

export const overview = {
  tab: "",
  title: () => "",
  needs: () => ({ summary: {}, nodes: {}, queues: { sort: "waiting" }, timeline: { ends: "no" }, preemptions: {} }),
  draw({ summary, nodes, queues, timeline: coming, preemptions }) {
    const jobsTile = (id, state) => {
      const { jobs, gpus, pods } = summary.states[state];
      const note = gpus ? `${state === "Waiting" ? "asking for" : "on"} ${count(gpus)} GPUs` : `with ${count(pods)} pods`;
      return tile(id, `Jobs ${id}`, count(jobs), note, { href: link(["jobs"], { state }) });
    };
    const [used, free] = nodeTiles(nodes), upcoming = timeline(coming, fittingRange(coming), 3);
    return [
      h("h1", { class: "unseen" }, "Overview"),
      tiles(used, jobsTile("running", "Running"), jobsTile("waiting", "Waiting"), free),
      card("nodes", "Nodes", more(link(["nodes"]), `All ${count(nodes.total)}`), nodeMap(nodes, { brief: true })),
      columns(
        card("queues", "Queues", more(link(["queues"]), `All ${count(queues.total)}`),
          queuesTable({ ...queues, rows: queues.rows.slice(0, FEW) }, "There are no ClusterQueues.", { brief: true })),
        card("reasons", "Why jobs wait", more(link(["jobs"], { state: "Waiting" }), "All waiting"), reasons(summary)),
      ),
      h("div", null, upcoming && card("timeline", "Coming up", more(link(["timeline"]), "Timeline"), upcoming)),
      h("div", null, preemptions.total > 0 && card("preemptions", "Latest preemptions and moves", more(link(["timeline"]), `All ${count(preemptions.total)}`),
        preemptionsTable(preemptions.rows.slice(0, 3)))),
    ];
  },
};

export const searchView = {
  title: () => "Search",
  needs: ({ params: { q } }) => (q?.trim() ? { jobs: { q }, queues: { q }, nodes: { q, map: "no" }, timeline: { q, ends: "no" }, preemptions: { q } } : {}),
  draw({ jobs, queues, nodes, timeline: coming, preemptions }, { params: { q } }) {
    if (!jobs) return [heading("Search"), card("nothing", null, null, empty("Type the name of a job, pod, user, queue, node, rack or Reservation, or part of a reason."))];
    const found = (id, title, view, total, draw) => total > 0 && card(id, title, more(link([view], { q }), `All ${count(total)}`), draw());
    const reserved = { ...coming, starts: { rows: [], total: 0 } };
    const cards = [
      found("queues", "Queues", "queues", queues.total, () => queuesTable({ ...queues, rows: queues.rows.slice(0, FOUND) })),
      found("jobs", "Jobs", "jobs", jobs.total, () => jobsTable(jobs.jobs.slice(0, FOUND))),
      found("list", "Nodes", "nodes", nodes.total, () => nodesTable(nodes.rows.slice(0, FOUND))),
      found("timeline", "Timeline", "timeline", coming.reservations.total, () => timeline(reserved, fittingRange(reserved), FOUND)),
      found("preemptions", "Preemptions and moves", "timeline", preemptions.total, () => preemptionsTable(preemptions.rows.slice(0, FOUND))),
    ].filter(Boolean);
    return [heading(`Search for “${q}”`), cards.length ? cards : card("nothing", null, null, empty("Nothing matches."))];
  },
};
