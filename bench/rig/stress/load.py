"""Paced clients of every protocol, and the tally of how they fared."""

import asyncio
import random
import ssl
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from aioquic.tls import SessionTicket

from .client import Client, Session
from .http1 import Http1, Passage, open_tunnel
from .http2 import Http2
from .http3 import Http3
from .job import POOL, Cut, Job, Response, Unprocessed, Wrong
from .tls import LOCAL, TCP_SITE, Endpoint, Tls

PATIENCE = 30  # seconds, after which a request has failed


async def connect(protocol: str, at: Endpoint = LOCAL, session: Session = None) -> Client:
    if protocol == "HTTP/3":
        return await Http3.open(at, session if isinstance(session, SessionTicket) else None)
    session = session if isinstance(session, ssl.SSLSession) else None
    if protocol == "TCP":
        return Passage(await Tls.open(replace(at, name=TCP_SITE), None, session))
    if protocol == "HTTP/2":
        return Http2(await Tls.open(at, "h2", session))
    tls = await Tls.open(at, "http/1.1", session)
    return await open_tunnel(tls) if protocol == "tunnel" else Http1(tls)


async def fetch(protocol: str, job: Job, at: Endpoint = LOCAL) -> Response:
    """On a connection of its own."""
    async with asyncio.timeout(PATIENCE):
        client = await connect(protocol, at)
        try:
            response = await client.exchange(job)
            await client.close()
            return response
        finally:
            client.reset()


def small_job(_protocol: str, dice: random.Random) -> Job:
    """One in three has a body, and so may not be sent twice."""
    up, down = dice.choice([0, 0, dice.randrange(1, 8192)]), dice.randrange(1, 16384)
    offset = dice.randrange(len(POOL) // 2)
    return Job(offset, up, down, dice.choice([0, 0, 0, 20]), dice.randrange(2))


@dataclass
class Failure:
    start: float
    end: float
    needs_backend: bool
    text: str


@dataclass
class Visit:
    """A connection's first answer, and what the one that gave its ticket had."""

    protocol: str
    response: Response
    ticket_from: Response | None
    was_resumed: bool


@dataclass
class Load:
    """Each client stops using a connection on `Connection: close` or GOAWAY.

    It sends again only what a GOAWAY says was not processed.
    """

    protocols: Sequence[str]  # one for each client
    pause: float  # the mean between a client's rounds, in seconds
    lifetimes: Sequence[int]  # of a connection in rounds, picked at random
    make_job: Callable[[str, random.Random], Job] = small_job
    at: Endpoint = LOCAL
    resume_share: float = 0.5
    done: Counter[str] = field(default_factory=Counter)
    checked_bytes: int = 0
    cut: int = 0
    resent: int = 0
    failures: list[Failure] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    is_running: bool = False
    seeds: random.Random = field(default_factory=lambda: random.Random(1))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At the end, requests under way are finished."""
        self.is_running = True
        async with asyncio.TaskGroup() as group:
            for protocol in self.protocols:
                group.create_task(Lane(self, protocol, random.Random(self.seeds.random())).run())
            yield
            self.is_running = False

    def summary(self) -> str:
        return ", ".join(f"{self.done[name]} on {name}" for name in dict.fromkeys(self.protocols))

    def has_served_all(self) -> bool:
        return all(self.done[protocol] for protocol in self.protocols)


@dataclass
class Lane:
    """One client, with one connection at a time."""

    load: Load
    protocol: str
    dice: random.Random
    session: Session = None
    ticket_from: Response | None = None
    unsent: list[Job] = field(default_factory=list)
    is_leaving: bool = False
    opened: float = 0

    async def run(self) -> None:
        while self.load.is_running or self.unsent:
            self.opened = time.monotonic()
            try:
                await self.visit()
            except Wrong as wrong:
                self.load.wrong.append(f"{self.protocol}: {wrong}")
            except OSError as error:
                self.note_failure(self.opened, None, error)
                await self.rest()

    async def visit(self) -> None:
        if self.dice.random() >= self.load.resume_share:
            self.session = self.ticket_from = None
        async with asyncio.timeout(PATIENCE):
            client = await connect(self.protocol, self.load.at, self.session)
        try:
            self.is_leaving = False
            await self.use(client)
            if not self.is_leaving:
                await self.close(client)
        finally:
            client.reset()

    async def use(self, client: Client) -> None:
        first = None
        for _ in range(self.dice.choice(self.load.lifetimes)):
            if not (client.is_usable and (self.load.is_running or self.unsent)):
                break
            count = self.dice.randint(1, 4) if client.has_streams else 1
            jobs = self.unsent or [
                self.load.make_job(self.protocol, self.dice) for _ in range(count)
            ]
            self.unsent = []
            answers = await asyncio.gather(*(self.attempt(client, job) for job in jobs))
            if not first and (first := answers[0]):
                visit = Visit(self.protocol, first, self.ticket_from, client.was_resumed())
                self.load.visits.append(visit)
            await self.rest()
        if first and (session := client.session()):
            self.session, self.ticket_from = session, first

    async def attempt(self, client: Client, job: Job) -> Response | None:
        load, start = self.load, time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE):
                response = await client.exchange(job)
            if not response.is_good:
                raise ConnectionError(f"status {response.status}")
            load.done[self.protocol] += 1
            load.checked_bytes += job.up + job.down
            return response
        except Unprocessed:
            load.resent += 1
            self.unsent.append(job)
        except Cut:
            load.cut += 1
            if not client.has_streams or self.dice.random() < 0.3:
                self.leave(client)
        except Wrong as wrong:
            load.wrong.append(f"{self.protocol} {job.path}: {wrong}")
            self.leave(client)
        except OSError as error:
            if not self.is_leaving:
                self.note_failure(start, job, error)
            if not client.has_streams:
                self.leave(client)
        return None

    async def close(self, client: Client) -> None:
        async with asyncio.timeout(PATIENCE):
            await client.close()

    def leave(self, client: Client) -> None:
        self.is_leaving = True
        client.reset()

    def note_failure(self, start: float, job: Job | None, error: OSError) -> None:
        is_passage = self.protocol in ("TCP", "tunnel")
        start = self.opened if is_passage else start  # it has had its backend since then
        needs_backend = not job.is_file if job else is_passage
        needs_backend &= not isinstance(error, TimeoutError)  # nothing excuses a hang
        text = f"{self.protocol} {job.path if job else 'connection'}: {error!r}"
        self.load.failures.append(Failure(start, time.monotonic(), needs_backend, text))

    async def rest(self) -> None:
        await asyncio.sleep(self.dice.uniform(0, 2 * self.load.pause))
