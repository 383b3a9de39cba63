"""The cost of many certificates: at the start, in a reload, and when one is renewed."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path

from ..isolation import FOLDER
from . import keys
from .run import Run, mib, say, until
from .servers import LISTEN, Server
from .tls import Endpoint, Tls

FEW, MANY = 1_000, 10_000
MOST_SECONDS = 10
MOST_GROWTH = 2 * MANY / FEW  # a square law would give 100


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    memory: int


async def main(run: Run) -> None:
    folders = {count: FOLDER / str(count) for count in (FEW, MANY)}
    for count, folder in folders.items():
        say(f"making {count} certificates")
        folder.mkdir()
        for number in range(count):
            keys.issue(folder / f"{number}.pem", name(number))
    for layout in ("sites", "one folder"):
        few, many = [await measure(run, layout, *each) for each in folders.items()]
        for step in few:
            judge(run, f"{layout}, {step}", few[step], many[step])


def name(number: int) -> str:
    return f"site{number}.test"


async def measure(run: Run, layout: str, count: int, folder: Path) -> dict[str, Cost]:
    paths = sorted(folder.iterdir()) if layout == "sites" else [folder]
    sites = "".join(f'[[site]]\ncert = "{path}"\nto = "http://127.0.0.1:8000"\n' for path in paths)
    server = Server(run)

    async def cost(step: Awaitable[object], cpu_before: float) -> Cost:
        start = time.monotonic()
        await step
        seconds = time.monotonic() - start
        return Cost(seconds, server.cpu_seconds() - cpu_before, server.memory())

    costs = {"start": await cost(server.start(f"{LISTEN}workers = 2\n{sites}"), 0)}
    if (loaded := await server.metric("certificates")) != count:
        raise RuntimeError(f"{loaded} certificates of {count} are in force")
    costs["reload"] = await cost(server.reload(), server.cpu_seconds())
    costs["renewal"] = await cost(renew(server, folder, count // 2), server.cpu_seconds())
    idle = await cost(asyncio.sleep(5), server.cpu_seconds())
    say(f"{layout}: watching {count} takes {idle.cpu_seconds / idle.seconds:.1%} of a core")
    await server.kill()
    return costs


async def renew(server: Server, folder: Path, number: int) -> None:
    """Replaces one file, and waits until a client gets the new certificate."""
    text = "changed files are loaded"
    before = server.count(text)
    certificate = keys.issue(folder / f"{number}.pem", name(number))
    await until("the renewal", lambda: server.count(text) > before)
    tls = await Tls.open(Endpoint(name=name(number)))
    if tls.ssl.getpeercert(True) != certificate:
        raise RuntimeError("the old certificate is still served")
    tls.close()


def judge(run: Run, what: str, few: Cost, many: Cost) -> None:
    times = f"{few.seconds:.2f} s for {FEW}, {many.seconds:.2f} s for {MANY}"
    run.judge(what, times, f"under {MOST_SECONDS} s", many.seconds < MOST_SECONDS)
    cpu, memory = many.cpu_seconds / few.cpu_seconds, many.memory / few.memory
    figure = f"CPU {few.cpu_seconds:.2f} -> {many.cpu_seconds:.2f} s ({cpu:.1f} times), "
    figure += f"memory {mib(few.memory)} -> {mib(many.memory)} ({memory:.1f} times)"
    run.judge(what, figure, f"at most {MOST_GROWTH:.0f} times", max(cpu, memory) <= MOST_GROWTH)
