// Names and messages come from tenants. They only ever reach the page as textContent.

const REFRESH_MS = 2000;
const MAX_QUOTA_ROWS = 500;
const QUEUES = { active: "ActiveQ", backoff: "BackoffQ", unschedulable: "Unschedulable", gated: "Gated" };
const byId = (id) => document.getElementById(id);
const count = (value) => value.toLocaleString("en");

let state = null;
let shownQueue = "unschedulable";
let map = { nodes: [], columns: 1, cell: 1 };

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function ago(time) {
  const seconds = Math.max(0, state.now - time);
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["m", 60]]) {
    if (seconds >= size) return `${Math.floor(seconds / size)}${unit}`;
  }
  return `${Math.floor(seconds)}s`;
}

function wanted(...names) {
  const text = byId("filter").value.trim().toLowerCase();
  return names.some((name) => name.toLowerCase().includes(text));
}

// A cell is a value, or [value, class].
function table(id, header, rows, none, more = 0) {
  const grid = element("table");
  grid.createTHead().insertRow().append(...header.map((title) => element("th", title)));
  const body = grid.createTBody();
  for (const row of rows) body.insertRow().append(...row.map((cell) => element("td", ...[cell].flat())));
  const parts = [rows.length ? grid : element("p", none, "empty")];
  if (more > 0) parts.push(element("p", `${count(more)} more are not shown.`, "empty"));
  // Left alone, an unchanged table keeps what the reader has selected in it.
  if (parts.map((part) => part.textContent).join("") !== byId(id).textContent) byId(id).replaceChildren(...parts);
}

function toNode([name, open, pods, cpu, cpus, memory, memories, gpu, gpus, held]) {
  return { name, open, pods, cpu, cpus, memory, memories, gpu, gpus, held };
}

function drawNodes() {
  const nodes = state.nodes.map(toNode).filter((node) => wanted(node.name));
  const sum = (key) => nodes.reduce((total, node) => total + node[key], 0);
  const whole = nodes.filter((node) => node.gpus && !node.gpu).length;
  const totals = [`${count(nodes.length)} nodes`, `${count(sum("pods"))} pods`];
  if (sum("cpus")) totals.push(`${Math.round((100 * sum("cpu")) / sum("cpus"))}% of CPU used`);
  if (sum("gpus")) totals.push(`${count(sum("gpu"))} of ${count(sum("gpus"))} GPUs used`, `${count(whole)} GPU nodes wholly free`);
  byId("totals").textContent = totals.join(" · ");

  const canvas = byId("map"), width = canvas.clientWidth, ratio = window.devicePixelRatio;
  const cell = Math.max(6, Math.min(44, Math.floor(Math.sqrt((width * 300) / (nodes.length || 1)))));
  const columns = Math.max(1, Math.floor(width / cell));
  map = { nodes, columns, cell };
  canvas.width = width * ratio;
  canvas.height = Math.max(1, Math.ceil(nodes.length / columns)) * cell * ratio;
  const pen = canvas.getContext("2d"), style = getComputedStyle(document.body);
  const colours = Object.fromEntries(["line", "closed", "gpu", "cpu", "held", "card"].map((name) => [name, style.getPropertyValue(`--${name}`)]));
  pen.scale(ratio, ratio);
  const side = cell - (cell > 16 ? 4 : 1);
  nodes.forEach((node, index) => {
    const left = (index % columns) * cell, top = Math.floor(index / columns) * cell;
    const fill = (colour, y, height) => {
      pen.fillStyle = colours[colour];
      pen.fillRect(left, top + y, side, height);
    };
    const share = Math.min(1, node.gpus ? node.gpu / node.gpus : node.cpu / (node.cpus || 1));
    fill(node.open ? "line" : "closed", 0, side);
    fill(node.gpus ? "gpu" : "cpu", side * (1 - share), side * share);
    if (node.gpus <= side / 4) {
      for (let slot = 1; slot < node.gpus; slot++) fill("card", Math.round((side * slot) / node.gpus), 1);
    }
    if (node.held) fill("held", 0, Math.max(2, side / 8));
  });
}

function describePointed({ offsetX, offsetY }) {
  const column = Math.floor(offsetX / map.cell);
  const node = column < map.columns && map.nodes[Math.floor(offsetY / map.cell) * map.columns + column];
  if (!node) return;
  const gibibytes = (bytes) => count(Math.round(bytes / 2 ** 30));
  const parts = [`${node.pods} pods`, `CPU ${node.cpu / 1000} of ${node.cpus / 1000}`, `memory ${gibibytes(node.memory)} of ${gibibytes(node.memories)} GiB`];
  if (node.gpus) parts.push(`GPUs ${node.gpu} of ${node.gpus}`);
  if (node.held) parts.push(`room held for ${node.held} pods`);
  byId("pointed").textContent = `${node.name}: ${parts.join(", ")}`;
}

function drawQueues() {
  for (const [name, title] of Object.entries(QUEUES)) {
    byId(`tab-${name}`).textContent = `${title} ${count(state.queues[name].pods)}`;
    byId(`tab-${name}`).setAttribute("aria-pressed", name === shownQueue);
  }
  const { first, units } = state.queues[shownQueue];
  const rows = first.filter((unit) => wanted(unit.name, unit.tenant)).map((unit) => [
    unit.pods > 1 ? `${unit.name} and ${unit.pods - 1} more` : unit.name, unit.tenant, unit.priority, ago(unit.since), [unit.why, "prose"],
  ]);
  table("waiting", ["Pod", "Tenant", "Priority", "Age", "Why it waits"], rows, "Nothing waits here.", units - first.length);
}

function drawGroups() {
  const phases = Object.entries(state.phases);
  byId("phases").textContent = phases.map(([phase, groups]) => `${count(groups)} ${phase}`).join(" · ");
  const rows = state.groups.filter((group) => wanted(group.name)).map((group) => [
    group.name, [group.phase, group.phase], `${group.bound} of ${group.minCount}`, group.attempt,
    group.history.slice(-4).map(([time, phase, reason]) => `${phase}: ${reason}, ${ago(time)} ago`).join("\n"), [group.why, "prose"],
  ]);
  const total = phases.reduce((sum, [, groups]) => sum + groups, 0);
  table("groups", ["Group", "Phase", "Bound", "Attempt", "History", "Why"], rows, "No groups.", total - state.groups.length);
}

function* quotaRows(tenants, indent = "") {
  for (const tenant of tenants) {
    if (wanted(tenant.name)) {
      let lead = [indent + tenant.name, tenant.share > 2 ** 62 ? "∞" : tenant.share, tenant.waiting];
      for (const each of tenant.resources) {
        yield [...lead, `${each.resource} (${each.flavor})`, each.nominal, each.used, each.borrowed];
        lead = ["", "", ""];
      }
      if (tenant.message || !tenant.resources.length) yield [...lead, [tenant.message, "prose Failed"], "", "", ""];
    }
    yield* quotaRows(tenant.children, `${indent}    `);
  }
}

function draw() {
  if (!state) return;
  drawNodes();
  drawQueues();
  drawGroups();
  const quotas = [...quotaRows(state.quotas)];
  const header = ["Queue", "Share", "Waiting", "Resource", "Nominal", "Used", "Borrowed"];
  table("quotas", header, quotas.slice(0, MAX_QUOTA_ROWS), "No quotas.", quotas.length - MAX_QUOTA_ROWS);
  const stopped = state.disruptions.filter((each) => wanted(each.pod, each.node));
  table("disruptions", ["Ago", "Pod", "Node", "Why"], stopped.map((each) => [ago(each.time), each.pod, each.node, [each.message, "prose"]]), "None since this replica started.");
}

function say(text, bad) {
  Object.assign(byId("status"), { textContent: text, className: bad ? "bad" : "" });
}

async function refresh() {
  try {
    if (!document.hidden || !state) {
      const reply = await fetch("state.json", { signal: AbortSignal.timeout(10000) });
      if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
      state = await reply.json();
      const role = state.leading ? "leading" : "standby: reasons and preemptions show on the leader";
      say(`scheduler ${state.schedulers.join(", ")} · ${state.current ? role : "catching up with the cluster"}`, !state.current);
      draw();
    }
  } catch (error) {
    say(`muster does not answer (${error.message}). What is shown may be out of date.`, true);
  }
  setTimeout(refresh, REFRESH_MS);
}

for (const name of Object.keys(QUEUES)) {
  const tab = Object.assign(element("button", QUEUES[name]), { id: `tab-${name}` });
  tab.addEventListener("click", () => {
    shownQueue = name;
    draw();
  });
  byId("tabs").append(tab);
}
byId("map").addEventListener("pointermove", describePointed);
byId("filter").addEventListener("input", draw);
window.addEventListener("resize", draw);
refresh();
