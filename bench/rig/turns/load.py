"""The work that a proxy does for each CPU-second, and its memory for each idle connection."""

import re
import time
from contextlib import AbstractContextManager
from dataclasses import replace

from ..clients import Figures, curl, h2load, load, paused, run
from ..processes import Failure
from ..scenarios import HANDSHAKES, Scenario
from ..testbed import Target

CLOSING = 0.02  # seconds for the proxy to close the connections, which is part of the work
DRAINING = 0.15  # the same, for a crowd of QUIC connections
REST = 1  # seconds from the last request to the measurement of memory


def measure_load(s: Scenario, at: Target) -> Figures:
    """One checked turn of load. `system` is the kernel's share of the proxy's time."""
    def usage() -> tuple[float, float]:
        return at.process.cpu_seconds(), at.process.system_seconds()

    figures: Figures = {}
    if s.unit != HANDSHAKES or suits_h2load(s):
        argv, expectations = (h2load(s, at) if suits_h2load(s) else
                              (load(s, at, "requests"), [f"{s.requests} succeeded"]))
        before = usage()
        report = run(argv, at, *expectations)
        if s.feature == "gzip":
            figures["sent"] = int(re.findall(r"\((\d+)\) data", report)[0]) / (s.requests * s.size)
    else:
        with paused(load(s, at, "resumed" if s.tickets == "used" else "full"), at, s.requests):
            time.sleep(CLOSING)  # of those that earned the tickets, which are not counted
            before = usage()
    time.sleep(DRAINING if (s.alpn, s.unit) == ("h3", HANDSHAKES) else CLOSING)
    cpu, system = (end - start for start, end in zip(before, usage()))
    return {"value": s.work / cpu, "system": system / cpu, **figures}


def suits_h2load(s: Scenario) -> bool:
    """From an h2c backend H2O makes a status line without a reason, which h2load cannot read."""
    return (s.alpn != "h3" and s.tickets == "off" and not s.echo
            and s.feature not in ("h2c", "tls12", "client-cert", "ech"))


def check_bytes(s: Scenario, at: Target) -> Figures:
    """h2load only counts them. This yields no figure."""
    if s.feature in ("plain", "gzip"):
        body = at.work / "body"
        run(curl(s, at, body), at, "[gzip]" if s.feature == "gzip" else "[]")
        if body.read_bytes() != (at.work / f"files/{s.size}").read_bytes():
            raise Failure("a response has the wrong bytes")
    elif s.method == "load" and suits_h2load(s) and at.has_tls:
        run(load(replace(s, connections=2, requests=24), at, "requests"), at, "24 succeeded")
    return {}


def measure_idle(s: Scenario, at: Target) -> Figures:
    """The growth of resident memory. The kernel's is left out."""
    def holding(count: int) -> AbstractContextManager[None]:
        return paused(load(replace(s, connections=count), at, "idle"), at, count)

    with holding(s.requests):
        before = at.process.memory("VmRSS")
        with holding(s.connections):
            time.sleep(REST)
            return {"value": (at.process.memory("VmRSS") - before) / s.connections}
