"""Memory and CPU for each connection, with 900 open and with 9,000.

One server holds each number, and they take turns, since the machine's speed drifts.
"""

import asyncio
import resource
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from statistics import median

from .client import Client, Session
from .job import Job
from .load import PATIENCE, connect
from .run import Run, say
from .servers import Backend, Server, sites
from .tls import Endpoint

FEW, MANY = 900, 9_000
TURNS, AT_ONCE = 9, 20
MOST_GROWTH = 1.5


@dataclass
class Crowd:
    """A server, and its clients."""

    server: Server
    protocol: str
    at: Endpoint
    clients: list[Client] = field(default_factory=list)
    session: Session = None

    async def add(self, count: int) -> float:
        """Each resumes a session, which spares the client, and makes one request."""

        async def join(_: int) -> None:
            client = await connect(self.protocol, self.at, self.session)
            await ask(client)
            self.session = self.session or client.session()
            self.clients.append(client)

        return await self.cpu_for_each(count, join)

    async def use(self, turn: int) -> float:
        step = len(self.clients) // FEW
        return await self.cpu_for_each(FEW, lambda n: ask(self.clients[n * step + turn % step]))

    async def cpu_for_each(self, count: int, act: Callable[[int], Awaitable[None]]) -> float:
        before = self.server.cpu_seconds()
        for start in range(0, count, AT_ONCE):
            async with asyncio.timeout(PATIENCE):
                await asyncio.gather(*map(act, range(start, min(start + AT_ONCE, count))))
        return (self.server.cpu_seconds() - before) / count


async def main(run: Run) -> None:
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2 * MANY + 1000:
        raise RuntimeError(f"this needs a limit of {2 * MANY + 1000} descriptors; see `ulimit -Hn`")
    backend = await Backend().start()
    for protocol in ("TCP", "HTTP/1.1", "HTTP/2"):
        few, many = [await start(run, backend, protocol, port) for port in (443, 444)]
        await compare(run, few, many)
        for crowd in (few, many):
            await crowd.server.kill()
            for client in crowd.clients:
                client.reset()
    run.none_of("wrong bytes", backend.faults())


async def start(run: Run, backend: Backend, protocol: str, port: int) -> Crowd:
    config = f'listen = "127.0.0.1:{port}"\nworkers = 1\n{sites([backend])}'
    server = await Server(run, f"server{port}").start(config)
    crowd = Crowd(server, protocol, Endpoint(port=port))
    await crowd.add(2 * AT_ONCE)  # so that buffers and pools are there before the count
    return crowd


async def compare(run: Run, few: Crowd, many: Crowd) -> None:
    say(f"opening {FEW} and {MANY} connections on {few.protocol}")
    empty = few.server.memory(), many.server.memory()
    await many.add(MANY - FEW)
    opening = [(await few.add(FEW // TURNS), await many.add(FEW // TURNS)) for _ in range(TURNS)]
    using = [(await few.use(turn), await many.use(turn)) for turn in range(TURNS)]
    memory = (few.server.memory() - empty[0]) / FEW, (many.server.memory() - empty[1]) / MANY
    judge(run, f"{few.protocol}, bytes for each", [memory], 1)
    judge(run, f"{few.protocol}, µs of CPU to open one", opening, 1e6)
    judge(run, f"{few.protocol}, µs of CPU for a request", using, 1e6)


async def ask(client: Client) -> None:
    if not (await client.exchange(Job())).is_good:
        raise RuntimeError("a request failed")


def judge(run: Run, what: str, turns: list[tuple[float, float]], scale: float) -> None:
    few, many = (scale * median(side) for side in zip(*turns, strict=True))
    ratio = median(many / few for few, many in turns)
    figure = f"{few:.0f} with {FEW}, {many:.0f} with {MANY} ({ratio:.2f} times)"
    run.judge(what, figure, f"at most {MOST_GROWTH} times", 0 < ratio <= MOST_GROWTH)
