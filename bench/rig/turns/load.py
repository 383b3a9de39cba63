"""The work that a proxy does for each CPU-second, and its memory for each idle connection."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace

from ..clients import Figures, h2load, load, paused, run
from ..scenarios import HANDSHAKES, Scenario
from ..testbed import Target

CLOSING = 0.02  # seconds for the proxy to close the connections, which is part of the work
DRAINING = 0.15  # the same, for a crowd of QUIC connections
REST = 1  # seconds from the last request to the measurement of memory


def measure_load(s: Scenario, at: Target) -> Figures:
    """One checked turn of load. `system` is the kernel's share of the proxy's time."""
    def usage() -> tuple[float, float]:
        return at.process.cpu_seconds(), at.process.system_seconds()

    if s.tickets == "off":
        argv, expectations = (h2load(s, at) if s.alpn != "h3" else
                              (load(s, at, "requests"), [f"{s.requests} succeeded"]))
        before = usage()
        run(argv, at, *expectations)
    else:
        with paused(load(s, at, "resumed" if s.tickets == "used" else "full"), at, s.requests):
            time.sleep(CLOSING)  # of those that earned the tickets, which are not counted
            before = usage()
    time.sleep(DRAINING if (s.alpn, s.unit) == ("h3", HANDSHAKES) else CLOSING)
    cpu, system = (end - start for start, end in zip(before, usage()))
    return {"value": s.requests / cpu, "system": system / cpu}


def measure_idle(s: Scenario, at: Target) -> Figures:
    """The growth of resident memory. The kernel's is left out."""
    def holding(count: int) -> AbstractContextManager[None]:
        return paused(load(replace(s, connections=count), at, "idle"), at, count)

    with holding(s.requests):
        before = at.process.memory("VmRSS")
        with holding(s.connections):
            time.sleep(REST)
            return {"value": (at.process.memory("VmRSS") - before) / s.connections}
