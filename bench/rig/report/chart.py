"""The README's chart. It depends on nothing but the results."""

import math
from collections.abc import Iterator
from html import escape

from ..scenarios import CLIENTS, MAIN, SCENARIOS, Scenario
from .results import Lead, Results, loses

WIDTH, MARGIN, LINE, TOP = 850, 16, 20, 76
KEY_EXCHANGE, AXIS = 360, 595  # where each row's group is named, and where its ratio is 1
DOUBLING = 64  # pixels
SHORTEST, LONGEST = -1.5, 2.4  # doublings, beyond which a bar ends in a point
WORK, ARRIVALS, MEMORY, TIME = SECTIONS = (
    "Work for each CPU-second", "The same for handshakes that arrive at random", "Less memory",
    "Less waiting")
# It has a background of its own, as a page's theme need not be the browser's.
STYLE = """svg{font:13px system-ui,Helvetica,Arial,sans-serif;fill:#1f2328}
.page{fill:#fff;stroke:#d1d9e0}.axis{stroke:#59636e}.faint{fill:#59636e}
.bold{font-weight:600}.won{fill:#0969da}.lost{fill:#bc4c00}
@media(prefers-color-scheme:dark){svg{fill:#f0f6fc}.page{fill:#0d1117;stroke:#3d444d}
.axis{stroke:#9198a1}.faint{fill:#9198a1}.won{fill:#4493f8}.lost{fill:#f0883e}}"""


def draw(results: Results) -> str:
    title = "How many times better manyshake is than the best peer in each row, on one core"
    peers = ", ".join(f"{version} ({library})" for version, library in results.peers.values())
    parts = [text(MARGIN, 26, title, "bold"), text(MARGIN, 44, results.newest.cpu, "faint"),
             text(MARGIN, 62, peers, "faint")]
    y = TOP - LINE // 2
    for section in SECTIONS:
        rows = [(name, s, label, figure) for name, s in SCENARIOS.items() if name in results.rows
                for where, label, figure in lines(s) if where == section and name in MAIN]
        if rows:
            y += LINE + 6
            parts.append(text(MARGIN, y, section, "bold"))
        for name, s, label, figure in rows:
            y += LINE
            marks = results.mark(name) + " ‡" * results.rows[name].generator_is_the_limit
            parts += [text(MARGIN, y, label + marks), text(KEY_EXCHANGE, y, s.group, "faint"),
                      bar(AXIS, y, results.lead(name, figure))]
    y += 6
    note = "The scale is logarithmic. Bars to the left are rows that manyshake loses."
    if any(results.mark(name) for name in results.rows if name in SCENARIOS):
        note += " † From an earlier run."
    if any(row.generator_is_the_limit for row in results.rows.values()):
        note += " ‡ Limited by the load generator."
    parts.append(text(MARGIN, y + LINE, note, "faint"))
    height = y + LINE + MARGIN
    return "\n".join([
        (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
         f' viewBox="0 0 {WIDTH} {height}" role="img">'),
        f"<title>{title}</title>", f"<style>{STYLE}</style>",
        f'<rect class="page" x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
        *parts, "</svg>\n"])


def lines(s: Scenario) -> Iterator[tuple[str, str, str]]:
    """The section, the label and the figure of each of a row's bars."""
    match s.method:
        case "load":
            yield WORK, s.title, "value"
        case "idle":
            yield MEMORY, s.title, "value"
        case "arrivals":
            yield ARRIVALS, f"At {s.title}", "value"
            if not s.of_own_capacity:
                yield TIME, f"Arrivals at {s.title}, p99", "p99"
        case "lone":
            yield TIME, f"{s.title}, p50", "p50"
        case "crowd":
            yield TIME, f"{s.title}, p99", "p99"
        case "latency":
            for share in ("p50", "p99"):
                label = f"{s.title} handshakes, {CLIENTS[-1]} clients, {share}"
                yield TIME, label, f"{CLIENTS[-1]} {share}"


def bar(axis: int, y: int, found: Lead) -> str:
    line = f'<path class="axis" d="M{axis} {y - 15}v{LINE}"/>'
    if not found:
        return line + text(axis + 6, y, "no peer", "faint")
    ratio, peer = found
    doublings = math.log2(ratio)
    shown = min(max(doublings, SHORTEST), LONGEST)
    length = round(DOUBLING * shown)
    point = 0 if shown == doublings else round(math.copysign(6, length))
    kind, figure = ("lost", f"{ratio:.2f}× lost") if loses(ratio) else ("won", f"{ratio:.2f}×")
    return (f'<path class="{kind}" d="M{axis} {y - 11}h{length - point}l{point} 6l{-point} 6'
            f'H{axis}z"/>{line}<text x="{axis + max(length, 0) + 6}" y="{y}">'
            f'<tspan class="bold {kind}">{figure}</tspan>'
            f' <tspan class="faint">{escape(peer)}</tspan></text>')


def text(x: int, y: int, words: str, style: str = "") -> str:
    kind = f' class="{style}"' if style else ""
    return f'<text x="{x}" y="{y}"{kind}>{escape(words, quote=False)}</text>'
