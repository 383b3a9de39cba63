"""Clients that arrive at random times over a delayed path, whatever has become of the others."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from ..clients import Figures, handshakes, report, run
from ..scenarios import Scenario
from ..testbed import Target
from .load import CLOSING

ROUND_TRIP = 20  # ms
SECONDS, CAPACITY_SECONDS, CAPACITY_RUNS = 0.6, 0.2, 3
# Beyond either, the clients no longer keep to their times.
MOST_BUSY, MOST_LATE = 0.9, 1  # the share of their core, and ms at p99
# Of the clients' capacity. It leaves room for their timers, which the capacity does not include.
HIGHEST_RATE = 0.7


def measure_capacity(s: Scenario, at: Target) -> Figures:
    """Handshakes for each CPU-second, of the proxy and of the load's core, when clients start again
    as soon as they are served."""
    argv = handshakes(s, at, CAPACITY_SECONDS, f"--connections={s.connections}")
    runs = [for_each_cpu_second(argv, at) for _ in range(CAPACITY_RUNS)]
    return {"proxy": median(value for value, _, _ in runs),
            "clients": median(found["handshakes"] / seconds for _, seconds, found in runs)}


def offers(s: Scenario, capacities: Mapping[str, Mapping[str, list[float]]],
           peers: list[str]) -> dict[str, Figures]:
    """The rate that the row wants for each proxy, and the one that the clients can offer. With no
    peer, the slowest contestant stands in for one."""
    own = {name: figures["proxy"][0] for name, figures in capacities.items()}
    common = max((own[name] for name in peers), default=min(own.values()))
    highest = HIGHEST_RATE * median(figures["clients"][0] for figures in capacities.values())
    wanted = {name: s.share * (own[name] if s.of_own_capacity else common) for name in own}
    return {name: {"wanted": round(rate), "offered": round(min(rate, highest)),
                   "of capacity": min(rate, highest) / own[name]} for name, rate in wanted.items()}


def measure_arrivals(s: Scenario, at: Target, offer: Figures, seed: int) -> Figures:
    argv = handshakes(s, at, SECONDS, f"--rate={offer['offered']}", f"--poisson={seed}",
                      f"--delay={ROUND_TRIP}")
    value, load_seconds, found = for_each_cpu_second(argv, at)
    return {"value": value, "p50": found["response_median_ms"], "p99": found["response_p99_ms"],
            **offer, "busy": min(found["handshakes"] / value / SECONDS, 1),
            "clients busy": min(load_seconds / SECONDS, 1), "late": found["lateness_p99_ms"]}


def for_each_cpu_second(argv: list[str], at: Target) -> tuple[float, float, Figures]:
    """That many handshakes, the seconds for which the load's core was busy, and the report."""
    def busy_seconds() -> float:
        line = Path("/proc/stat").read_text().partition(f"\ncpu{at.load_core} ")[2]
        return time.monotonic() - sum(map(int, line.split()[3:5])) / os.sysconf("SC_CLK_TCK")

    before, start = at.process.cpu_seconds(), busy_seconds()
    found = report(run(argv, at))
    load_seconds = busy_seconds() - start
    time.sleep(CLOSING)
    return found["handshakes"] / (at.process.cpu_seconds() - before), load_seconds, found


def generator_limit(figures: Mapping[str, list[float]]) -> str:
    """How the load generator limited a proxy's figures, if it did."""
    if "late" not in figures:
        return ""
    wanted, offered, busy, late = (
        median(figures[key]) for key in ("wanted", "offered", "clients busy", "late"))
    limits = [f"it could offer only {offered:,.0f} of {wanted:,.0f} a second"] * (offered < wanted)
    if busy > MOST_BUSY or late > MOST_LATE:
        limits.append(f"its core was {100 * busy:.0f} % busy and 1 % of its clients were over"
                      f" {late:.1f} ms late, which favours batching and adds to the times")
    return "; ".join(limits)
