"""Measure manyshake beside its peers, and write the results, the tables and the chart.

The peers are ready binaries. It installs the rest, builds as `optimize` does, and then takes about
fifteen minutes. Each row is saved when it ends. Naming rows measures only those, and keeps the others.
"""

import json
import os
import shlex
import sys
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

from ..isolation import isolated
from ..options import Add, count, one_of, program
from ..processes import FAILURES, ROOT, build, install, output
from ..proxies import (
    FLOOR,
    PACKAGES,
    Proxy,
    floor,
    manyshake,
    peers_in,
    without_feature,
)
from ..report import chart, setup, tables
from ..report.results import (
    OURS,
    OURS_WITHOUT,
    ROWS,
    SIGNATURES,
    VETH,
    Results,
    Row,
)
from ..rounds import Plan, Samples, measure
from ..scenarios import GROUPS, SCENARIOS, expand
from . import veth
from .optimize import optimize

DOCS = ROOT / "docs"
CLIENTS = ["load", "handshakes", "origin", "floor"]


def arguments(add: Add) -> None:
    add("rows", nargs="*", type=one_of([*ROWS, *GROUPS]), metavar="ROW",
        help=f"any of {', '.join(ROWS)}, or a group: {', '.join(GROUPS)}")
    add("--peers", type=Path, default=ROOT / "target/peers", metavar="FOLDER",
        help="holds the binaries nginx, haproxy and h2o (default: target/peers)")
    add("--binary", type=program, metavar="FILE", help="measure this manyshake, and build none")
    add("--rounds", type=count, help="default: from 3 to 15, as many as fit in the row's time")
    add("--out", type=Path, default=DOCS, metavar="FOLDER",
        help="for benchmarks.json, .md and .svg (default: docs)")
    add("--redraw", action="store_true", help="only make the tables and the chart again")


def main(args: Namespace) -> None:
    args.out.mkdir(parents=True, exist_ok=True)
    results = Results(args.out / "benchmarks.json")
    left = [] if args.redraw else list(dict.fromkeys(expand(args.rows) or usual_rows()))
    try:
        if left:
            measure_rows(left, results, args)
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
    if results.rows:
        publish(results, args.out)
    if left:
        flags = [word for word in sys.argv[1:] if word not in args.rows]
        sys.exit(f"Not measured. To try again: bench/run {shlex.join(flags + left)}")


def usual_rows() -> list[str]:
    if os.geteuid() == 0:
        return ROWS
    print(f"Only root can measure {', '.join(VETH)}.", file=sys.stderr)
    return [row for row in ROWS if row not in VETH]


def measure_rows(left: list[str], results: Results, args: Namespace) -> None:
    """Measure each row, and take those that succeed out of `left`."""
    peers = peers_in(args.peers) if any(name in SCENARIOS for name in left) else {}
    install("iproute2", *PACKAGES)
    build(*CLIENTS * (not args.clients))
    binary = args.binary or optimize(args.cores)
    machine, version = setup.machine(), setup.own_version(binary)
    versions = setup.peer_versions(peers)
    start, names = time.monotonic(), left.copy()
    for number, name in enumerate(names, 1):
        plan = Plan(f"[{number}/{len(names)}] {name}", args.cores, args.rounds)
        try:
            samples = measure_row(name, binary, peers, plan)
        except FAILURES as error:
            print(f"{plan.label} failed: {error}", file=sys.stderr)
            continue
        met = {peer: its for peer, its in versions.items() if peer in samples}
        results.add(name, Row(setup.cpu(), machine, version, met, samples))
        left.remove(name)
        minutes, seconds = divmod(round(time.monotonic() - start), 60)
        print(f"{plan.label} done at {minutes}:{seconds:02}{outcome(results, name)}",
              file=sys.stderr)


def measure_row(name: str, binary: Path, peers: dict[str, Proxy], plan: Plan) -> Samples:
    if name == SIGNATURES:
        return time_signatures(binary, plan)
    if name in VETH:
        return isolated(partial(veth.compare, binary, *VETH[name], plan))
    ours = {OURS: manyshake(binary)}
    if SCENARIOS[name].feature in ("script", "observed"):
        ours[OURS_WITHOUT] = without_feature(ours[OURS], SCENARIOS[name])
    if SCENARIOS[name].has_floor:
        ours[FLOOR] = floor(SCENARIOS[name])
    return measure(ours | peers, SCENARIOS[name], plan)


def time_signatures(binary: Path, plan: Plan) -> Samples:
    report = output("taskset", "-c", str(plan.cores[0]), binary, "speed", "--json", "--seconds=1",
                    "rsa2048", "rsa3072", "rsa4096", "ecdsa-p256", "x25519", "mlkem768")
    samples: Samples = {}
    for line in json.loads(report):
        samples.setdefault(line["algorithm"], {}).update({
            line["provider"]: [round(line["per_second"])],
            f"{line['provider']} ratio": [round(line["ratio"], 3)]})
    return samples


def outcome(results: Results, name: str) -> str:
    row = results.rows[name]
    if name not in SCENARIOS or "value" not in row.samples[OURS]:
        return ""
    found = results.lead(name)
    text = f", {found[0]:.2f} over {found[1]}" if found else ""
    return text + ", but the load generator was the limit" * row.generator_is_the_limit


def publish(results: Results, out: Path) -> None:
    made = tables.make(results)
    print("\n\n".join(made.values()))
    (out / "benchmarks.svg").write_text(chart.draw(results))
    (out / "benchmarks.md").write_text(tables.fill((DOCS / "benchmarks.md").read_text(), made))
    print(f"\nWrote benchmarks.json, benchmarks.md and benchmarks.svg in {out}", file=sys.stderr)
