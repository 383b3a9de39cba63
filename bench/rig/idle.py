"""The growth of a proxy's resident memory for each idle connection. The kernel's is left out."""

import time
from dataclasses import replace
from pathlib import Path

from .clients import h3load, paused, visits
from .processes import Cores, usage
from .scenarios import Scenario

REST = 1  # seconds from the last request to the measurement


def measure_idle(s: Scenario, pid: int, port: int, work: Path, core: Cores) -> float:
    def holding(count: int) -> list[str]:
        some = replace(s, connections=count)
        return ([*h3load(some, port, work), "--idle"] if s.alpn == "h3"
                else visits("idle" if s.alpn == "h2" else "idle-h1", some, port, work))

    with paused(holding(s.requests), s.requests, core, work / "warm.log"):
        before = usage(pid)[2]
        with paused(holding(s.connections), s.connections, core, work / "idle.log"):
            time.sleep(REST)
            after = usage(pid)[2]
    return (after - before) / s.connections
