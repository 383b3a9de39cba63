"""The time of a handshake, as more clients at once keep the proxy busier."""

import json
from pathlib import Path

from . import clients
from .processes import HOST, Cores, usage
from .scenarios import CLIENTS, Scenario

SECONDS, WARM_UP_SECONDS = 0.4, 0.02  # with each number of clients
FIGURES = {"p50": "median_ms", "p99": "p99_ms", "rate": "per_second"}


def measure_latency(s: Scenario, pid: int, port: int, work: Path, core: Cores,
                    warm_up: bool) -> dict[str, float]:
    """One turn. Its figures have names such as "16 p99", for 16 clients."""
    figures: dict[str, float] = {}
    for count in CLIENTS:
        argv = ["handshakes", f"{HOST}:{port}", "--json", f"--connections={count}",
                f"--seconds={WARM_UP_SECONDS if warm_up else SECONDS}",
                f"--get=/{s.size}", f"--expect={work / str(s.size)}"]
        before = usage(pid)[0]
        report = json.loads(clients.run(argv, ['"failures":0,'], core, work / "load.log"))
        figures |= {f"{count} {figure}": report[key] for figure, key in FIGURES.items()}
        elapsed = report["handshakes"] / report["per_second"]
        figures[f"{count} busy"] = min((usage(pid)[0] - before) / elapsed, 1)
    return figures
