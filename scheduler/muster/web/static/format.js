// Numbers, amounts and times as people write them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FINE = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const DAY = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short" });
const DATE = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric" });
const HOUR = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit" });

// The scheduler's time as of the last answer. The reader's own clock may be wrong.
export const clock = { now: 0 };

export const count = (value) => (Math.abs(value) >= 100 ? WHOLE : FINE).format(value);
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, Math.max(0, (100 * part) / whole)).toFixed(2) : 0}%`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const inBytes = (resource) => resource === "memory" || resource.endsWith("storage") || resource.startsWith("hugepages-");

// The scheduler counts CPU in thousandths.
export function amount(resource, value) {
  if (resource === "cpu") return count(value / 1000);
  if (!inBytes(resource) || !value) return count(value);
  const power = Math.min(5, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${count(Math.round((10 * value) / 1024 ** power) / 10)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

const NAMES = new Map([["cpu", "CPU"], ["memory", "Memory"], ["pods", "Pods"], ["nvidia.com/gpu", "GPU"], ["dra/gpu", "GPU, by claims"]]);
export const resourceName = (resource) => NAMES.get(resource) ?? resource;

// Devices are the scarcest, so they come first.
export function byScarcity(one, other) {
  const rank = (name) => (name.endsWith("gpu") ? 0 : name.includes("/") ? 1 : name === "cpu" ? 2 : name === "memory" ? 3 : 4);
  return rank(one) - rank(other) || one.localeCompare(other);
}

export function requests(amounts) {
  const names = Object.keys(amounts).filter((name) => amounts[name]).sort(byScarcity);
  return names.map((name) => `${amount(name, amounts[name])}${name === "memory" ? "" : ` ${resourceName(name)}`}`).join(" · ");
}

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  for (const [size, unit, part, partUnit] of [[86400, "d", 3600, "h"], [3600, "h", 60, "m"]]) {
    const rest = Math.floor((whole % size) / part);
    if (whole >= size) return `${Math.floor(whole / size)}${unit}${rest && whole < 10 * size ? ` ${rest}${partUnit}` : ""}`;
  }
  return whole >= 60 ? `${Math.floor(whole / 60)}m` : `${whole}s`;
}

export const ago = (time) => `${duration(clock.now - time)} ago`;
export const fromNow = (time) => (time > clock.now ? `in ${duration(time - clock.now)}` : "due now");
export const hour = (time) => HOUR.format(time * 1000);
export const day = (time) => (Math.abs(time - clock.now) > 180 * 86400 ? DATE : DAY).format(time * 1000);
export const moment = (time) => (day(time) === day(clock.now) ? hour(time) : `${day(time)} ${hour(time)}`);
