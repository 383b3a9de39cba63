"""The tables of docs/benchmarks.md."""

import re
from collections.abc import Iterable

from ..processes import Failure
from ..proxies import FLOOR, PEERS
from ..rounds import ratio
from ..scenarios import BYTES, CLIENTS, MAIN, SCENARIOS, SITES, WIDE, Method
from ..turns.arrivals import generator_limit
from .results import (
    OURS,
    OURS_WITHOUT,
    SIGNATURES,
    VETH,
    Lead,
    Results,
    Row,
    loses,
)
from .setup import PROGRAMS

LEAD = "Over the best"
CONTESTANTS = [OURS, *(PROGRAMS[peer][0] for peer in PEERS)]


def fill(page: str, tables: dict[str, str]) -> str:
    """Put each table between its markers."""
    for name, text in tables.items():
        start, end = f"<!-- {name} -->\n", "<!-- end -->"
        if not (old := re.search(f"{start}.*?{end}", page, re.DOTALL)):
            raise Failure(f"the page has no {start.strip()} followed by {end}")
        page = f"{page[:old.start()]}{start}\n{text}\n\n{end}{page[old.end():]}"
    return page


def make(results: Results) -> dict[str, str]:
    return {part.__name__: part(results)
            for part in (setup, work, floor, wide, sites, costs, arrivals, memory, waits, latency,
                         veth, signatures)}


def setup(results: Results) -> str:
    peers = table(["Peer", "TLS library"], results.peers.values())
    text = f"{results.newest.machine}. The server is {results.newest.build}.\n\n{peers}"
    if any(results.mark(name) for name in results.rows):
        text += "\n\n† This row is from an earlier run, with another build, peer or machine."
    return text


def work(results: Results) -> str:
    return rates(results, [name for name in measured(results, "load") if name in MAIN])


def wide(results: Results) -> str:
    return rates(results, [name for name in measured(results, "load") if name in WIDE])


def sites(results: Results) -> str:
    """The ratio over nginx has a column, since the others do less for some of these features."""
    lines = []
    for name in (name for name in measured(results, "load") if name in SITES):
        row, s = results.rows[name], SCENARIOS[name]
        over_nginx = f"{ratio(row.samples, OURS, 'nginx'):.2f}" if "nginx" in row.samples else ""
        title = s.title + ", MiB" * (s.unit == BYTES)
        if "sent" in row.samples[OURS]:
            shares = (f"{row.figure(who, 'sent') * 100:.0f}" for who in (OURS, *PEERS))
            title += f", to {' / '.join(shares)} %"
        lines.append([label(results, name), title, *figures(row), over_nginx,
                      cell(results.lead(name)), str(row.rounds)])
    return table(["Row", "For each CPU-second", *CONTESTANTS, "Over nginx", LEAD, "Rounds"], lines)


def costs(results: Results) -> str:
    return table(["Row", "Speed over the same build without the feature"],
                 ([label(results, name), f"{ratio(row.samples, OURS, OURS_WITHOUT):.2f}"]
                  for name in measured(results, "load")
                  if OURS_WITHOUT in (row := results.rows[name]).samples))


def rates(results: Results, names: list[str]) -> str:
    lines = []
    for name in names:
        row, s = results.rows[name], SCENARIOS[name]
        title = s.title + ", MiB" * (s.unit == BYTES)
        lines.append([label(results, name), title, s.group, *figures(row),
                      cell(results.lead(name)), str(row.rounds)])
    return table(["Row", "For each CPU-second", "Group", *CONTESTANTS, LEAD, "Rounds"], lines)


def floor(results: Results) -> str:
    lines = []
    for name in measured(results, "load"):
        if FLOOR in (row := results.rows[name]).samples:
            peers = (ratio(row.samples, FLOOR, peer) for peer in PEERS if peer in row.samples)
            lines.append([label(results, name), f"{row.figure(FLOOR):,.0f}", f"{min(peers):.2f}",
                          f"{ratio(row.samples, OURS, FLOOR):.2f}"])
    return table(["Row", "The floor, for each CPU-second", "The floor over the best peer",
                  "manyshake over the floor"], lines)


def arrivals(results: Results) -> str:
    lines, notes = [], []
    for name in measured(results, "arrivals"):
        row, s = results.rows[name], SCENARIOS[name]
        # Times at different rates do not compare.
        p99 = "" if s.of_own_capacity else cell(results.lead(name, "p99"))
        lines.append([label(results, name) + " ‡" * row.generator_is_the_limit, s.title, s.group,
                      f"{row.figure(OURS, 'offered'):,.0f}", percent(row, "of capacity"),
                      f"{row.figure(OURS):,.0f}", cell(results.lead(name)),
                      f"{row.figure(OURS, 'p99'):.2f}", p99])
        limits = ((who, generator_limit(own)) for who, own in row.samples.items())
        if first := next((f"for {who}: {limit}" for who, limit in limits if limit), None):
            notes.append(f"‡ In `{name}` the load generator was the limit {first}.")
    head = ["Row", "Arrivals at", "Group", "Each second", "Of manyshake's capacity",
            "For each CPU-second", LEAD, "p99, ms", LEAD]
    return "\n\n".join([table(head, lines), *notes])


def memory(results: Results) -> str:
    return table(["Row", "Bytes for each", "Group", *CONTESTANTS, LEAD],
                 ([label(results, name), SCENARIOS[name].title, SCENARIOS[name].group,
                   *figures(results.rows[name]), cell(results.lead(name))]
                  for name in measured(results, "idle")))


def waits(results: Results) -> str:
    return table(["Row", "The time of", "Group", "p50, ms", LEAD, "p99, ms", LEAD],
                 ([label(results, name), SCENARIOS[name].title, SCENARIOS[name].group,
                   *times(results, name)] for name in measured(results, "lone", "crowd")))


def latency(results: Results) -> str:
    lines = []
    for name in measured(results, "latency"):
        row = results.rows[name]
        for count in CLIENTS:
            head = [label(results, name), SCENARIOS[name].group] if count == CLIENTS[0] else ["", ""]
            lines.append([*head, str(count), f"{row.figure(OURS, f'{count} rate'):,.0f}",
                          percent(row, f"{count} busy"), *times(results, name, f"{count} ")])
    return table(["Row", "Group", "Clients", "Each second", "Busy", "p50, ms", LEAD, "p99, ms",
                  LEAD], lines)


def veth(results: Results) -> str:
    lines = []
    for name, (scenario, mtu) in VETH.items():
        if row := results.rows.get(name):
            cost = ratio(row.samples, "h2", "h3")
            what = "MiB" if SCENARIOS[scenario].unit == BYTES else "Requests"
            lines.append([label(results, name), what, SCENARIOS[scenario].group, str(mtu),
                          f"{row.figure('h3'):,.0f}", f"{row.figure('h2'):,.0f}", f"{cost:.2f}",
                          str(row.rounds)])
    return table(["Row", "For each CPU-second", "Group", "MTU", "HTTP/3", "HTTP/2",
                  "CPU for the same work, HTTP/3 over HTTP/2", "Rounds"], lines)


def signatures(results: Results) -> str:
    row = results.rows.get(SIGNATURES)
    return table(["Algorithm", "`scalar`", "`simd`", "Ratio"],
                 ([f"`{key}`" + results.mark(SIGNATURES),
                   *(f"{row.figure(key, provider):,.0f}" for provider in ("scalar", "simd")),
                   f"{row.figure(key, 'simd ratio'):.2f}"]
                  for key, figures in row.samples.items() if "simd" in figures) if row else [])


def measured(results: Results, *methods: Method) -> list[str]:
    return [name for name, s in SCENARIOS.items() if s.method in methods and name in results.rows]


def figures(row: Row) -> list[str]:
    return [f"{row.figure(name):,.0f}" if name in row.samples else "" for name in (OURS, *PEERS)]


def times(results: Results, name: str, prefix: str = "") -> list[str]:
    return [text for figure in (f"{prefix}p50", f"{prefix}p99")
            for text in (f"{results.rows[name].figure(OURS, figure):.2f}",
                         cell(results.lead(name, figure)))]


def percent(row: Row, figure: str) -> str:
    return f"{100 * row.figure(OURS, figure):.0f} %"


def label(results: Results, name: str) -> str:
    return f"`{name}`{results.mark(name)}"


def cell(found: Lead) -> str:
    if not found:
        return ""
    text = f"**{found[0]:.2f}, lost**" if loses(found[0]) else f"{found[0]:.2f}"
    return f"{text} ({found[1]})"


def table(head: list[str], lines: Iterable[list[str]]) -> str:
    body = [f"| {' | '.join(line)} |" for line in lines]
    if not body:
        return "Not measured."
    return "\n".join([f"| {' | '.join(head)} |", "|---" * len(head) + "|", *body])
