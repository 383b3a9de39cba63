// Charts and tables. Text enters the page only as text nodes, so no name can become markup.

import { duration } from "./format.js";

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Puts `children` in `parent` only if they differ, so that a selection in it survives. */
export function refresh(parent, ...children) {
  const fresh = parent.cloneNode();
  fresh.append(...children);
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

/**
 * `lines` have a name, a colour, and points `[time, value]`, oldest first. A value that is not a
 * number leaves a gap. `show` writes a value, and the scale goes up to `least` at least.
 */
export function chart({ title, unit, show, least }, lines, now, span) {
  const values = lines.flatMap((line) => line.points.map(([, value]) => value));
  const top = roundUp(Math.max(least, ...values.filter(Number.isFinite)));
  const place = ([time, value]) => [100 - ((now - time) / span) * 100, 100 - (value / top) * 100];

  const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  svg.append(shape("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }));
  for (const { colour, points } of lines.filter(isUsed).toReversed()) {
    for (const run of runs(points.map(place))) {
      const d = `M${run[0]}L${run.join(" ")}`;
      svg.append(shape("path", { class: `area ${colour}`, d: `${d}V100H${run[0][0]}Z` }));
      svg.append(shape("path", { class: `curve ${colour}`, d }));
    }
  }

  const key = ({ name, colour, points }) =>
    element("div", "", element("b", "", show(points.at(-1)?.[1])), element("span", `dot ${colour}`, name));
  const labels = (className, texts) => element("div", className, ...texts.map((text) => element("span", "", text)));
  return element(
    "section",
    "",
    element("h2", "", `${title} `, element("span", "", unit)),
    element("div", "legend", ...lines.map(key)),
    element(
      "div",
      "plot",
      labels("heights", [show(top), show(top / 2), "0"]),
      svg,
      labels("times", [`${duration(Math.round(span))} ago`, "now"]),
    ),
  );
}

export function isUsed({ points }) {
  return points.some(([, value]) => value > 0);
}

/** The next number that is round, and whose half is too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

/** The stretches between gaps. */
function runs(points) {
  const all = [[]];
  for (const point of points) {
    if (Number.isFinite(point[1])) all.at(-1).push(point);
    else all.push([]);
  }
  return all.filter((run) => run.length > 0);
}

/** A column is a heading and the classes of its cells. A cell is text or an element. */
export function table(columns, rows, whenEmpty) {
  if (rows.length === 0) return element("p", "empty", whenEmpty);
  const row = (tag, cells) => element("tr", "", ...cells.map((cell, column) => element(tag, columns[column][1], cell)));
  return element(
    "table",
    "",
    element("thead", "", row("th", columns.map(([heading]) => heading))),
    element("tbody", "", ...rows.map((cells) => row("td", cells))),
  );
}
