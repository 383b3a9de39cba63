"""Mixed load while backends are killed, clients break off and the configuration is reloaded."""

import asyncio
import math
import random
import time

from ..isolation import FOLDER
from ..processes import KIB, MIB
from . import keys
from .job import POOL, Job
from .load import Failure, Load
from .reloads import judge_rest
from .run import Run, mib, say
from .servers import LISTEN, Backend, Server, sites
from .tls import WEB_SITE

FEWEST_SECONDS = 30
PROTOCOLS = ["TCP", "HTTP/1.1", "HTTP/2", "HTTP/3", "tunnel"]
KILL_SECONDS, RELOAD_SECONDS = 10, 3
NOTICE_SECONDS = 0.5  # after a backend's death, in which a new request may still meet it
# A QUIC client that vanishes is noticed only by `idle`.
SETTINGS = f"""{LISTEN}workers = 2
[log]
access = "/dev/null"
[timeouts]
backend_idle = "2s"
idle = "15s"
"""


async def main(run: Run) -> None:
    backends = [await Backend(number).start() for number in range(2)]
    server = await Server(run).start(SETTINGS + sites(backends))
    load = Load(PROTOCOLS * 6, pause=0.4, lifetimes=[1, 5, 20, 200], make_job=random_job)
    soak = Soak(server, backends, load)
    say(f"a fresh server has {mib(server.memory())}; warming it up")
    await soak.go_on(run.soak_seconds / 10)
    start = await server.at_rest()
    cores = await soak.go_on(run.soak_seconds)
    judge_rest(run, f"{run.soak_seconds} s", start, await server.at_rest())

    run.judge("whole exchanges", load.summary(), "some on each", load.has_served_all())
    say(f"{load.checked_bytes / MIB:.0f} MiB checked, with {cores:.2f} cores in all")
    hit = sum(map(soak.is_excused, load.failures))
    figure = f"{len(soak.deaths)} kills that broke {hit} exchanges, {load.cut} clients cut off"
    run.judge("faults", f"{figure}, {soak.reloads} reloads", "some of each", hit * load.cut > 0)
    wrong = load.wrong + [line for backend in backends for line in backend.faults()]
    run.none_of("wrong bytes, or bodies cut short that look whole", wrong)
    unexcused = [failure.text for failure in load.failures if not soak.is_excused(failure)]
    run.none_of("failures that no kill explains", unexcused)
    panics = await server.metric("panics_total")
    run.judge("panics", int(panics), "none", not panics and not server.panics())


def random_job(protocol: str, dice: random.Random) -> Job:
    most = 256 * KIB if protocol == "HTTP/3" else 2 * MIB  # aioquic is slow

    def size() -> int:
        return int(math.exp(dice.uniform(0, math.log(most))))

    job = Job(dice.randrange(len(POOL) - most), down=size())
    job.is_file = protocol.startswith("HTTP") and dice.random() < 0.25
    if not job.is_file:
        job.up, job.chunked = dice.choice([0, size()]), dice.randrange(2)
        job.pause_ms = dice.choice([0, 0, 5, 200])
    if dice.random() < 0.08:
        job.cut_at = dice.randrange(job.up + job.down)
    return job


class Soak:
    def __init__(self, server: Server, backends: list[Backend], load: Load) -> None:
        self.server, self.backends, self.load = server, backends, load
        self.dice, self.reloads, self.spent = random.Random(2), 0, 0.0
        self.deaths: list[tuple[float, float]] = []

    async def go_on(self, seconds: float) -> float:
        """Returns the cores that all processes took."""
        start, cpu = time.monotonic(), self.cpu_seconds()
        end = start + seconds
        async with self.load.running():
            await asyncio.gather(self.kill(end), self.reload(end), self.report(end))
        return (self.cpu_seconds() - cpu) / (time.monotonic() - start)

    async def kill(self, end: float) -> None:
        while await self.wait(KILL_SECONDS, end):
            backend, start = self.dice.choice(self.backends), time.monotonic()
            self.spent += backend.cpu_seconds()
            await backend.kill()
            self.deaths.append((start, time.monotonic() + NOTICE_SECONDS))
            await backend.start()

    async def reload(self, end: float) -> None:
        while await self.wait(RELOAD_SECONDS, end):
            self.reloads += 1
            keys.issue(FOLDER / "web.pem", WEB_SITE)
            balance = self.dice.choice(["round-robin", "least-connections"])
            await self.server.reload(SETTINGS + sites(self.backends, f'balance = "{balance}"'))

    async def report(self, end: float) -> None:
        while (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 30))
            if self.server.is_gone:
                raise RuntimeError("the server has crashed")
            state = f"{self.server.descriptors()} descriptors, {mib(self.server.memory())}"
            say(f"{max(left - 30, 0):.0f} s left: {self.load.done.total()} exchanges, {state}")

    async def wait(self, mean: float, end: float) -> bool:
        await asyncio.sleep(min(mean * self.dice.uniform(0.7, 1.3), end - time.monotonic()))
        return time.monotonic() < end

    def is_excused(self, failure: Failure) -> bool:
        overlaps = (failure.start <= end and start <= failure.end for start, end in self.deaths)
        return failure.needs_backend and any(overlaps)

    def cpu_seconds(self) -> float:
        others = sum(process.cpu_seconds() for process in [self.server, *self.backends])
        return time.process_time() + self.spent + others
