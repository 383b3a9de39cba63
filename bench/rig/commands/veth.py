"""Compare the CPU time of manyshake's HTTP/3 with that of its HTTP/2, over a veth pair.

The proxy and its backend run in one new network namespace and the clients in another, so both
protocols meet the same MTU and the same offloads. Needs root, and ethtool for --no-offloads.
"""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median

from ..isolation import add_host, isolated
from ..options import Add, binary_and_rounds, count, one_of
from ..processes import shell
from ..proxies import manyshake
from ..rounds import Plan, Samples, ratio, take_turns
from ..scenarios import SCENARIOS
from ..testbed import Testbed
from ..turns.load import measure_load

PROXY, CLIENTS = "198.18.0.1", "198.18.0.2"
IP_AND_UDP_HEADERS, SECONDS, ROWS = 28, 8, ["h3", "h3-bulk"]


def arguments(add: Add) -> None:
    add("rows", nargs="*", type=one_of(ROWS), metavar="ROW", help=" or ".join(ROWS))
    binary_and_rounds(add, 15)
    add("--mtu", type=count, default=1500)
    add("--no-offloads", action="store_true", help="have the kernel cut up both TCP and UDP")


def main(args: Namespace) -> None:
    for name in args.rows or ROWS:
        plan = Plan(name, args.cores, args.rounds)
        samples = isolated(partial(compare, args.binary, name, args.mtu, plan, args.no_offloads))
        print(f"{name}: {SCENARIOS[name].unit} at an MTU of {args.mtu}, median")
        for alpn, own in samples.items():
            print(f"  {alpn}{median(own['value']):10,.0f}   system {fmean(own['system']):4.0%}")
        print(f"  h3 takes {ratio(samples, 'h2', 'h3'):.2f} times the CPU of h2 for the same work")


def compare(binary: Path, name: str, mtu: int, plan: Plan, no_offloads: bool = False) -> Samples:
    """Let the two versions take turns at one scenario."""
    there = add_host("clients")
    shell("ip link add wire type veth peer name wire netns clients")
    for prefix, address in (("", PROXY), (there, CLIENTS)):
        shell(f"{prefix} ip address add {address}/24 dev wire",
              f"{prefix} ip link set wire mtu {mtu} up",
              *[f"{prefix} ethtool -K wire tso off tx-udp-segmentation off"] * no_offloads)
    with Testbed(*plan.cores) as bed:
        bed.start_backend()
        at = replace(bed.start(manyshake(binary), SCENARIOS["h2"], PROXY, 443), prefix=there,
                     datagram=mtu - IP_AND_UDP_HEADERS)
        return take_turns(lambda alpn, _: measure_load(replace(SCENARIOS[name], alpn=alpn), at),
                          ["h3", "h2"], plan, SECONDS)
