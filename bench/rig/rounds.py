"""Lets the contestants take turns, and compares them round by round."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .arrivals import measure_arrivals, measure_capacity, offers
from .idle import measure_idle
from .latency import measure_crowd, measure_latency, measure_lone
from .load import measure_load
from .processes import FAILURES, HOST, Failure, free_port, serve
from .proxies import BACKEND, Proxy
from .scenarios import Scenario

FEWEST, MOST = 3, 15  # rounds, where time decides
Samples = dict[str, dict[str, list[float]]]  # by contestant and figure, one for each round
Turn = Callable[[str, bool], dict[str, float]]  # of a contestant, and whether it only warms up


@dataclass(frozen=True)
class Plan:
    label: str  # for the progress line
    cores: list[int]  # of the proxy, and of the load
    rounds: int | None  # or as many as fit in the time
    rate: int | None = None  # of random arrivals, in place of a share of the capacity


def measure(proxies: Mapping[str, Proxy], s: Scenario, work: Path, plan: Plan) -> Samples:
    with contest(proxies, s, work, plan) as (turn, _):
        if s.method == "idle":  # a second round would reuse the memory of the first
            return play(turn, proxies, f"{plan.label}: once", {})
        return take_turns(turn, list(proxies), plan, s.seconds)


@contextmanager
def contest(proxies: Mapping[str, Proxy], s: Scenario, work: Path,
            plan: Plan) -> Iterator[tuple[Turn, dict[str, int]]]:
    """Start one backend and every proxy. Yield what gives one its turn, and their pids."""
    backend, stem, (proxy_core, core) = free_port(), work / s.key, plan.cores
    values = {"dir": str(work), "backend": f"{HOST}:{backend}",
              "cert": f"{stem}.crt", "key": f"{stem}.key", "pem": f"{stem}.pem"}
    running: dict[str, tuple[int, int]] = {}
    rates: dict[str, dict[str, float]] = {}
    turns: Counter[str] = Counter()  # the seed, so that within a round all meet the same arrivals

    def turn(name: str, warm_up: bool) -> dict[str, float]:
        pid, port = running[name]
        turns[name] += 1
        match s.method:
            case "load":
                return asdict(measure_load(s, pid, port, work, core))
            case "idle":
                return {"value": measure_idle(s, pid, port, work, core)}
            case "latency":
                return measure_latency(s, pid, port, work, core, warm_up)
            case "lone":
                return measure_lone(s, port, work, core)
            case "crowd":
                return measure_crowd(s, pid, port, work, core)
            case "arrivals":
                return measure_arrivals(s, pid, port, work, core, rates[name], turns[name])

    def capacity(name: str, _warm_up: bool) -> dict[str, float]:
        return measure_capacity(s, *running[name], work, core)

    with ExitStack() as stack:
        stack.enter_context(serve(BACKEND, backend, core, values | {"role": "backend"}))
        for number, (name, proxy) in enumerate(proxies.items()):
            port = free_port()
            own = {"role": f"{Path(proxy.binary).name}{number}", "listen": f"{HOST}:{port}",
                   "port": str(port)}
            started = serve(proxy.program(s), port, proxy_core, values | own)
            running[name] = stack.enter_context(started), port
        if plan.rate:
            rates |= {name: {"wanted": plan.rate, "offered": plan.rate} for name in proxies}
        elif s.method == "arrivals":
            capacities = play(capacity, proxies, f"{plan.label}: capacity", {})
            rates |= offers(s, capacities, [name for name in proxies if proxies[name].is_peer])
        yield turn, {name: pid for name, (pid, _) in running.items()}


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
            samples.setdefault(name, {}).setdefault(figure, []).append(round(value, 4))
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
