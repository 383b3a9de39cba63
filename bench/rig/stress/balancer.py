"""Hosts on one segment, and among them an nftables balancer that changes only link addresses.

The scenario's own namespace holds the bridge, the clients and the backend.
"""

import subprocess
from collections.abc import Iterable

from ..isolation import add_host
from ..processes import shell

VIRTUAL, CLIENT, BALANCER = "203.0.113.10", "10.9.0.1", 2


def address(host: int) -> str:
    return f"10.9.0.{host}"


def link_address(host: int) -> str:
    return f"02:00:00:00:00:{host:02x}"


def enter(host: int) -> str:
    return f"nsenter --net=/run/netns/host{host}"


def build(servers: list[int]) -> None:
    shell("ip link add segment type bridge", f"ip address add {CLIENT}/24 dev segment")
    shell("ip link set segment up")
    for host in [BALANCER, *servers]:
        add_host(f"host{host}")
        shell(
            f"ip link add port{host} type veth peer name eth0 netns host{host}",
            f"ip link set port{host} master segment up",
            f"{enter(host)} ip link set eth0 address {link_address(host)} up",
            f"{enter(host)} ip address add {address(host)}/24 dev eth0",
        )
    shell(f"ip route add {VIRTUAL} via {address(BALANCER)}")
    flow = "meta l4proto . th sport"  # there is one client address
    chains = "".join(
        f"""
        set flows{host} {{ typeof {flow}; flags dynamic; size 65535; }}
        chain to{host} {{
            add @flows{host} {{ {flow} }}
            ether saddr set {link_address(BALANCER)} ether daddr set {link_address(host)} fwd to eth0
        }}"""
        for host in servers
    )
    known = "\n".join(f"{flow} @flows{host} goto to{host}" for host in servers)
    nft(f"""table netdev balancer {{
        {chains}
        chain pick {{ }}
        chain arrive {{
            type filter hook ingress device eth0 priority 0
            meta protocol != ip accept
            ip daddr != {VIRTUAL} accept
            {known}
            goto pick
        }}
    }}""")


def take_virtual_address(host: int) -> None:
    """As docs/operating.md has it."""
    arp = "net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"
    shell(f"{enter(host)} sysctl -qw {arp}", f"{enter(host)} ip address add {VIRTUAL}/32 dev lo")


def send_new_flows_to(servers: Iterable[int]) -> None:
    """Flows that have a server keep it."""
    targets = [f"{number} : goto to{host}" for number, host in enumerate(servers)]
    choice = f"numgen random mod {len(targets)} vmap {{ {', '.join(targets)} }}"
    rule = f"add rule netdev balancer pick {choice}" if targets else ""
    nft(f"flush chain netdev balancer pick\n{rule}")


def nft(script: str) -> None:
    command = [*enter(BALANCER).split(), "nft", "--file", "-"]
    subprocess.run(command, input=f"{script}\n", text=True, check=True)
