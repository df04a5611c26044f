// The tree of cohorts and ClusterQueues, and one ClusterQueue.

import { areaChart, barChart, sparkline } from "./charts.js";
import { h, link } from "./dom.js";
import { amount, byScarcity, clock, count, duration, inBytes, moment, plural, resourceName, sum } from "./format.js";
import { JOB } from "./jobs.js";
import { badge, card, chips, columns, empty, faint, filterBox, heading, legend, meter, more, pager, picker, queueLink, table, tile, tiles, toolbar } from "./parts.js";

const INFINITE_SHARE = 2 ** 62;
const GIB = 2 ** 30;

const share = (tenant) => (tenant.share > INFINITE_SHARE ? "∞" : count(tenant.share));
const quotaLegend = () => legend(["used", "Used"], ["borrowed", "Borrowed"], ["held", "Held"], ["mark", "Nominal quota"]);

// Of one resource, over all flavors.
function totalOf(tenant, resource) {
  const rows = tenant.resources.filter((each) => each.resource === resource);
  const totals = ["nominal", "used", "held", "borrowed"].map((key) => [key, sum(rows.map((each) => each[key]))]);
  return rows.length > 0 && { resource, ...Object.fromEntries(totals) };
}

function quotaMeter({ nominal, used, held, borrowed }) {
  return meter([["used", used - borrowed], ["borrowed", borrowed], ["held", held]], Math.max(nominal, used + held), nominal);
}

const quotaGauge = (quota) => quota && h("div", { class: "gauge" }, quotaMeter(quota), h("span", null, `${amount(quota.resource, quota.used)} / ${amount(quota.resource, quota.nominal)}`));
const figure = (quota, key) => quota && quota[key] > 0 && amount(quota.resource, quota[key]);

function tenantName(tenant, depth) {
  const isCohort = tenant.kind === "Cohort";
  return h("div", { class: "tenant", style: `--depth:${Math.min(6, depth)}` },
    isCohort ? [h("b", null, tenant.name), " ", faint("cohort")] : queueLink(tenant.name),
    tenant.problem && [" ", badge("Inactive", "bad"), h("div", { class: "second" }, tenant.problem)]);
}

// `brief` is for a narrow card.
export function queuesTable({ rows, resource }, none, { brief = false } = {}) {
  const total = (tenant) => totalOf(tenant, resource);
  const cohorts = new Set(rows.filter((tenant) => tenant.kind === "Cohort").map((tenant) => tenant.name));
  return [
    table([
      ["Queue", (tenant) => tenantName(tenant, tenant.cohorts.filter((name) => cohorts.has(name)).length), "lead"],
      [`${resourceName(resource)} used / nominal`, (tenant) => quotaGauge(total(tenant)), "full bare"],
      !brief && ["Borrowed", (tenant) => figure(total(tenant), "borrowed"), "number"],
      !brief && ["Held", (tenant) => figure(total(tenant), "held"), "number"],
      !brief && ["Running", (tenant) => count(tenant.running), "number"],
      ["Waiting", (tenant) => count(tenant.waiting), "number"],
      !brief && ["Share", share, "number"],
      !brief && ["Usage over time", (tenant) => sparkline(tenant.outline, total(tenant).nominal ?? 0), "wide-only"],
    ], rows, none),
    rows.length > 0 && quotaLegend(),
  ];
}

export const queuesView = {
  tab: "queues",
  title: () => "Queues",
  needs: (route) => ({ queues: route.params }),
  draw: ({ queues }, route) => [
    heading("Queues"),
    toolbar(
      filterBox(route, "Filter by queue, cohort or namespace"),
      queues.resources.length > 1 && picker({ params: { resource: queues.resource } }, "resource", "Resource", queues.resources.sort(byScarcity).map((name) => [name, resourceName(name)])),
    ),
    card("queues", null, null, queuesTable(queues, route.params.q ? "No queue matches." : "There are no ClusterQueues, so work runs under no quota."), pager(queues, route)),
  ],
};

function recent({ times, every }, values, options) {
  if (!values?.length) return empty(`The first sample is taken within ${every} s.`);
  return areaChart({ times: times.slice(-values.length), values, until: clock.now, writeTime: moment, ...options });
}

function daily(days, resource) {
  const [unit, name] = inBytes(resource) ? [GIB, "GiB"] : [1, resourceName(resource)];
  const values = days.resourceHours.map((used) => (used[resource] ?? 0) / unit);
  const names = days.dates.map((date) => new Date(date).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" }));
  const note = days.problem || (days.reading && "Earlier days are being read.");
  return card("days", `${name}-hours by day`, `${count(Math.round(sum(values)))} in ${values.length} days (UTC)`,
    barChart({ tone: "used", label: `${name}-hours by day`, names, values, write: count }), note && h("p", { class: "faint" }, note));
}

const nextUp = (job) => (job ? `the next is ${duration(clock.now - job.created)} old` : "none is in line");

const users = (queue) => card("users", "Users", queue.userCount > queue.users.length && `the largest ${queue.users.length} of ${count(queue.userCount)}`, table([
  ["User", (user) => h("a", { href: link(["jobs"], { queue: queue.name, user: user.name }) }, user.name), "lead"],
  ...[["GPUs", "gpus"], ["Running", "running"], ["Waiting", "waiting"]].map(([title, key]) => [title, (user) => count(user[key] ?? 0), "number"]),
], queue.users, "Nobody has a job in it."));

export const queueView = {
  tab: "queues",
  title: ({ names }) => names[0],
  needs: ({ names: [name] }) => ({ queue: { name } }),
  draw({ queue }, route) {
    const resources = [...new Set(queue.resources.map((each) => each.resource))].sort(byScarcity);
    const resource = resources.includes(route.params.resource) ? route.params.resource : (resources[0] ?? "cpu");
    const total = totalOf(queue, resource) || { resource, nominal: 0, used: 0, held: 0, borrowed: 0 };
    const write = (value) => amount(resource, value), its = (state) => link(["jobs"], { queue: queue.name, state });
    const unit = resource === "cpu" ? 1000 : inBytes(resource) ? 1024 ** Math.floor(Math.log2(Math.max(1, total.nominal, total.used)) / 10) : 1;
    return [
      heading(queue.name, {
        above: [h("a", { href: link(["queues"]) }, "Queues"), queue.cohorts.map((name) => [" / ", h("a", { href: link(["queues"], { q: name }) }, name)])],
        beside: queue.problem ? badge("Inactive", "bad") : badge("Active", "good"),
      }),
      h("div", null, queue.problem && h("section", { class: "card callout bad" }, h("p", null, queue.problem))),
      tiles(
        tile("used", `${resourceName(resource)} used`, [write(total.used), faint(` of ${write(total.nominal)}`)], `${write(total.borrowed)} borrowed · ${write(total.held)} held`, { extra: quotaMeter(total) }),
        tile("running", "Jobs running", count(queue.running), `${plural(queue.userCount, "user")} in the queue`, { href: its("Running") }),
        tile("waiting", "Jobs waiting", count(queue.waiting), nextUp(queue.next[0]), { href: its("Waiting") }),
        tile("share", "Share", share(queue), `at weight ${count(queue.weight)}; the lowest borrows first`),
      ),
      toolbar(resources.length > 1 && chips(route, "resource", resources.map((name) => [name, resourceName(name)]), resource)),
      columns(
        card("recent", `${resourceName(resource)} in use`, "by the minute",
          recent(queue.samples, queue.samples.used[resource], { tone: "used", label: "In use", write, unit, limit: [total.nominal, "nominal"] })),
        card("line", "Jobs in line", "by the minute", recent(queue.samples, queue.samples.waiting, { tone: "held", label: "In line", write: count })),
      ),
      columns(daily(queue.days, resource), users(queue)),
      card("next", "Next in line", queue.waiting > 0 && more(its("Waiting"), `All ${count(queue.waiting)}`),
        table([JOB.name, JOB.position, JOB.user, JOB.gpus, JOB.start, JOB.age, JOB.reason], queue.next, "Nothing waits.")),
      card("quota", "Quota", null, table([
        ["Resource", (each) => [each.resource, " ", faint(each.flavor)], "lead"],
        ["", quotaMeter, "full bare"],
        ...["Nominal", "Used", "Borrowed", "Held", "Available"].map((title) => [title, (each) => amount(each.resource, each[title.toLowerCase()]), "number"]),
      ], queue.resources.sort((one, other) => byScarcity(one.resource, other.resource)), "It has no quota."), quotaLegend()),
      card("local", "LocalQueues", null, queue.localQueues.length ? h("div", { class: "tags" }, queue.localQueues.map((key) =>
        h("a", { href: link(["jobs"], { queue: queue.name, namespace: key.split("/")[0] }) }, key))) : empty("No LocalQueue points to it.")),
    ];
  },
};
