"""How long a client waits: alone, among others, or on an open connection during a crowd."""

import time
from dataclasses import replace

from ..clients import Figures, handshakes, report, run, start
from ..scenarios import CLIENTS, Scenario
from ..testbed import Target

SECONDS, WARM_UP_SECONDS = 0.3, 0.02  # with each number of clients
# To the response: with a fixed number of clients, a handshake that ends sooner may only move the wait.
FIGURES = {"p50": "response_median_ms", "p99": "response_p99_ms", "rate": "per_second"}
LONE_RATE = 500  # each second, so that each client finds the proxy at rest
OPEN_CONNECTIONS, REQUEST_RATE, REQUEST_SECONDS = 32, 1000, 0.6
CROWD_MARGIN = 0.1  # seconds by which the crowd comes earlier and stays longer


def measure_latency(s: Scenario, at: Target, warm_up: bool) -> Figures:
    """One turn. Its figures have names such as "16 p99", for 16 clients."""
    figures: Figures = {}
    for count in CLIENTS:
        seconds = WARM_UP_SECONDS if warm_up else SECONDS
        before = at.process.cpu_seconds()
        found = report(run(handshakes(s, at, seconds, f"--connections={count}"), at))
        figures |= {f"{count} {figure}": found[key] for figure, key in FIGURES.items()}
        figures[f"{count} busy"] = busy(at.process.cpu_seconds() - before, found)
    return figures


def measure_lone(s: Scenario, at: Target) -> Figures:
    found = report(run(handshakes(s, at, SECONDS, f"--rate={LONE_RATE}"), at))
    return {"p50": found["median_ms"], "p99": found["p99_ms"]}


def measure_crowd(s: Scenario, at: Target) -> Figures:
    crowd = handshakes(s, at, REQUEST_SECONDS + 2 * CROWD_MARGIN, f"--connections={s.connections}")
    requests = handshakes(replace(s, tickets="off"), at, REQUEST_SECONDS, "--poisson=0",
                          f"--keep-alive={OPEN_CONNECTIONS}", f"--rate={REQUEST_RATE}")
    before = at.process.cpu_seconds()
    # The crowd gives way on the core that they share, so that a request waits only for the proxy.
    with start(["chrt", "--idle", "0", *crowd], at) as process:
        time.sleep(CROWD_MARGIN)
        found, shaken = report(run(requests, at)), report(process.finish())
    return {"p50": found["response_median_ms"], "p99": found["response_p99_ms"],
            "rate": shaken["per_second"], "busy": busy(at.process.cpu_seconds() - before, shaken)}


def busy(cpu_seconds: float, found: Figures) -> float:
    return min(cpu_seconds * found["per_second"] / found["handshakes"], 1)
