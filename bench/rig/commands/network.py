"""Measure over paths with delay, loss and a rate limit, and exit with 1 on a missed target.

Each measurement has namespaces of its own, and those that mostly wait run side by side. It builds
nothing, and needs the programs load, origin and path, and for the last case Java 17.
"""

import math
import sys
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from .. import cases
from ..isolation import isolated
from ..options import Add, binary_and_rounds, count, one_of
from ..processes import FAILURES
from ..proxies import PEERS, Proxy, manyshake, peers_in
from ..report.results import OURS
from ..report.setup import PROGRAMS
from ..report.tables import fill, table
from ..scenarios import VERSIONS

NAMES = {"http": "HTTP/1.1", "h2c": "HTTP/2"} | dict(VERSIONS.values())


@dataclass(frozen=True)
class Case:
    title: str
    measure: Callable[..., float]
    protocols: list[str]
    target: float
    unit: str = "s"
    is_relative: bool = False  # to the first protocol
    seeds: int = 0  # if chance decides, each round takes so many
    is_alone: bool = False  # it needs the whole machine

    def is_met(self, figure: float, first: float) -> bool:
        if self.unit == "Mbit/s":
            return figure >= self.target
        return figure <= self.target * (first if self.is_relative else 1) < math.inf


CASES = {
    "upload": Case("20 MB upload, 200 Mbit/s, 100 ms", cases.upload, ["http/1.1", "h2", "h3"], 1.15,
                   is_relative=True),
    "backend": Case("20 MB from a backend, 200 Mbit/s, 100 ms", cases.far_backend, ["http", "h2c"],
                    1.15, is_relative=True),
    "long": Case("The second half of 200 MB, 1 Gbit/s, 100 ms", cases.long_download, ["h3"], 800,
                 "Mbit/s", is_alone=True),
    "loss": Case("3 MB, 200 Mbit/s, 50 ms, 2 % loss", cases.loss, ["h2", "h3"], 1.25,
                 is_relative=True, seeds=5),
    "overtake": Case("Of a 6 s download, what comes before a 3-byte response", cases.overtake,
                     ["h2", "h3"], 256, "KiB"),
    "stalled": Case("A 16 MB upload beside four to a stalled backend", cases.stalled_uploads,
                    ["h2", "h3"], 4),
    "flight": Case("First response, if the first flight is lost, 50 ms", cases.lost_flight, ["h3"],
                   0.35),
    "restart": Case("Until a client learns of a restart, 50 ms", cases.restart, ["h3"], 0.1),
    "java": Case("Failures among 150 requests at once from Java", cases.java, ["h2"], 0, "",
                 is_alone=True),
}


def arguments(add: Add) -> None:
    add("cases", nargs="*", type=one_of(CASES), metavar="CASE", help=", ".join(CASES))
    binary_and_rounds(add, 1)
    add("--peers", type=Path, metavar="FOLDER", help="holds the binaries nginx, haproxy and h2o")
    add("--peer", action="append", choices=PEERS, help="of those; may be repeated (default: h2o)")
    add("--set", action="append", default=[], metavar="LINE", help="for the configuration file")
    add("--at-once", type=count, default=4, metavar="N", help="side by side (default: 4)")
    add("--page", type=Path, metavar="FILE", help="put the table into this, such as"
        " docs/benchmarks.md")


def main(args: Namespace) -> None:
    proxies = {OURS: manyshake(args.binary, config="\n".join(args.set))}
    if args.peers:
        proxies |= {PROGRAMS[name][0]: peers_in(args.peers)[name] for name in args.peer or ["h2o"]}
    lines, missed = [], []
    for name in args.cases or CASES:
        case, found = CASES[name], measure(CASES[name], proxies, args)
        first = found[OURS, case.protocols[0]]
        for number, protocol in enumerate(case.protocols):
            cells = [written(found[proxy, protocol], case.unit) for proxy in proxies]
            target = (f"{case.target} times that" if case.is_relative else
                      f"{case.target} {case.unit}".strip())
            if case.is_relative and number == 0:
                target = ""
            elif not case.is_met(found[OURS, protocol], first):
                cells[0] = f"**{cells[0]}, missed**"
                missed.append(name)
            lines.append([*(["", ""] if number else [f"`{name}`", case.title]), NAMES[protocol],
                          *cells, target])
            print(name, *lines[-1][2:-1], sep="\t", file=sys.stderr)
    text = table(["Case", "What", "By", *proxies, "Target"], lines)
    print(text)
    if args.page:
        args.page.write_text(fill(args.page.read_text(), {"network": text}))
    if missed:
        sys.exit(f"missed: {', '.join(dict.fromkeys(missed))}")


def measure(case: Case, proxies: dict[str, Proxy], args: Namespace) -> dict[tuple[str, str], float]:
    """The median for each proxy and protocol."""
    def once(name: str, protocol: str, number: int) -> float:
        seed = [number] if case.seeds else []
        try:
            return isolated(partial(case.measure, proxies[name], protocol, *seed), 60)
        except FAILURES:
            return math.nan

    runs = range(args.rounds * max(case.seeds, 1))
    with ThreadPoolExecutor(1 if case.is_alone else args.at_once) as pool:
        futures = {(name, protocol): [pool.submit(once, name, protocol, number) for number in runs]
                   for protocol in case.protocols[::-1] for name in proxies}
    results = {key: [run.result() for run in each] for key, each in futures.items()}
    return {key: math.nan if any(map(math.isnan, each)) else median(each)
            for key, each in results.items()}


def written(figure: float, unit: str) -> str:
    if not math.isfinite(figure):
        return "failed" if math.isnan(figure) else "timed out"
    return f"{figure:.2f} s" if unit == "s" else f"{figure:,.0f} {unit}".strip()
