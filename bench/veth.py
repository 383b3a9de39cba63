#!/usr/bin/env python3
"""Compare the CPU time of manyshake's HTTP/3 with that of its HTTP/2, over a veth pair.

    cargo build --release && cargo build --release -p h3load
    sudo bench/veth.py --mtu 1500

The proxy and its backend run in one new network namespace and the clients in another, so
both protocols meet the same MTU and the same offloads. Nothing leaves the two namespaces.
The rest is as in measure.py. Needs root, iproute2, ethtool for --no-offloads, nginx and h2load.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from measure import (
    BACKEND,
    H3LOAD,
    HOST,
    SCENARIOS,
    Route,
    free_port,
    measure_load,
    prepare,
    serve,
)

PROXY, CLIENTS = "198.18.0.1", "198.18.0.2"
IP_AND_UDP_HEADERS = 28
INSIDE = "MANYSHAKE_VETH_INSIDE"


@contextmanager
def network(mtu: int, offloads: bool) -> Iterator[Route]:
    """Join this namespace to a new one, which lasts as long as a process in it."""
    hold = ["unshare", "--net", "sh", "-c", "echo; read -r _"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        there = f"nsenter --net=/proc/{holder.pid}/ns/net"
        commands = ["ip link set lo up",
                    f"ip link add wire type veth peer name wire netns {holder.pid}"]
        for prefix, address in (("", PROXY), (there, CLIENTS)):
            commands += [f"{prefix} ip address add {address}/24 dev wire",
                         f"{prefix} ip link set wire mtu {mtu} up"]
            if not offloads:
                commands.append(f"{prefix} ethtool -K wire tso off tx-udp-segmentation off")
        for command in commands:
            subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
        yield Route(PROXY, tuple(there.split()), mtu - IP_AND_UDP_HEADERS)


def compare(name: str, at: tuple[int, int], work: Path, route: Route,
            args: argparse.Namespace) -> None:
    """Let the two versions take turns at one scenario, and print the ratio."""
    versions = [SCENARIOS[name], replace(SCENARIOS[name], alpn="h2")]
    rounds = []
    for round_ in range(args.rounds + 1):
        order = -1 if round_ % 2 else 1
        turns = [measure_load(s, *at, work, args.cores[1], route) for s in versions[::order]]
        rounds.append(turns[::order])
    del rounds[0]  # it warms up
    print(f"{name}: {versions[0].unit} at an MTU of {args.mtu}, median")
    for scenario, samples in zip(versions, zip(*rounds)):
        print(f"  {scenario.alpn}{median(s.value for s in samples):10,.0f}"
              f"   system {fmean(s.system for s in samples):4.0%}")
    ratio = median(h3.value / h2.value for h3, h2 in rounds)
    print(f"  h3 / h2 = {ratio:.2f} in work for a CPU-second, {1 / ratio:.2f} in CPU for the work")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--binary", type=Path, default=H3LOAD.with_name("manyshake"))
    add("--mtu", type=int, default=1500)
    add("--no-offloads", action="store_true", help="have the kernel cut up both TCP and UDP")
    add("--scenario", action="append", choices=["h3", "h3-bulk"], help="may be repeated")
    add("--rounds", type=int, default=15)
    add("--cores", type=int, nargs=2, default=[0, 1], metavar=("PROXY", "LOAD"))
    args = parser.parse_args()
    if os.environ.get(INSIDE) != str(os.getpid()):
        os.environ[INSIDE] = str(os.getpid())
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv])
    os.environ["PATH"] += ":/usr/sbin"
    os.sched_setaffinity(0, {args.cores[1]})
    for number in (signal.SIGTERM, signal.SIGHUP):  # clean up as for Ctrl-C
        signal.signal(number, signal.default_int_handler)

    with ExitStack() as stack:
        route = stack.enter_context(network(args.mtu, not args.no_offloads))
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        prepare(work)
        backend = free_port()
        values = {"dir": str(work), "backend": f"{HOST}:{backend}", "binary": str(args.binary)}
        stack.enter_context(serve(BACKEND, backend, args.cores[1], values | {"role": "backend"}))
        command = (f"{{binary}} serve --workers 1 --no-tickets --listen {PROXY}:443"
                   " --to http://{backend} --cert {dir}/ecdsa.pem")
        proxy = serve((command, ""), 443, args.cores[0], values | {"role": "proxy"}, PROXY)
        pid = stack.enter_context(proxy)
        for name in args.scenario or ["h3", "h3-bulk"]:
            compare(name, (pid, 443), work, route, args)


if __name__ == "__main__":
    main()
