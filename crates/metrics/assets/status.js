// Asks for the overview every two seconds, and shows it. The server has ranked and judged it all.

import { bytes, count, DAY, distance, duration, moment, percent, rate, several, time } from "./format.js";
import { chart, element, isUsed, refresh, table } from "./widgets.js";

const INTERVAL_MS = 2000;
const PATIENCE_MS = 8000;
const FIRST_ROWS = 10;
const MOST_ROWS = 1000;
/** The seconds that a chart spans at least. */
const LEAST_SPAN = 60;

const COLOURS = {
  error: "red", warning: "amber",
  down: "red", failing: "red", degraded: "amber", slow: "amber", ok: "green", idle: "grey", up: "green",
  expired: "red", "not yet valid": "red", expiring: "amber", valid: "green",
};

// A line is a name, a colour, and its key in a point of the history.
const CHARTS = [
  { title: "Requests", unit: "a second", show: rate, least: 2, lines: [
    ["HTTP/1", "blue", "http1"], ["HTTP/2", "green", "http2"], ["HTTP/3", "violet", "http3"],
  ] },
  { title: "Errors", unit: "a second", show: rate, least: 2, lines: [
    ["5xx", "red", "server_errors"], ["4xx", "amber", "client_errors"], ["handshakes", "violet", "failed_handshakes"],
  ] },
  { title: "Latency", unit: "of requests", show: time, least: 0.001, lines: [
    ["median", "blue", "median"], ["99th percentile", "amber", "p99"],
  ] },
  { title: "Traffic", unit: "a second", show: bytes, least: 1000, lines: [
    ["sent", "blue", "sent"], ["received", "green", "received"],
  ] },
  { title: "Handshakes", unit: "a second", show: rate, least: 2, lines: [
    ["full", "blue", "full_handshakes"], ["resumed", "green", "resumed_handshakes"],
  ] },
  { title: "Batch sizes", unit: "signatures in a batch", show: rate, least: 2, hidesUnused: true, lines: [
    ["scalar", "blue", "scalar"], ["simd", "violet", "simd"], ["gpu", "green", "gpu"], ["pkcs11", "amber", "pkcs11"],
  ] },
];

const byId = (id) => document.getElementById(id);
const badge = (state, text = state) => element("span", `dot ${COLOURS[state]}`, text);
/** The server's messages have the names of settings between backticks. */
const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", "", part) : part));
const withNote = (name, note) => element("div", "", name, ...(note ? [element("small", "", ...prose(note))] : []));

let latest;
let rows = FIRST_ROWS;
let timer;
/** Counts the requests, so that an answer to an earlier filter is dropped. */
let asked = 0;

async function poll() {
  clearTimeout(timer);
  asked += 1;
  const number = asked;
  const overview = await ask().catch(() => undefined);
  if (number !== asked) return;
  timer = setTimeout(poll, INTERVAL_MS);
  latest = overview ?? latest;
  showProblems(!overview);
  if (overview) show(overview);
}

async function ask() {
  const query = `rows=${rows}&filter=${encodeURIComponent(byId("filter").value.trim())}`;
  const response = await fetch(`overview.json?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function showProblems(isLost) {
  const since = latest ? ` since ${moment(latest.now, latest.now)}` : "";
  const lost = { severity: "error", title: `The server has not answered${since}`, cause: "This page keeps asking." };
  const problems = [...(isLost ? [lost] : []), ...(latest?.problems ?? [])];
  let state = problems.length > 0 ? [problems[0].severity, "Needs attention"] : ["ok", "All is well"];
  if (latest?.is_draining) state = ["warning", "Shutting down"];
  if (isLost) state = ["error", "Not answering"];
  refresh(byId("state"), badge(...state));
  document.title = `${state[1]} · manyshake`;
  document.querySelector("main").classList.toggle("lost", isLost);
  refresh(byId("problems"), ...problems.map(banner));
}

function banner({ severity, title, cause, time: at }) {
  const when = at ? [element("time", "", `${moment(at, latest.now)} · ${distance(at, latest.now)}`)] : [];
  return element("article", COLOURS[severity], element("h2", "", title), element("p", "", ...prose(cause)), ...when);
}

function show(overview) {
  const { now, totals } = overview;
  refresh(byId("summary"), [
    overview.version,
    `up ${duration(now - overview.started)}`,
    several(overview.workers, "worker"),
    several(overview.open_connections, "open connection"),
  ].join(" · "));
  const recently = `in the last ${duration(overview.recent_seconds)}`;
  showSites(overview, recently);
  showRoutes(overview, recently);
  showBackends(overview);
  showTotals(totals);
  showCharts(overview);
  showCauses(overview);
  showCertificates(overview);
  showProviders(overview);
}

/** Says how much of a list is shown, if not all. */
function part({ rows, total }, order) {
  return rows.length < total ? `${count(rows.length)} of ${count(total)}, ${order}` : order;
}

function showSites({ sites, now }, recently) {
  const cells = sites.rows.map((site) => [
    badge(site.state),
    withNote(site.name, site.cause && `${site.cause}${site.time ? ` · ${distance(site.time, now)}` : ""}`),
    rate(site.rate),
    site.error_share > 0 ? element("span", "red", percent(site.error_share)) : percent(site.error_share),
    time(site.median),
    time(site.p99),
    count(site.requests),
  ]);
  const columns = [
    ["State", "state"], ["Site", "name"], ["Requests/s", "number minor"], ["5xx", "number"],
    ["Median", "number minor"], ["p99", "number minor"], ["All requests", "number minor"],
  ];
  refresh(byId("sites"), table(columns, cells, "No site matches."));
  refresh(byId("sites-note"), `${part(sites, "worst first")}, ${recently}`);
  byId("more").hidden = sites.rows.length >= Math.min(sites.total, MOST_ROWS);
}

function showRoutes({ routes }, recently) {
  const cells = routes.map((route) => [
    element("div", "", route.site, " ", element("b", "", route.route)),
    count(route.requests),
    route.is_slow ? element("span", "amber", time(route.median)) : time(route.median),
    time(route.p99),
  ]);
  const columns = [["Route", "name"], ["Requests", "number minor"], ["Median", "number"], ["p99", "number"]];
  refresh(byId("routes"), table(columns, cells, "No request has ended."));
  refresh(byId("routes-note"), recently);
}

function showBackends({ backends, now }) {
  const cells = backends.rows.map((backend) => [
    badge(backend.state),
    withNote(backend.url, backend.cause && `${backend.cause} · since ${moment(backend.time, now)}`),
    count(backend.queued),
    count(backend.failures),
  ]);
  const columns = [["State", "state"], ["Backend", "name"], ["Queued", "number minor"], ["Failures", "number"]];
  refresh(byId("backends"), table(columns, cells, "There is no backend."));
  refresh(byId("backends-note"), part(backends, "worst first"));
}

function showTotals(totals) {
  const tiles = [
    ["requests", count(totals.http1 + totals.http2 + totals.http3)],
    ["5xx", count(totals.server_errors)],
    ["median", time(totals.median)],
    ["99th percentile", time(totals.p99)],
    ["handshakes", count(totals.full_handshakes + totals.resumed_handshakes)],
    ["failed handshakes", count(totals.failed_handshakes)],
    ["sent", bytes(totals.sent)],
    ["received", bytes(totals.received)],
  ];
  refresh(byId("totals"), ...tiles.map(([name, value]) => element("div", "", element("b", "", value), name)));
}

function showCharts({ history, now }) {
  const end = history.at(-1)?.time ?? now;
  const span = Math.max(LEAST_SPAN, end - (history[0]?.time ?? end));
  const charts = CHARTS.map((spec) => {
    const line = ([name, colour, key]) => ({ name, colour, points: history.map((it) => [it.time, it[key] ?? NaN]) });
    const lines = spec.lines.map(line);
    return chart(spec, spec.hidesUnused ? lines.filter(isUsed) : lines, end, span);
  });
  refresh(byId("charts"), ...charts);
}

function showCauses({ causes, now }) {
  const cells = causes.map((it) => [
    withNote(element("code", "", it.cause), it.detail),
    it.stage,
    count(it.count),
    it.time ? distance(it.time, now) : "",
  ]);
  const columns = [["Cause", "name"], ["Of a", "minor"], ["Count", "number"], ["Last", "number minor"]];
  refresh(byId("causes"), table(columns, cells, "There have been none."));
}

function showCertificates({ certificates, now }) {
  const cells = certificates.rows.map(({ state, name, algorithm, file, expiry }) => [
    badge(state),
    withNote(name, `${algorithm} · ${file}`),
    expiry - now > 400 * DAY ? new Date(expiry * 1000).toISOString().slice(0, 10) : distance(expiry, now),
  ]);
  const columns = [["State", "state"], ["Name", "name"], ["Expires", "number"]];
  refresh(byId("certificates"), table(columns, cells, "None comes from a file or an authority."));
  refresh(byId("certificates-note"), part(certificates, "the first to expire first"));
}

function showProviders({ providers }) {
  const cells = providers.map(({ name, signatures, batches, queue_seconds, faults }) => [
    name,
    count(signatures),
    rate(signatures / batches),
    time(queue_seconds / signatures),
    faults ? element("span", "red", count(faults)) : "0",
  ]);
  const columns = [
    ["Provider", "name"], ["Signatures", "number"], ["Mean batch", "number minor"], ["Mean wait", "number"],
    ["Faults", "number"],
  ];
  refresh(byId("providers"), table(columns, cells, "Nothing has been signed yet."));
}

byId("filter").addEventListener("input", () => {
  rows = FIRST_ROWS;
  poll();
});
byId("more").addEventListener("click", () => {
  rows = Math.min(rows * 5, MOST_ROWS);
  poll();
});
poll();
