"""How long a client waits: alone, among others, or on an open connection during a crowd."""

import json
import time
from dataclasses import replace
from pathlib import Path

from .clients import NO_FAILURES, PATIENCE, check, handshakes, shake
from .processes import Cores, spawn, usage
from .scenarios import CLIENTS, Scenario

SECONDS, WARM_UP_SECONDS = 0.3, 0.02  # with each number of clients
FIGURES = {"p50": "median_ms", "p99": "p99_ms", "rate": "per_second"}
LONE_RATE = 500  # each second, so that each client finds the proxy at rest
OPEN_CONNECTIONS, REQUEST_RATE, REQUEST_SECONDS = 32, 1000, 0.6
CROWD_MARGIN = 0.1  # seconds by which the crowd comes earlier and stays longer


def measure_latency(s: Scenario, pid: int, port: int, work: Path, core: Cores,
                    warm_up: bool) -> dict[str, float]:
    """One turn. Its figures have names such as "16 p99", for 16 clients."""
    figures: dict[str, float] = {}
    for count in CLIENTS:
        seconds = WARM_UP_SECONDS if warm_up else SECONDS
        before = usage(pid)[0]
        argv = handshakes(s, port, work, seconds, f"--connections={count}")
        report = shake(argv, core, work / "load.log")
        figures |= {f"{count} {figure}": report[key] for figure, key in FIGURES.items()}
        figures[f"{count} busy"] = busy(usage(pid)[0] - before, report)
    return figures


def measure_lone(s: Scenario, port: int, work: Path, core: Cores) -> dict[str, float]:
    argv = handshakes(s, port, work, SECONDS, f"--rate={LONE_RATE}")
    report = shake(argv, core, work / "load.log")
    return {"p50": report["median_ms"], "p99": report["p99_ms"]}


def measure_crowd(s: Scenario, pid: int, port: int, work: Path, core: Cores) -> dict[str, float]:
    crowd = handshakes(s, port, work, REQUEST_SECONDS + 2 * CROWD_MARGIN,
                       f"--connections={s.connections}")
    requests = handshakes(replace(s, tickets="off"), port, work, REQUEST_SECONDS, "--poisson=0",
                          f"--keep-alive={OPEN_CONNECTIONS}", f"--rate={REQUEST_RATE}")
    before, log = usage(pid)[0], work / "crowd.log"
    # The crowd gives way on the core that they share, so that a request waits only for the proxy.
    with spawn(["chrt", "--idle", "0", *crowd], core, log) as process:
        time.sleep(CROWD_MARGIN)
        report = shake(requests, core, work / "load.log")
        shaken = json.loads(check(crowd, process.wait(PATIENCE), [NO_FAILURES], log))
    return {"p50": report["response_median_ms"], "p99": report["response_p99_ms"],
            "rate": shaken["per_second"], "busy": busy(usage(pid)[0] - before, shaken)}


def busy(cpu_seconds: float, report: dict[str, float]) -> float:
    return min(cpu_seconds * report["per_second"] / report["handshakes"], 1)
