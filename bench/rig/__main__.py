"""Measure manyshake beside its peers, and write the results, the tables and the chart.

The peers are ready binaries. It installs and builds the rest, and then takes under ten minutes. Each
row is saved when it ends. Naming rows measures only those, and keeps the others.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from . import chart, setup, tables
from .files import workplace
from .install import install
from .processes import FAILURES, RELEASE, ROOT, Failure, settle
from .proxies import Proxy, manyshake, peers_in
from .results import OURS, OURS_ON_TCP, ROWS, SIGNATURES, VETH, Results, Row
from .rounds import Plan, Samples, measure, show
from .scenarios import SCENARIOS

DOCS = ROOT / "docs"
ALSO_ON_TCP = ("rsa", "ecdsa", "bulk")
VETH_SECONDS = 8


def main() -> int:
    args = parse()
    args.out.mkdir(parents=True, exist_ok=True)
    results = Results(args.out / "benchmarks.json")
    left = [] if args.redraw else list(dict.fromkeys(args.rows or usual_rows()))
    try:
        if left:
            measure_rows(left, results, args)
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
    if results.rows:
        publish(results, args.out)
    if left:
        flags = [word for word in sys.argv[1:] if word not in ROWS]
        print(f"Not measured. To try again: bench/run {shlex.join(left + flags)}", file=sys.stderr)
    return 1 if left else 0


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="any of " + ", ".join(ROWS))
    add("--peers", type=Path, default=ROOT / "target/peers", metavar="FOLDER",
        help="holds the binaries nginx, haproxy and h2o (default: target/peers)")
    add("--binary", type=Path, metavar="FILE", help="measure this manyshake, and build none")
    add("--clients", type=Path, metavar="FOLDER", help="likewise, h3load, handshakes and visits")
    add("--rounds", type=int, help="default: from 3 to 15, as many as fit in the row's time")
    add("--cores", type=int, nargs=2, default=[0, 1], metavar=("PROXY", "LOAD"))
    add("--out", type=Path, default=DOCS, metavar="FOLDER",
        help="for benchmarks.json, .md and .svg (default: docs)")
    add("--redraw", action="store_true", help="only make the tables and the chart again")
    args = parser.parse_args()
    if unknown := [row for row in args.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    if args.rounds is not None and args.rounds < 1:
        parser.error("need at least one round")
    if args.binary and not args.binary.is_file():
        parser.error(f"there is no file {args.binary}")
    if len(set(args.cores) & os.sched_getaffinity(0)) < 2:
        parser.error("--cores needs two different cores that this process may use")
    return args


def usual_rows() -> list[str]:
    if os.geteuid() == 0:
        return ROWS
    print(f"Only root can measure {', '.join(VETH)}.", file=sys.stderr)
    return [row for row in ROWS if row not in VETH]


def measure_rows(left: list[str], results: Results, args: argparse.Namespace) -> None:
    """Measure each row, and take those that succeed out of `left`."""
    peers = peers_in(args.peers) if any(name in SCENARIOS for name in left) else {}
    install(server=not args.binary, clients=not args.clients)
    binary = (args.binary or RELEASE / "manyshake").resolve()
    os.environ["PATH"] = f"{(args.clients or RELEASE).resolve()}:{os.environ['PATH']}"
    settle(args.cores[1])
    machine, build = setup.machine(), setup.own_version(binary)
    versions = setup.peer_versions(peers)
    start, names = time.monotonic(), left.copy()
    for number, name in enumerate(names, 1):
        plan = Plan(f"[{number}/{len(names)}] {name}", args.cores, args.rounds)
        try:
            samples = measure_row(name, binary, peers, plan)
        except FAILURES as error:
            print(f"{plan.label} failed: {error}", file=sys.stderr)
            continue
        met = {peer: version for peer, version in versions.items() if peer in samples}
        results.add(name, Row(setup.cpu(), machine, build, met, samples))
        left.remove(name)
        minutes, seconds = divmod(round(time.monotonic() - start), 60)
        print(f"{plan.label} done at {minutes}:{seconds:02}{outcome(results, name)}",
              file=sys.stderr)


def measure_row(name: str, binary: Path, peers: dict[str, Proxy], plan: Plan) -> Samples:
    if name == SIGNATURES:
        return time_signatures(binary, plan)
    with workplace() as work:
        if name in VETH:
            return compare_on_veth(*VETH[name], binary, work / "veth.json", plan)
        ours = {OURS: manyshake(binary)}
        if name in ALSO_ON_TCP:
            ours[OURS_ON_TCP] = manyshake(binary, "tcp")
        return measure(ours | peers, SCENARIOS[name], work, plan)


def time_signatures(binary: Path, plan: Plan) -> Samples:
    show(plan.label)
    report = setup.output("taskset", "-c", str(plan.cores[0]), str(binary), "speed", "--json",
                          "--seconds=1", "rsa2048", "rsa3072", "rsa4096", "ecdsa-p256", "x25519",
                          "mlkem768")
    show("")
    samples: Samples = {}
    for line in json.loads(report):
        samples.setdefault(line["algorithm"], {}).update({
            line["provider"]: [round(line["per_second"])],
            f"{line['provider']} ratio": [round(line["ratio"], 3)]})
    return samples


def compare_on_veth(scenario: str, mtu: int, binary: Path, report: Path, plan: Plan) -> Samples:
    """In a process of its own, which leaves this network namespace."""
    length = f"--rounds={plan.rounds}" if plan.rounds else f"--seconds={VETH_SECONDS}"
    argv = [sys.executable, str(ROOT / "bench/veth.py"), f"--binary={binary}", f"--mtu={mtu}",
            f"--scenario={scenario}", f"--json={report}", length, "--cores", *map(str, plan.cores)]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, start_new_session=True) as child:
        try:
            if child.wait():
                raise Failure("see the message above")
        finally:
            child.terminate()  # a kill would leave its servers running
            child.wait()
    samples: Samples = json.loads(report.read_text())[scenario]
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


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FAILURES as failure:
        sys.exit(f"failed: {failure}")
