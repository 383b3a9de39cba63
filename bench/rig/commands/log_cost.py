"""Measure what the access log costs in the h1 row.

It gives two figures. The first is the log's share of the server's samples in a
profile by perf: the functions that exist for the log or the tap, the writing
thread with its system calls, and what the shared functions that they call
(memcpy, the clock) have gained over a run with the log off. The second is the
CPU time of a request with the log on over that with it off, which is noisier
but leaves nothing out.

Needs perf, with the right to profile the kernel.
"""

import re
import subprocess
from argparse import Namespace
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from ..options import Add, binary_and_rounds
from ..processes import Failure, Process
from ..proxies import manyshake
from ..rounds import Plan, contest, ratio, take_turns
from ..scenarios import SCENARIOS
from ..testbed import Testbed

SCENARIO = SCENARIOS["h1"]
OWN = re.compile(r"manyshake_accesslog|manyshake_net::access|manyshake_web::tap|strftime|localtime")
SHARED = re.compile(r"mem(cpy|move|set|cmp|chr)|clock_gettime|Timespec|vdso|fields::Fields")


def arguments(add: Add) -> None:
    binary_and_rounds(add, 30)
    add("--format", default="combined")


def main(args: Namespace) -> None:
    plan = Plan("log-cost", args.cores, args.rounds)
    proxies = {name: manyshake(args.binary, flags=flags, config=f"log.format = '{args.format}'")
               for name, flags in (("off", ""), ("on", "--access-log {dir}/access.log"))}
    with Testbed(*args.cores) as bed, ExitStack() as recordings:
        turn, targets = contest(bed, proxies, SCENARIO, plan)
        for name, at in targets.items():
            turn(name, True)
            record = f"perf record -e cpu-clock -F 4000 -p {at.process.pid} -o {bed.work / name}"
            recordings.enter_context(Process(bed.work / "perf.log").spawn(record.split()))
        samples = take_turns(turn, list(proxies), plan)
        recordings.close()
        off, on = shares(bed.work / "off"), shares(bed.work / "on")
        targets["on"].process.stop()
        lines = (bed.work / "access.log").read_bytes().count(b"\n")
    if lines != (args.rounds + 2) * SCENARIO.requests:
        raise Failure(f"the log has {lines} lines")
    parts = {kind: on[kind] / on.total() - off[kind] / off.total()
             for kind in ("own", "shared", "writer")}
    listed = ", ".join(f"{kind} {part:.1%}" for kind, part in parts.items())
    print(f"share of {on.total():,} samples: {sum(parts.values()):.1%} ({listed})")
    print(f"CPU time with the log over without: {ratio(samples, 'off', 'on'):.3f}")


def shares(profile: Path) -> Counter[str]:
    """The samples that each kind of function has."""
    script = ["perf", "script", "-i", str(profile), "-F", "comm,ip,sym,dso"]
    samples = subprocess.run(script, check=True, capture_output=True, text=True).stdout.splitlines()
    kinds = Counter("writer" if sample.split()[0] == "access-log"
                    else "own" if OWN.search(sample)
                    else "shared" if SHARED.search(sample) else "other" for sample in samples)
    if not kinds["other"]:
        raise Failure("perf took no samples")
    return kinds
