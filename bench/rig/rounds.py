"""Lets the contestants take turns, and compares them round by round."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .idle import measure_idle
from .latency import measure_latency
from .load import measure_load
from .processes import FAILURES, HOST, Failure, free_port, serve
from .proxies import BACKEND, Proxy
from .scenarios import MEMORY, TIME, Scenario

FEWEST, MOST = 3, 15  # rounds, where time decides
Samples = dict[str, dict[str, list[float]]]  # by contestant and figure, one for each round
Turn = Callable[[str, bool], dict[str, float]]  # of a contestant, and whether it only warms up


@dataclass(frozen=True)
class Plan:
    label: str  # for the progress line
    cores: list[int]  # of the proxy, and of the load
    rounds: int | None  # or as many as fit in the time


def measure(proxies: Mapping[str, Proxy], s: Scenario, work: Path, plan: Plan) -> Samples:
    """Start one backend and every proxy that takes part, then let the proxies take turns."""
    backend, stem, (proxy_core, load_core) = free_port(), work / s.key, plan.cores
    values = {"dir": str(work), "backend": f"{HOST}:{backend}", "backend_port": str(backend),
              "cert": f"{stem}.crt", "key": f"{stem}.key", "pem": f"{stem}.pem"}
    running: dict[str, tuple[int, int]] = {}

    def turn(name: str, warm_up: bool) -> dict[str, float]:
        pid, port = running[name]
        if s.unit == MEMORY:
            return {"value": measure_idle(s, pid, port, work, load_core)}
        if s.unit == TIME:
            return measure_latency(s, pid, port, work, load_core, warm_up)
        return asdict(measure_load(s, pid, port, work, load_core))

    with ExitStack() as stack:
        stack.enter_context(serve(BACKEND, backend, load_core, values | {"role": "backend"}))
        for number, (name, proxy) in enumerate(proxies.items()):
            if proxy.takes_part(s):
                port = free_port()
                own = {"role": f"{Path(proxy.binary).name}{number}", "listen": f"{HOST}:{port}",
                       "port": str(port)}
                started = serve(proxy.program(s), port, proxy_core, values | own)
                running[name] = stack.enter_context(started), port
        if s.unit == MEMORY:  # a second round would reuse the memory of the first
            return play(turn, running, f"{plan.label}: once", {})
        return take_turns(turn, list(running), plan, s.seconds)


def take_turns(turn: Turn, names: list[str], plan: Plan, seconds: float) -> Samples:
    """A round that warms up, and then rounds in alternating order."""
    deadline = time.monotonic() + seconds
    play(turn, names, f"{plan.label}: warming up", {}, warm_up=True)
    samples: Samples = {name: {} for name in names}
    for number in range(1, (plan.rounds or MOST) + 1):
        start = time.monotonic()
        play(turn, names[::-1 if number % 2 else 1], f"{plan.label}: round {number}", samples)
        another_fits = 2 * time.monotonic() - start < deadline
        if not (plan.rounds or number < FEWEST or another_fits):
            break
    return samples


def play(turn: Turn, names: Iterable[str], label: str, samples: Samples,
         warm_up: bool = False) -> Samples:
    """One round, added to `samples`."""
    for name in names:
        show(f"{label}, {name}")
        try:
            figures = turn(name, warm_up)
        except FAILURES as error:
            raise Failure(f"{name}: {error}") from error
        finally:
            show("")
        for figure, value in figures.items():
            samples.setdefault(name, {}).setdefault(figure, []).append(round(value, 3))
    return samples


def show(progress: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{progress}", end="", file=sys.stderr, flush=True)


def lead(samples: Samples, ours: str, peers: Iterable[str], figure: str,
         lower_is_better: bool) -> tuple[float, str] | None:
    """How many times better `ours` is than the best of `peers`, and which that is."""
    def over(peer: str) -> float:
        above, below = (peer, ours) if lower_is_better else (ours, peer)
        return ratio(samples, above, below, figure)

    return min(((over(peer), peer) for peer in peers if peer in samples), default=None)


def ratio(samples: Samples, above: str, below: str, figure: str = "value") -> float:
    """The median of the ratios within each round, since the machine's speed drifts."""
    pairs = zip(samples[above][figure], samples[below][figure], strict=True)
    return median(a / b for a, b in pairs)
