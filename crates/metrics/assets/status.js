// Asks for the metrics once a second, and shows them and how they change.

import { SPAN, chart, element, isUsed, refresh, table } from "./widgets.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 4000;
const DAY = 86400;
const DAYS_OF_WARNING = 14;

const digits = (notation) => new Intl.NumberFormat("en", { notation, maximumSignificantDigits: 3 }).format;
const [plain, compact] = [digits("standard"), digits("compact")];
const orDash = (show) => (value) => (Number.isFinite(value) ? show(value) : "–");
const count = (value) => value.toLocaleString("en");
const rate = orDash(compact);
const time = orDash((seconds) => (seconds < 1 ? `${plain(seconds * 1000)} ms` : `${plain(seconds)} s`));
const bytes = orDash((value) => {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 4);
  return `${plain(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

// A line is a name, a colour, and its value for a `Change`.
const perSecond = (name, labels) => (change) => change.of(name, labels) / change.seconds;
const batches = (provider) => (change) =>
  change.of("signatures_total", { provider }) / change.of("signature_batches_total", { provider });
const latency = (name, share) => (change) => change.quantile(`${name}_duration_seconds`, share);

const CHARTS = [
  { title: "Handshakes", unit: "a second", show: rate, least: 2, lines: [
    ["full", "blue", perSecond("handshakes_total", { resumed: "false" })],
    ["resumed", "green", perSecond("handshakes_total", { resumed: "true" })],
  ] },
  { title: "Batch sizes", unit: "signatures in a batch", show: rate, least: 2, hidesUnused: true, lines: [
    ["scalar", "blue", batches("scalar")],
    ["simd", "violet", batches("simd")],
    ["gpu", "green", batches("gpu")],
    ["pkcs11", "amber", batches("pkcs11")],
  ] },
  { title: "Errors", unit: "a second", show: rate, least: 2, lines: [
    ["5xx", "red", perSecond("requests_total", { status: "5xx" })],
    ["4xx", "amber", perSecond("requests_total", { status: "4xx" })],
    ["handshake", "violet", perSecond("handshake_failures_total")],
    ["backend", "blue", perSecond("backend_failures_total")],
  ] },
  { title: "Requests", unit: "a second", show: rate, least: 2, lines: [
    ["HTTP/1", "blue", perSecond("requests_total", { version: "HTTP/1." })],
    ["HTTP/2", "green", perSecond("requests_total", { version: "HTTP/2" })],
    ["HTTP/3", "violet", perSecond("requests_total", { version: "HTTP/3" })],
  ] },
  { title: "Traffic", unit: "a second", show: bytes, least: 1000, lines: [
    ["sent", "blue", perSecond("sent_bytes_total")],
    ["received", "green", perSecond("received_bytes_total")],
  ] },
  { title: "Latency", unit: "of requests", show: time, least: 0.001, lines: [
    ["median", "blue", latency("request", 0.5)],
    ["99th percentile", "amber", latency("request", 0.99)],
  ] },
];

/** The metrics at one moment. */
class Report {
  constructor(metrics, date) {
    this.metrics = metrics;
    this.at = performance.now() / 1000;
    // The server's clock, since the browser's may differ.
    this.unixTime = (Date.parse(date) || Date.now()) / 1000;
  }

  all(name) {
    return this.metrics[`manyshake_${name}`] ?? [];
  }

  /** Adds up the samples whose labels start as `wanted` says. */
  of(name, wanted = {}) {
    const fits = ({ labels }) => Object.entries(wanted).every(([label, start]) => labels[label].startsWith(start));
    return this.all(name).filter(fits).reduce((sum, { value }) => sum + value, 0);
  }
}

/** What happened between two reports. */
class Change {
  constructor(before, after) {
    Object.assign(this, { before, after, seconds: after.at - before.at });
  }

  of(name, labels) {
    // A reload may take a backend away, and its failures with it.
    return Math.max(0, this.after.of(name, labels) - this.before.of(name, labels));
  }

  /** Takes the values in a bucket to be spread evenly, as Prometheus does. */
  quantile(name, share) {
    const [rank, earlier] = [share * this.of(`${name}_count`), this.before.all(`${name}_bucket`)];
    let [low, below] = [0, 0];
    for (const [position, { labels, value }] of this.after.all(`${name}_bucket`).entries()) {
      const [high, within] = [Number(labels.le), value - earlier[position].value];
      if (within >= rank) return Number.isNaN(high) ? low : low + ((high - low) * (rank - below)) / (within - below);
      [low, below] = [high, within];
    }
    return NaN;
  }
}

const byId = (id) => document.getElementById(id);
const badge = (colour, text) => element("span", `dot ${colour}`, text);
/** For each moment, its time and the value of each line of each chart. */
let moments = [];
let latest;
let isLost = false;

async function poll() {
  const report = await ask().catch(() => undefined);
  const isSameRun = report && !isLost && latest?.of("start_time_seconds") === report.of("start_time_seconds");
  remember(isSameRun ? new Change(latest, report) : undefined);
  [latest, isLost] = [report ?? latest, !report];
  showState();
  showCharts();
  if (report) showTables(report);
  setTimeout(poll, INTERVAL_MS);
}

async function ask() {
  const response = await fetch("status.json", { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return new Report(await response.json(), response.headers.get("date"));
}

function remember(change) {
  const at = performance.now() / 1000;
  const values = CHARTS.map(({ lines }) => lines.map(([, , value]) => (change ? value(change) : NaN)));
  moments = [...moments.filter((moment) => at - moment.at <= SPAN.most), { at, values }];
}

function showState() {
  const isDraining = latest?.of("draining");
  const state = isLost ? ["red", "Not answering"] : isDraining ? ["amber", "Shutting down"] : ["green", "Live"];
  refresh(byId("state"), badge(...state));
  document.querySelector("main").classList.toggle("lost", isLost);

  const since = latest ? ` since ${new Date(performance.timeOrigin + latest.at * 1000).toLocaleTimeString()}` : "";
  const dropped = latest?.of("access_log_dropped_lines_total");
  const alerts = [
    isLost && ["red", `The server has not answered${since}. This page keeps asking.`],
    latest?.of("configuration_stale") && ["amber", "A bad file keeps old settings or keys in force. The log names it."],
    dropped && ["amber", `Lines dropped from the access log: ${count(dropped)}.`],
  ];
  refresh(byId("alerts"), ...alerts.filter(Boolean).map(([colour, text]) => element("p", colour, text)));
}

function showCharts() {
  const now = moments.at(-1).at;
  const span = Math.max(SPAN.least, now - moments[0].at);
  const charts = CHARTS.map((spec, number) => {
    const lines = spec.lines.map(([name, colour], line) => ({
      name,
      colour,
      points: moments.map(({ at, values }) => [at, values[number][line]]),
    }));
    return chart(spec, spec.hidesUnused ? lines.filter(isUsed) : lines, now, span);
  });
  refresh(byId("charts"), ...charts);
}

function showTables(report) {
  byId("summary").textContent = [
    report.all("build_info")[0].labels.version,
    `up ${age(report.unixTime - report.of("start_time_seconds"))}`,
    several(report.all("connections_total").length, "worker"),
    several(report.of("open_connections"), "open connection"),
  ].join(" · ");

  const providerColumns = ["Provider", ">Signatures", ">Mean batch", ">Mean wait", ">Faults"];
  refresh(byId("providers"), table(providerColumns, providers(report), "Nothing has been signed yet."));
  refresh(byId("backends"), table(["Backend", "State", ">Failures"], backends(report), "There is no backend."));
  const [rows, total] = [certificates(report), report.of("certificates")];
  const certificateColumns = ["Name", "Expires", "Date (UTC)", "Key", "File"];
  refresh(byId("certificates"), table(certificateColumns, rows, "Only made-up certificates are in use."));
  refresh(byId("certificate-count"), rows.length < total ? `the first ${rows.length} to expire, of ${count(total)}` : "");
}

function providers(report) {
  return report.all("provider_faults_total").flatMap(({ labels, value: faults }) => {
    const signatures = report.of("signatures_total", labels);
    const row = [
      labels.provider,
      count(signatures),
      rate(signatures / report.of("signature_batches_total", labels)),
      time(report.of("signature_queue_seconds_total", labels) / signatures),
      faults ? badge("red", count(faults)) : "0",
    ];
    return signatures || faults ? [row] : [];
  });
}

function backends(report) {
  const failures = report.all("backend_failures_total");
  return report.all("backend_up").map(({ labels, value: isUp }, position) => [
    labels.backend,
    isUp ? badge("green", "up") : badge("red", "down"),
    count(failures[position].value),
  ]);
}

function certificates(report) {
  return report.all("certificate_expiry_timestamp_seconds").map(({ labels, value }) => {
    const days = Math.floor((value - report.unixTime) / DAY);
    const left = days === 0 ? "within a day" : `in ${several(days, "day")}`;
    return [
      labels.name,
      days < 0 ? badge("red", "expired") : badge(days < DAYS_OF_WARNING ? "amber" : "green", left),
      new Date(value * 1000).toISOString().slice(0, 10),
      labels.algorithm,
      labels.file,
    ];
  });
}

function several(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function age(seconds) {
  const units = [[DAY, "day"], [3600, "hour"], [60, "minute"], [1, "second"]];
  const [length, name] = units.find(([length]) => seconds >= 2 * length) ?? units.at(-1);
  return several(Math.floor(Math.max(0, seconds) / length), name);
}

poll();
