"""Stress the server, print each figure beside its target, and exit with 1 on a miss.

Each scenario runs in network, process and mount namespaces of its own, so its load
reaches nothing else, and its processes and files end with it.
"""

import asyncio
import sys
import traceback
from argparse import Namespace
from functools import partial
from importlib import import_module
from pathlib import Path
from shutil import which
from subprocess import TimeoutExpired

from ..isolation import isolated
from ..options import Add, count, one_of, program
from ..processes import RELEASE, Failure, build
from ..stress.cap import memory_cap
from ..stress.run import Run
from ..stress.soak import FEWEST_SECONDS

SCENARIOS = ["reloads", "certificates", "scrape", "overload", "connections", "limits", "buffers",
             "shares", "backends", "fleet", "soak"]
CAPPED = {"limits", "buffers", "shares", "backends"}
TOOLS = {"unshare": "util-linux", "ip": "iproute2", "nft": "nftables"}
LONGEST_SECONDS = 900  # of a scenario, beside the soak's own time


def arguments(add: Add) -> None:
    add("scenario", nargs="*", type=one_of(SCENARIOS), help=f"{', '.join(SCENARIOS)}; default: all")
    add("--binary", type=program, metavar="FILE", help="the server, in place of a release build")
    add("--only", default="", metavar="TEXT",
        help="of buffers, shares and backends, just the parts with this in their name")
    add("--soak-seconds", type=count, default=600, metavar="N", help="600 by default")


def main(args: Namespace) -> None:
    for tool, package in TOOLS.items():
        if not which(tool):
            raise Failure(f"{tool} is missing; install the package {package}")
    if args.soak_seconds < FEWEST_SECONDS:
        raise Failure(f"--soak-seconds must be at least {FEWEST_SECONDS}")
    names = args.scenario or SCENARIOS
    build(*["manyshake"] * (not args.binary),
          *["handshakes", "load", "origin"] * (not args.clients))
    binary = args.binary or RELEASE / "manyshake"
    if missed := [name for name in names if not passes(name, binary, args)]:
        sys.exit(f"\nmissed: {', '.join(missed)}")
    print("\nevery target is met")


def passes(name: str, binary: Path, args: Namespace) -> bool:
    print(f"\n== {name}", flush=True)
    seconds = LONGEST_SECONDS + args.soak_seconds * (name == "soak")
    with memory_cap(name in CAPPED) as group:
        try:
            run = Run(binary, args.soak_seconds, group, args.only)
            return isolated(partial(play, name, run), seconds)
        except TimeoutExpired:
            print(f"MISS  it did not end in {seconds} s")
            return False


def play(name: str, run: Run) -> bool:
    try:
        asyncio.run(import_module(f"rig.stress.{name}").main(run))
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        run.judge("the scenario", "broke off", "runs to its end", False)
    if not run.has_judged:
        run.judge("the scenario", "has no such part", "runs", False)
    if run.has_missed:
        run.show_logs()
    return not run.has_missed
