// The map of nodes, and one node.

import { h, link } from "./dom.js";
import { amount, byScarcity, count, moment, percent, plural, requests, resourceName, sum } from "./format.js";
import { purpose } from "./jobs.js";
import {
  badge, card, chips, columns, coming, empty, facts, faint, filterBox, heading, jobLink, legend, meter, nodeLink, pager, past, queueLink,
  table, tile, tiles, toolbar, twoLines,
} from "./parts.js";

const STATES = new Map([
  ["Ready", ["Ready", "good"]], ["NotReady", ["NotReady", "bad"]], ["Cordoned", ["Cordoned", ""]], ["Reserved", ["Reserved", "reserved"]],
  ["Suspect", ["Suspect", "wait"]], ["OtherPool", ["Another pool", ""]],
]);
// The most nodes for each size of cell.
const SIZES = [[24, "huge"], [160, "large"], [400, "medium"], [1600, "small"], [Infinity, "tiny"]];
const MAX_TABBED = 400;

const stateBadge = (state) => badge(...STATES.get(state));

// The columns are those of `Row` in nodes.py.
function toNode([name, , pods, cpu, cpus, memory, memories, gpu, gpus, held, heldGpus, state, free]) {
  return { name, pods, cpu, cpus, memory, memories, gpu, gpus, held, heldGpus, state, free };
}

function describe(node) {
  const used = node.gpus ? `${count(node.gpu)} of ${plural(node.gpus, "GPU")}` : `${amount("cpu", node.cpu)} of ${amount("cpu", node.cpus)} CPU`;
  const parts = [node.state !== "Ready" && STATES.get(node.state)[0], used, plural(node.pods, "pod"), node.held && `room held for ${plural(node.held, "pod")}`];
  return `${node.name}: ${parts.filter(Boolean).join(", ")}`;
}

function cell(node, tabbed) {
  const [used, whole] = node.gpus ? [node.gpu, node.gpus] : [node.cpu, node.cpus];
  const slots = node.gpus > 1 && node.gpus <= 8 ? node.gpus : 1;
  return h("a", {
    href: link(["nodes", node.name]), title: describe(node), tabindex: !tabbed && -1,
    class: `node ${node.gpus ? "gpu" : "cpu"} ${node.state}${node.held ? " holding" : ""}`,
    style: `--level:${percent(used, whole)};--held-level:${percent(used + node.heldGpus, whole)};--slots:${slots}`,
  });
}

// `brief` leaves out the racks' names where there are too many to take in at a glance.
export function nodeMap({ racks, total }, { brief = false } = {}) {
  if (!total) return empty("No nodes.");
  const named = !(brief && racks.length > 40), blocks = new Map();
  for (const rack of racks) {
    const block = named ? rack.block : "";
    if (!blocks.has(block)) blocks.set(block, []);
    blocks.get(block).push(rack);
  }
  const drawRack = (rack) => {
    const nodes = rack.nodes.map(toNode), gpus = sum(nodes.map((node) => node.gpus)), labelled = named && rack.name;
    return h("div", { class: labelled ? "rack named" : "rack" },
      labelled && h("p", null, h("span", null, rack.name), gpus > 0 && faint(`${count(sum(nodes.map((node) => node.gpu)))}/${count(gpus)}`)),
      h("div", { class: "cells" }, nodes.map((node) => cell(node, total <= MAX_TABBED))));
  };
  const seen = new Set(racks.flatMap((rack) => rack.nodes.map((row) => toNode(row).state)));
  return [
    h("div", { id: "map", class: `${SIZES.find(([most]) => total <= most)[1]}${brief ? " brief" : ""}` }, [...blocks].map(([name, its]) =>
      h("div", { class: "block" }, name && h("h3", null, name), h("div", { class: "racks" }, its.map(drawRack))))),
    legend(["used", "GPUs used"], ["cpu", "CPU used, where there are no GPUs"], ["held", "Room held"],
      ...[...STATES].filter(([state]) => state !== "Ready" && seen.has(state)).map(([state, [text]]) => [`node ${state}`, text])),
  ];
}

const gauge = (resource, used, whole, tone = "used") =>
  whole > 0 && h("div", { class: "gauge" }, meter([[tone, used]], whole), h("span", null, `${amount(resource, used)} / ${amount(resource, whole)}`));

export const nodesTable = (rows, none) => table([
  ["Node", (node) => nodeLink(node.name), "lead"],
  ["State", (node) => [stateBadge(node.state), node.held > 0 && [" ", badge("Room held", "wait")]], "bare"],
  ["Pods", (node) => count(node.pods), "number"],
  ["GPUs", (node) => gauge("", node.gpu, node.gpus), "full"],
  ["CPU", (node) => gauge("cpu", node.cpu, node.cpus, "cpu"), "full"],
  ["Memory", (node) => gauge("memory", node.memory, node.memories, "cpu"), "full"],
], rows.map(toNode), none);

export function nodeTiles({ totals, counts }) {
  const among = (show) => link(["nodes"], { show }), hasGpus = totals.gpus > 0;
  const [resource, used, whole] = hasGpus ? ["", totals.gpu, totals.gpus] : ["cpu", totals.cpu, totals.cpus];
  const troubles = [...STATES].filter(([state]) => state !== "Ready" && counts[state]).map(([state, [text]]) => `${count(counts[state])} ${state === "NotReady" ? text : text.toLowerCase()}`);
  return [
    tile("used", hasGpus ? "GPUs used" : "CPU used", [amount(resource, used), faint(` of ${amount(resource, whole)}`)],
      totals.heldGpus ? `${count(totals.heldGpus)} more idle and held` : `${Math.floor(parseFloat(percent(used, whole)))}% of the cluster`,
      { href: among(""), extra: meter([[hasGpus ? "used" : "cpu", used], ["held", totals.heldGpus]], whole) }),
    tile("free", hasGpus ? "GPU nodes wholly free" : "Nodes wholly free", [count(counts.free), faint(` of ${count(hasGpus ? totals.gpuNodes : counts.all)}`)],
      troubles.join(" · ") || "all nodes are Ready", { href: among("free"), tone: counts.NotReady ? "bad" : "" }),
  ];
}

export const nodesView = {
  tab: "nodes",
  title: () => "Nodes",
  needs: (route) => ({ nodes: route.params }),
  draw({ nodes }, route) {
    const { counts, totals } = nodes;
    const kinds = [["free", "Wholly free"], ["held", "Room held"], ...[...STATES].slice(1).map(([state, [text]]) => [state, text])];
    const offered = kinds.filter(([kind]) => counts[kind] || kind === "free" || kind === route.params.show);
    const figures = [plural(nodes.total, "node"), totals.gpus && `${count(totals.gpu)} of ${plural(totals.gpus, "GPU")} used`, plural(totals.pods, "pod")];
    return [
      heading("Nodes"),
      toolbar(chips(route, "show", [["", "All", counts.all], ...offered.map(([kind, text]) => [kind, text, counts[kind] ?? 0])]), filterBox(route, "Filter by name, rack or label=value")),
      h("div", null, nodes.total > 0 && card("nodes", "Map", figures.filter(Boolean).join(" · "), nodeMap(nodes))),
      card("list", null, null, nodesTable(nodes.rows, "No node matches."), pager(nodes, route)),
    ];
  },
};

function resourceTile({ resource, used, held, allocatable }) {
  const idle = Math.min(held, Math.max(0, allocatable - used)), tone = resource.includes("/") ? "used" : "cpu";
  return tile(null, resourceName(resource), [amount(resource, used), faint(` of ${amount(resource, allocatable)}`)],
    held ? `${amount(resource, held)} held` : `${amount(resource, Math.max(0, allocatable - used))} unused`, { extra: meter([[tone, used], ["held", idle]], allocatable) });
}

export const nodeView = {
  tab: "nodes",
  title: ({ names }) => names[0],
  needs: ({ names: [name], params }) => ({ node: { name, page: params.page } }),
  draw({ node }, route) {
    const resources = node.resources.sort((one, other) => byScarcity(one.resource, other.resource));
    const notes = node.notes.map((note) => h("p", null, note.text, note.since && [" since ", moment(note.since), " ", faint("(", past(note.since), ")")], "."));
    return [
      heading(node.name, { above: [h("a", { href: link(["nodes"]) }, "Nodes"), node.place && ` / ${node.place}`], beside: stateBadge(node.state) }),
      h("div", null, notes.length > 0 && h("section", { class: `card callout ${STATES.get(node.state)[1]}`, id: "notes" }, notes)),
      tiles(resources.map(resourceTile)),
      h("div", null, node.holds.length > 0 && card("holds", "Held room", null, table([
        ["Held for", (hold) => twoLines(jobLink(hold.job) || hold.owner, purpose(hold)), "lead"],
        ["Queue", (hold) => queueLink(hold.clusterQueue)],
        ["Pods", (hold) => count(hold.pods), "number"],
        ["Held", (hold) => requests(hold.requests)],
        ["Needed", (hold) => coming(hold.start), "tight"],
      ], node.holds))),
      card("pods", "Pods", null, table([
        ["Pod", (pod) => twoLines(pod.name, pod.namespace), "lead"],
        ["Job", (pod) => jobLink(pod.job) || (pod.scheduler && faint(pod.scheduler))],
        ["Queue", (pod) => (pod.scavenger ? badge("Scavenger") : queueLink(pod.clusterQueue))],
        ["User", (pod) => pod.user],
        ["Requests", (pod) => requests(pod.requests)],
        ["Started", (pod) => past(pod.started), "tight"],
        ["Ends", (pod) => (pod.phase === "Terminating" ? badge(pod.phase, "bad") : pod.ends && coming(pod.ends)[0]), "tight"],
      ], node.pods.rows, "No pods run here."), pager(node.pods, route)),
      columns(
        card("about", "Taints and Reservations", null, node.taints.length + node.reservations.length ? facts(
          ...node.taints.map((taint) => ["Taint", taint]),
          ...node.reservations.map((each) => ["Reservation", [h("a", { href: link(["timeline"], { q: each.name }) }, each.name), ` from ${moment(each.start)}`, each.end && ` to ${moment(each.end)}`]]),
        ) : empty("None.")),
        card("labels", "Labels", null, h("div", { class: "tags" }, node.labels.map((label) => h("a", { href: link(["nodes"], { q: label }) }, label)))),
      ),
    ];
  },
};
