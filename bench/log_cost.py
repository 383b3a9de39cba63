#!/usr/bin/env python3
"""Measure what the access log costs in the h1 scenario of bench/run.

    log_cost.py target/release/manyshake [--format json]

It gives two figures. The first is the log's share of the server's samples in a
profile by perf: the functions that exist for the log or the tap, the writing
thread with its system calls, and what the shared functions that they call
(memcpy, the clock) have gained over a run with the log off. The second is the
CPU time of a request with the log on over that with it off, which is noisier
but leaves nothing out.

Needs nginx, h2load, openssl, and perf with the right to profile the kernel.
"""

import argparse
import re
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from rig.files import workplace
from rig.load import measure_load
from rig.processes import HOST, Failure, free_port, serve, settle, spawn
from rig.proxies import BACKEND
from rig.scenarios import SCENARIOS

SCENARIO = SCENARIOS["h1"]
OWN = re.compile(r"manyshake_accesslog|manyshake::access|strftime|localtime")
SHARED = re.compile(r"mem(cpy|move|set|cmp|chr)|clock_gettime|Timespec|vdso|fields::Fields")
PROXY_CORE, LOAD_CORE = 0, 1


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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--format", default="combined")
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()
    settle(LOAD_CORE)

    with workplace() as work, ExitStack() as stack:
        backend = free_port()
        values = {"dir": str(work), "backend": f"{HOST}:{backend}"}
        stack.enter_context(serve(BACKEND, backend, LOAD_CORE, values | {"role": "backend"}))
        running = {}
        with ExitStack() as recordings:
            for role, flag in (("off", ""), ("on", "--access-log {dir}/access.log")):
                port = free_port()
                command = (f"{args.binary.resolve()} serve --config {{config}} --workers 1 {flag}"
                           f" --no-tickets --listen {HOST}:{port}"
                           " --to http://{backend} --cert {dir}/ecdsa.pem")
                program = (command, f"log.format = '{args.format}'")
                pid = stack.enter_context(serve(program, port, PROXY_CORE, values | {"role": role}))
                running[role] = pid, port
                measure_load(SCENARIO, pid, port, work, LOAD_CORE)  # warms up
                record = f"perf record -e cpu-clock -F 4000 -p {pid} -o {work}/{role}.data"
                recordings.enter_context(spawn(record.split(), LOAD_CORE, work / "perf.log"))
            ratios = []
            for round_ in range(args.rounds):
                rates = {role: measure_load(SCENARIO, *running[role], work, LOAD_CORE).value
                         for role in list(running)[::-1 if round_ % 2 else 1]}
                ratios.append(rates["off"] / rates["on"])
        off, on = shares(work / "off.data"), shares(work / "on.data")
        stack.close()
        lines = (work / "access.log").read_bytes().count(b"\n")

    if lines != (args.rounds + 1) * SCENARIO.requests:
        raise Failure(f"the log has {lines} lines")
    parts = {kind: on[kind] / on.total() - off[kind] / off.total()
             for kind in ("own", "shared", "writer")}
    listed = ", ".join(f"{kind} {part:.1%}" for kind, part in parts.items())
    print(f"share of {on.total():,} samples: {sum(parts.values()):.1%} ({listed})")
    print(f"CPU time with the log over without: {median(ratios):.3f} (median of {args.rounds})")


if __name__ == "__main__":
    main()
