"""A crowd from one address, and a client from another that is to be served beside it."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..isolation import FOLDER
from ..processes import KIB, MIB, shell
from . import keys
from .job import POOL, Job
from .load import fetch
from .run import until
from .servers import Service
from .tls import WEB_SITE, Endpoint

ALPN = {"HTTP/1.1": "http/1.1", "HTTP/2": "h2", "HTTP/3": "h3"}
SMALL, GATHERED, LARGE = KIB, 64 * KIB, 8 * MIB  # the origin's files
OTHER = Endpoint(source="127.0.0.2")
ORIGIN = "http://127.0.0.1:8100"


class FileJob(Job):
    """For bench/origin, whose files are the start of the pool."""

    @property
    def path(self) -> str:
        return f"/{self.down}"


def prepare() -> None:
    """Smaller socket buffers fill sooner, and spare the machine. They are this namespace's own."""
    shell("ip link set lo mtu 1500")
    for name in ("tcp_rmem", "tcp_wmem"):
        Path("/proc/sys/net/ipv4", name).write_text(f"4096 {32 * KIB} {128 * KIB}")
    (FOLDER / "origin").mkdir()
    for size in (SMALL, GATHERED, MIB, LARGE):
        (FOLDER / f"origin/{size}").write_bytes(POOL[:size])
    (FOLDER / "ca.pem").write_bytes(keys.authority())


def site(name: str, settings: str) -> str:
    keys.issue(FOLDER / f"{name}.pem", name)
    return f'[[site]]\ncert = "{name}.pem"\n{settings}\n'


def origin(protocol: str = "http", port: int = 8100) -> Service:
    """It listens long before a server that is started after it."""
    argv = ["origin", protocol, f"127.0.0.1:{port}", str(FOLDER / "origin")]
    return Service(f"origin{port}").spawn(argv)


def load(mode: str, protocol: str, target: str, flags: str, name: str = WEB_SITE) -> list[str]:
    return ["load", mode, "127.0.0.1:443", f"https://{name}{target}", f"--ca={FOLDER}/ca.pem",
            f"--expect={FOLDER}/origin/{SMALL}", f"--alpn={ALPN[protocol]}", *flags.split()]


@dataclass
class Crowd:
    protocol: str
    target: str
    flags: str
    name: str = WEB_SITE
    started: int = 0  # streams, once it has gone

    @asynccontextmanager
    async def arriving(self) -> AsyncIterator[Callable[[], bool]]:
        """Yields what tells whether all have come. They give way to all else on the machine."""
        argv = load("crowd", self.protocol, self.target, f"--window=1 {self.flags}", self.name)
        with Service(f"crowd{time.monotonic_ns()}").spawn(["nice", *argv]) as crowd:
            yield lambda: bool(crowd.count("paused") or crowd.is_gone)
            report = await asyncio.to_thread(crowd.finish, "paused", line=b"\n")
        self.started = int(re.findall(r"(\d+) succeeded", report)[0])

    @asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        async with self.arriving() as has_come:
            await until("the crowd", has_come)
            await asyncio.sleep(1)
            yield


async def visits(protocol: str, rate: int, until_done: Awaitable[object], at: Endpoint = OTHER,
                 job: Job | None = None) -> list[float]:
    """The sorted times of new clients, each from when it was due. One that fails takes for ever."""
    async def visit(due: float) -> float:
        with suppress(OSError):
            async with asyncio.timeout(2):
                if (await fetch(protocol, job or FileJob(), at)).is_good:
                    return time.monotonic() - due
        return math.inf

    end, start = asyncio.ensure_future(until_done), time.monotonic()
    tasks: list[asyncio.Task[float]] = []
    while not end.done():
        tasks.append(asyncio.create_task(visit(start + len(tasks) / rate)))
        await asyncio.sleep(start + len(tasks) / rate - time.monotonic())
    await end
    return sorted(await asyncio.gather(*tasks))
