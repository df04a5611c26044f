// Picks the view that the address names, and keeps it fresh.
//
// A view has `tab`, `title(route)`, `needs(route)`, which gives the requests to make by name, and `draw(answers, route)`.

import { h, link, patch, queryString } from "./dom.js";
import { clock, duration } from "./format.js";
import { jobView, jobsView } from "./jobs.js";
import { nodeView, nodesView } from "./nodes.js";
import { overview, searchView } from "./overview.js";
import { queueView, queuesView } from "./queues.js";
import { timelineView } from "./timeline.js";

const REFRESH_MS = 2000;
const SLOWEST_REFRESH_MS = 6000;
const TYPING_MS = 200;
const TIMEOUT_MS = 15000;
// With no answer for this long, the reader is warned even though the request has not failed yet.
const PATIENCE_MS = 6000;
const HIDDEN_MS = 60000;
// On a large cluster muster keeps its lists for a while. Past this age, the page says how old they are.
const LIVE_SECONDS = 5;
// By the first part of the path and the number of parts after it.
const VIEWS = new Map([
  ["/0", overview], ["search/0", searchView], ["jobs/0", jobsView], ["jobs/3", jobView], ["queues/0", queuesView],
  ["queues/1", queueView], ["nodes/0", nodesView], ["nodes/1", nodeView], ["timeline/0", timelineView],
]);
const byId = (id) => document.getElementById(id);

let current = null;
let timer = 0;
let shownPath = null;
// What the last answer said of the scheduler, and when what is shown was read, by the browser's clock.
let scheduler = null;
let readAt = 0;

class Refusal extends Error {}

function readRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const params = Object.fromEntries(new URLSearchParams(query));
  try {
    const parts = path.split("/").map(decodeURIComponent);
    const view = VIEWS.get(`${parts[0]}/${parts.length - 1}`);
    // `at` is this address with other parameters, from its first page unless they say otherwise.
    return { view, path, names: parts.slice(1), params, at: (changes) => link(parts, { ...params, page: "", ...changes }) };
  } catch {
    return { path, params };
  }
}

async function ask(name, params, signal) {
  const reply = await fetch(`api/${name}${queryString(params ?? {})}`, { signal });
  if (reply.ok) return reply.json();
  const said = reply.headers.get("Content-Type")?.startsWith("application/json") && (await reply.json()).error;
  throw new ([400, 404].includes(reply.status) && said ? Refusal : Error)(said || `HTTP ${reply.status}`);
}

const notice = (text) => h("section", { class: "card notice" }, h("p", null, text), h("a", { href: "#/" }, "Go to the overview"));

// Gives a function that draws the view, and the time of its oldest part.
async function content(route, signal) {
  if (!route.view) return [() => notice("There is no such page.")];
  try {
    const needs = Object.entries(route.view.needs(route));
    const answers = await Promise.all(needs.map(async ([name, params]) => [name, await ask(name, params, signal)]));
    return [() => route.view.draw(Object.fromEntries(answers), route), Math.min(...answers.map(([, answer]) => answer.asOf ?? Infinity))];
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [() => route.view.refused?.(error.message, route) ?? notice(error.message)];
  }
}

async function refresh() {
  clearTimeout(timer);
  current?.abort();
  const mine = (current = new AbortController()), began = performance.now(), route = readRoute();
  const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(TIMEOUT_MS)]);
  const slow = setTimeout(() => mine === current && warn("muster is slow to answer"), PATIENCE_MS);
  let draw = null, problem = "";
  try {
    const [status, [drawer, asOf = Infinity]] = await Promise.all([ask("status", {}, signal), content(route, signal)]);
    draw = drawer;
    if (mine === current) [scheduler, clock.now, readAt] = [status, status.now, Date.now() - 1000 * Math.max(0, status.now - asOf)];
  } catch (error) {
    problem = `muster does not answer (${error.message})`;
  }
  clearTimeout(slow);
  if (mine !== current) return;
  try {
    warn(problem);
    if (draw || route.path !== shownPath) show(route, draw ? draw() : notice("Nothing to show until muster answers."));
  } finally {
    // A large cluster is asked less often, for the sake of the scheduler and of the reader's battery.
    const pause = Math.min(SLOWEST_REFRESH_MS, Math.max(REFRESH_MS, 10 * (performance.now() - began)));
    if (!document.hidden) timer = setTimeout(refresh, pause);
  }
}

function show(route, children) {
  if (route.path !== shownPath) {
    byId("view").replaceChildren();
    window.scrollTo(0, 0);
  }
  shownPath = route.path;
  patch(byId("view"), children);
  document.title = [route.view?.title(route), "muster"].filter(Boolean).join(" · ");
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${route.view?.tab}` ? "page" : null;
  }
  if (document.activeElement !== byId("search")) byId("search").value = route.view === searchView ? (route.params.q ?? "") : "";
}

function warn(failure) {
  const seconds = (Date.now() - readAt) / 1000, age = `${duration(seconds)} old`;
  const [level, word, text] = failure ? ["old", "No answer", `${failure}.${scheduler ? ` What you see is ${age}.` : ""}`]
    : !scheduler.current ? ["old", "Catching up", "muster is catching up with the API server. What you see may be old or incomplete."]
    : scheduler.leading ? ["live", seconds > LIVE_SECONDS ? age : "Live", ""]
    : ["standby", "Standby", "This replica is a standby. Only the leader knows held room, preemptions and the latest reasons."];
  document.body.dataset.state = level;
  patch(byId("status"), word);
  byId("status").title = scheduler ? `Scheduler ${scheduler.schedulers.join(", ")}` : "";
  patch(byId("warning"), text);
  byId("warning").hidden = !text;
}

// Typing replaces the address, so that Back does not go through every letter.
function typed(address, { isStep = false } = {}) {
  history[isStep ? "pushState" : "replaceState"](null, "", address);
  clearTimeout(timer);
  current?.abort();
  current = null;
  timer = setTimeout(refresh, TYPING_MS);
}

byId("search").addEventListener("input", ({ target }) => {
  typed(link(["search"], { q: target.value }), { isStep: readRoute().view !== searchView });
});
byId("view").addEventListener("input", ({ target }) => typed(readRoute().at({ [target.name]: target.value })));
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  byId("search").select();
  byId("search").focus();
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  // Nothing was asked while the tab was hidden.
  if (scheduler && Date.now() - readAt > HIDDEN_MS) warn("This page is being refreshed");
  refresh();
});
window.addEventListener("hashchange", () => {
  // A field that has the focus keeps its text, which is now that of another address.
  if (document.activeElement.matches("input")) document.activeElement.blur();
  refresh();
});
refresh();
