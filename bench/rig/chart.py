"""The README's chart. It depends on nothing but the results."""

import math
from collections.abc import Iterator
from html import escape

from .results import Lead, Results, loses
from .scenarios import CLIENTS, DOWNLOADS, HANDSHAKES, MEMORY, REQUESTS, SCENARIOS, TIME

WIDTH, MARGIN, LINE, TOP = 850, 16, 20, 68
AXES = (310, 592)  # where each panel's ratio is 1
DOUBLING = 36  # pixels
SHORTEST, LONGEST = -2, 2.6  # doublings, beyond which a bar ends in a point
PANELS = ("Over Debian's best peer", "Over conda-forge's newer peer")
GROUPS = {"Work for each CPU-second": (HANDSHAKES, REQUESTS, DOWNLOADS),
          "Less memory": (MEMORY,), "Quicker handshakes": (TIME,)}
# It has a background of its own, as a page's theme need not be the browser's.
STYLE = """svg{font:13px system-ui,Helvetica,Arial,sans-serif;fill:#1f2328}
.page{fill:#fff;stroke:#d1d9e0}.axis{stroke:#59636e}.faint{fill:#59636e}
.bold{font-weight:600}.won{fill:#0969da}.lost{fill:#bc4c00}
@media(prefers-color-scheme:dark){svg{fill:#f0f6fc}.page{fill:#0d1117;stroke:#3d444d}
.axis{stroke:#9198a1}.faint{fill:#9198a1}.won{fill:#4493f8}.lost{fill:#f0883e}}"""


def draw(results: Results) -> str:
    title = "How many times better manyshake is, on one core"
    parts = [text(MARGIN, 26, title, "bold")]
    parts += [text(axis, 50, panel, "faint") for axis, panel in zip(AXES, PANELS)]
    y = TOP - LINE // 2
    for group, units in GROUPS.items():
        for number, (label, leads) in enumerate(lines(results, units)):
            if number == 0:
                y += LINE
                parts.append(text(MARGIN, y, group, "bold"))
            y += LINE
            parts.append(text(MARGIN, y, label))
            parts += [bar(axis, y, found) for axis, found in zip(AXES, leads)]
        y += 6
    note = "The scale is logarithmic. Bars to the left are rows that manyshake loses."
    if any(results.mark(name) for name in results.rows if name in SCENARIOS):
        note += " † From an earlier run."
    parts.append(text(MARGIN, y + LINE, note, "faint"))
    height = y + LINE + MARGIN
    return "\n".join([
        (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
         f' viewBox="0 0 {WIDTH} {height}" role="img">'),
        f"<title>{title}</title>", f"<style>{STYLE}</style>",
        f'<rect class="page" x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
        *parts, "</svg>\n"])


def lines(results: Results, units: tuple[str, ...]) -> Iterator[tuple[str, tuple[Lead, Lead]]]:
    for name, s in SCENARIOS.items():
        if s.unit not in units or name not in results.rows:
            continue
        if s.unit != TIME:
            yield s.title + results.mark(name), results.leads(name)
            continue
        for count in (CLIENTS[0], CLIENTS[-1]):
            for share in ("p50", "p99"):
                label = f"{s.title}, {count} client{'s' * (count > 1)}, {share}"
                yield label + results.mark(name), results.leads(name, f"{count} {share}")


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
            f' <tspan class="faint">{escape(peer.rpartition(".")[0])}</tspan></text>')


def text(x: int, y: int, words: str, style: str = "") -> str:
    kind = f' class="{style}"' if style else ""
    return f'<text x="{x}" y="{y}"{kind}>{escape(words, quote=False)}</text>'
