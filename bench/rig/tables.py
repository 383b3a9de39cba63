"""The tables of docs/benchmarks.md."""

import re
from collections.abc import Iterable

from .processes import Failure
from .results import NEWER, OURS, OURS_ON_TCP, SIGNATURES, VETH, Lead, Results, loses
from .rounds import ratio
from .scenarios import CLIENTS, DOWNLOADS, HANDSHAKES, MEMORY, REQUESTS, SCENARIOS, TIME

LEADS = ["Over Debian's best", "Over conda-forge's"]


def fill(page: str, tables: dict[str, str]) -> str:
    """Put each table between its markers."""
    for name, text in tables.items():
        start, end = f"<!-- {name} -->\n", "<!-- end -->"
        if not (old := re.search(f"{start}.*?{end}", page, re.DOTALL)):
            raise Failure(f"the page has no {start.strip()} followed by {end}")
        page = f"{page[:old.start()]}{start}\n{text}\n\n{end}{page[old.end():]}"
    return page


def make(results: Results) -> dict[str, str]:
    return {"setup": setup(results), "work": work(results), "memory": memory(results),
            "latency": latency(results), "veth": veth(results), "signatures": signatures(results)}


def setup(results: Results) -> str:
    peers = table(["Peer", "From", "TLS library"],
                  ([version, "conda-forge" if name in NEWER else "Debian", library]
                   for name, (version, library) in results.peers.items()))
    text = f"{results.newest.machine}. The server is {results.newest.build}.\n\n{peers}"
    if any(results.mark(name) for name in results.rows):
        text += "\n\n† This row is from an earlier run, with another build, peer or machine."
    return text


def work(results: Results) -> str:
    lines = []
    for name in measured(results, HANDSHAKES, REQUESTS, DOWNLOADS):
        row, s = results.rows[name], SCENARIOS[name]
        title = s.title + ", MiB" * (s.unit == DOWNLOADS)
        for ours, text in ((OURS, title), (OURS_ON_TCP, "The same, to a TCP backend")):
            if ours in row.samples:
                lines.append([label(results, name), text, f"{row.figure(ours):,.0f}",
                              *map(cell, results.leads(name, ours=ours)), str(row.rounds)])
    return table(["Row", "For each CPU-second", "manyshake", *LEADS, "Rounds"], lines)


def memory(results: Results) -> str:
    return table(["Row", "Bytes for each", "manyshake", *LEADS],
                 ([label(results, name), SCENARIOS[name].title,
                   f"{results.rows[name].figure(OURS):,.0f}", *map(cell, results.leads(name))]
                  for name in measured(results, MEMORY)))


def latency(results: Results) -> str:
    lines = []
    for name in measured(results, TIME):
        row = results.rows[name]
        for count in CLIENTS:
            line = [label(results, name) if count == CLIENTS[0] else "", str(count),
                    f"{row.figure(OURS, f'{count} rate'):,.0f}",
                    f"{100 * row.figure(OURS, f'{count} busy'):.0f} %"]
            for figure in (f"{count} p50", f"{count} p99"):
                debian, newer = results.leads(name, figure)
                line += [f"{row.figure(OURS, figure):.2f}", cell(debian), cell(newer, False)]
            lines.append(line)
    leads = [LEADS[0], f"{LEADS[1]} nginx"]
    return table(["Row", "Clients", "Each second", "Busy", "p50, ms", *leads, "p99, ms", *leads],
                 lines)


def veth(results: Results) -> str:
    lines = []
    for name, (scenario, mtu) in VETH.items():
        if row := results.rows.get(name):
            cost = ratio(row.samples, "h2", "h3")
            what = "MiB" if SCENARIOS[scenario].unit == DOWNLOADS else "Requests"
            lines.append([label(results, name), what, str(mtu), f"{row.figure('h3'):,.0f}",
                          f"{row.figure('h2'):,.0f}", f"{cost:.2f}", str(row.rounds)])
    return table(["Row", "For each CPU-second", "MTU", "HTTP/3", "HTTP/2",
                  "CPU for the same work, HTTP/3 over HTTP/2", "Rounds"], lines)


def signatures(results: Results) -> str:
    row = results.rows.get(SIGNATURES)
    return table(["Key", "`scalar`", "`simd`", "Ratio"],
                 ([key.replace("rsa", "RSA-") + results.mark(SIGNATURES),
                   *(f"{row.figure(key, provider):,.0f}" for provider in ("scalar", "simd")),
                   f"{row.figure(key, 'simd ratio'):.2f}"]
                  for key, figures in row.samples.items() if "simd" in figures) if row else [])


def measured(results: Results, *units: str) -> list[str]:
    return [name for name, s in SCENARIOS.items() if s.unit in units and name in results.rows]


def label(results: Results, name: str) -> str:
    return f"`{name}`{results.mark(name)}"


def cell(found: Lead, named: bool = True) -> str:
    if not found:
        return ""
    text = f"**{found[0]:.2f}, lost**" if loses(found[0]) else f"{found[0]:.2f}"
    return f"{text} ({found[1].split()[0]})" if named else text


def table(head: list[str], lines: Iterable[list[str]]) -> str:
    body = [f"| {' | '.join(line)} |" for line in lines]
    if not body:
        return "Not measured."
    return "\n".join([f"| {' | '.join(head)} |", "|---" * len(head) + "|", *body])
