// Numbers and times, as a person reads them.

export const DAY = 86400;

const digits = (notation) => new Intl.NumberFormat("en", { notation, maximumSignificantDigits: 3 }).format;
const [plain, compact] = [digits("standard"), digits("compact")];
const orDash = (show) => (value) => (Number.isFinite(value) ? show(value) : "–");

export const count = (value) => value.toLocaleString("en");
export const rate = orDash((value) => compact(Math.round(value * 100) / 100));
export const percent = orDash((share) => (share > 0 && share < 0.001 ? "< 0.1%" : `${plain(Math.round(share * 1000) / 10)}%`));
export const time = orDash((seconds) => (seconds < 0.9995 ? `${plain(seconds * 1000)} ms` : `${plain(seconds)} s`));
export const bytes = orDash((value) => {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 4);
  return `${plain(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

export function several(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function duration(seconds) {
  const units = [[DAY, "day"], [3600, "hour"], [60, "minute"], [1, "second"]];
  const [length, name] = units.find(([length]) => seconds >= 2 * length) ?? units.at(-1);
  return several(Math.floor(Math.max(0, seconds) / length), name);
}

/** A time of the server's clock in the browser's zone, with its date unless it is within half a day. */
export function moment(seconds, now) {
  const style = Math.abs(now - seconds) < DAY / 2 ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
  return new Date(seconds * 1000).toLocaleString(undefined, style);
}

export function distance(seconds, now) {
  if (Math.abs(now - seconds) < 2) return "just now";
  return seconds > now ? `in ${duration(seconds - now)}` : `${duration(now - seconds)} ago`;
}
