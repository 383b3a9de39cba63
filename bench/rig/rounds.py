"""Lets the contestants take turns, and compares them round by round."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import median

from .clients import Figures
from .processes import FAILURES, Failure
from .proxies import Proxy, backend
from .scenarios import Scenario
from .testbed import Target, Testbed
from .turns.arrivals import measure_arrivals, measure_capacity, offers
from .turns.latency import measure_crowd, measure_latency, measure_lone
from .turns.load import check_bytes, measure_idle, measure_load

FEWEST, MOST = 3, 15  # rounds, where time decides
Samples = dict[str, dict[str, list[float]]]  # by contestant and figure, one for each round
Turn = Callable[[str, bool], Figures]  # of a contestant, and whether it only warms up
METHODS = {"load": measure_load, "idle": measure_idle, "lone": measure_lone, "crowd": measure_crowd}


@dataclass(frozen=True)
class Plan:
    label: str  # for the progress line
    cores: list[int]  # of the proxy, and of the load
    rounds: int | None  # or as many as fit in the time
    rate: int | None = None  # of random arrivals, in place of a share of the capacity


def measure(proxies: Mapping[str, Proxy], s: Scenario, plan: Plan) -> Samples:
    proxies = {name: proxy for name, proxy in proxies.items() if proxy.takes_part(s)}
    with Testbed(*plan.cores) as bed:
        turn, _ = contest(bed, proxies, s, plan)
        if s.method == "idle":  # a second round would reuse the memory of the first
            return play(turn, proxies, f"{plan.label}: once", {})
        return take_turns(turn, list(proxies), plan, s.seconds)


def contest(bed: Testbed, proxies: Mapping[str, Proxy], s: Scenario,
            plan: Plan) -> tuple[Turn, dict[str, Target]]:
    """Start one backend and every proxy. Returns them, after what gives one its turn."""
    bed.add_files_for(s)
    bed.start_backend(backend(s))
    targets = {name: bed.start(proxy, s) for name, proxy in proxies.items()}
    play(lambda name, _: check_bytes(s, targets[name]), proxies, f"{plan.label}: check", {})
    turns: Counter[str] = Counter()  # the seed, so that within a round all meet the same arrivals
    if plan.rate:
        rates: dict[str, Figures] = {
            name: {"wanted": plan.rate, "offered": plan.rate} for name in proxies}
    elif s.method == "arrivals":
        capacities = play(lambda name, _: measure_capacity(s, targets[name]), proxies,
                          f"{plan.label}: capacity", {})
        rates = offers(s, capacities, [name for name in proxies if proxies[name].is_peer])

    def turn(name: str, warm_up: bool) -> Figures:
        turns[name] += 1
        if s.method == "latency":
            return measure_latency(s, targets[name], warm_up)
        if s.method == "arrivals":
            return measure_arrivals(s, targets[name], rates[name], turns[name])
        return METHODS[s.method](s, targets[name])

    return turn, targets


def take_turns(turn: Turn, names: list[str], plan: Plan, seconds: float = 0) -> Samples:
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
    return median(ratios(samples, above, below, figure))


def ratios(samples: Samples, above: str, below: str, figure: str) -> list[float]:
    pairs = zip(samples[above][figure], samples[below][figure], strict=True)
    return sorted(a / b for a, b in pairs)
