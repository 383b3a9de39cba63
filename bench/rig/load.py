"""The work that a proxy does for each CPU-second."""

import time
from dataclasses import dataclass
from pathlib import Path

from . import clients
from .clients import LOOPBACK, Route
from .processes import Cores, usage
from .scenarios import HANDSHAKES, Scenario

CLOSING = 0.02  # seconds for the proxy to close the connections, which is part of the work
DRAINING = 0.15  # the same, for a crowd of QUIC connections


@dataclass(frozen=True)
class Sample:
    value: float  # in the scenario's unit
    system: float  # kernel share of the proxy's CPU time


def measure_load(s: Scenario, pid: int, port: int, work: Path, core: Cores,
                 route: Route = LOOPBACK) -> Sample:
    """One checked turn of load."""
    log = work / "load.log"
    if s.tickets == "off":
        argv, expectations = command(s, port, work, route)
        before = usage(pid)
        clients.run([*route.prefix, *argv], expectations, core, log)
    else:
        argv = ([*clients.h3load(s, port, work), "--visits"] if s.alpn == "h3" else
                clients.visits("resumed" if s.tickets == "used" else "full", s, port, work))
        with clients.paused(argv, s.requests, core, log):
            time.sleep(CLOSING)  # of those that earned the tickets, which are not counted
            before = usage(pid)
    time.sleep(DRAINING if (s.alpn, s.unit) == ("h3", HANDSHAKES) else CLOSING)
    after = usage(pid)
    cpu = after[0] - before[0]
    return Sample(s.requests / cpu, (after[1] - before[1]) / cpu)


def command(s: Scenario, port: int, work: Path, route: Route) -> tuple[list[str], list[str]]:
    if s.alpn != "h3":
        return clients.h2load(s, port, route)
    flags = [f"--requests={s.requests}", f"--streams={s.streams}"]
    return clients.h3load(s, port, work, route) + flags, [f"{s.requests} succeeded"]
