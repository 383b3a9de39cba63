#!/usr/bin/env python3
"""Compare the CPU time of manyshake's HTTP/3 with that of its HTTP/2, over a veth pair.

    cargo build --release && cargo build --release -p h3load
    sudo bench/veth.py --mtu 1500

The proxy and its backend run in one new network namespace and the clients in another, so
both protocols meet the same MTU and the same offloads. Nothing leaves the two namespaces.
The rest is as in bench/run. Needs root, iproute2, ethtool for --no-offloads, nginx and h2load.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, median

from rig.clients import Route
from rig.files import workplace
from rig.load import measure_load
from rig.processes import FAILURES, HOST, RELEASE, free_port, serve, settle
from rig.proxies import BACKEND
from rig.rounds import Plan, Samples, ratio, take_turns
from rig.scenarios import SCENARIOS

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
            args: argparse.Namespace) -> Samples:
    """Let the two versions take turns at one scenario, and print the ratio."""
    def turn(alpn: str, _warm_up: bool) -> dict[str, float]:
        scenario = replace(SCENARIOS[name], alpn=alpn)
        return asdict(measure_load(scenario, *at, work, args.cores[1], route))

    plan = Plan(f"{name} on veth", args.cores, None if args.seconds else args.rounds)
    samples = take_turns(turn, ["h3", "h2"], plan, args.seconds)
    print(f"{name}: {SCENARIOS[name].unit} at an MTU of {args.mtu}, median")
    for alpn, own in samples.items():
        print(f"  {alpn}{median(own['value']):10,.0f}   system {fmean(own['system']):4.0%}")
    cost = ratio(samples, "h2", "h3")
    print(f"  h3 / h2 = {1 / cost:.2f} in work for a CPU-second, {cost:.2f} in CPU for the work")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--binary", type=Path, default=RELEASE / "manyshake")
    add("--mtu", type=int, default=1500)
    add("--no-offloads", action="store_true", help="have the kernel cut up both TCP and UDP")
    add("--scenario", action="append", choices=["h3", "h3-bulk"], help="may be repeated")
    add("--rounds", type=int, default=15)
    add("--seconds", type=float, default=0, help="instead, as many rounds as fit in this time")
    add("--json", type=Path, metavar="FILE", help="also write every round's figures here")
    add("--cores", type=int, nargs=2, default=[0, 1], metavar=("PROXY", "LOAD"))
    args = parser.parse_args()
    if os.environ.get(INSIDE) != str(os.getpid()):
        os.environ[INSIDE] = str(os.getpid())
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv])
    settle(args.cores[1])

    with ExitStack() as stack:
        route = stack.enter_context(network(args.mtu, not args.no_offloads))
        work = stack.enter_context(workplace())
        backend = free_port()
        values = {"dir": str(work), "backend": f"{HOST}:{backend}", "binary": str(args.binary)}
        stack.enter_context(serve(BACKEND, backend, args.cores[1], values | {"role": "backend"}))
        command = (f"{{binary}} serve --workers 1 --no-tickets --listen {PROXY}:443"
                   " --to http://{backend} --cert {dir}/ecdsa.pem")
        proxy = serve((command, ""), 443, args.cores[0], values | {"role": "proxy"}, PROXY)
        pid = stack.enter_context(proxy)
        results = {name: compare(name, (pid, 443), work, route, args)
                   for name in args.scenario or ["h3", "h3-bulk"]}
    if args.json:
        args.json.write_text(json.dumps(results))


if __name__ == "__main__":
    try:
        main()
    except FAILURES as error:
        sys.exit(f"failed: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
