"""Clients that keep within every limit, and make the server hold all that it will for them."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..processes import KIB, MIB, shell
from . import capped
from .cap import CAP
from .client import Client, Session, TcpClient
from .http1 import Http1, Passage
from .http2 import Http2
from .http3 import Http3
from .job import Job
from .load import connect
from .run import Run, mib
from .servers import Backend, Server, sites

LARGE = Job(down=4 * MIB)
FILE = replace(LARGE, is_file=True)
LONG_FIELDS = [(f"x-{number}", "x" * 2 * KIB) for number in range(30)]
STREAMS, FILL_SECONDS = 100, 0.2
FEW = 80  # connections with streams, each of which takes a descriptor and buffers of the kernel
# From docs/overload.md: what a connection can hold, and `limits.connections` for a given memory.
BOUNDS = {"TCP": 272 * KIB, "tunnel": 512 * KIB, "HTTP/1.1": 512 * KIB}
FITTING = (CAP - 32 * MIB) // max(BOUNDS.values())


@dataclass
class Hoard:
    what: str
    protocol: str
    begin: Callable[[Client], Awaitable[None]]

    @property
    def bound(self) -> int | None:
        """Without one, `limits.requests` must keep the server under the cap, by default."""
        return BOUNDS.get(self.protocol)

    @property
    def connections(self) -> int:
        return FITTING if self.bound else FEW


async def main(run: Run) -> None:
    capped.describe_cap(run)
    # Smaller socket buffers fill sooner, and spare the machine. They are this namespace's own.
    shell("ip link set lo mtu 1500")
    Path("/proc/sys/net/ipv4/tcp_rmem").write_text(f"4096 {128 * KIB} {128 * KIB}")
    Path("/proc/sys/net/ipv4/tcp_wmem").write_text(f"4096 {32 * KIB} {32 * KIB}")
    download, file = partial(leave_unread, LARGE), partial(leave_unread, FILE)
    after_long_head = partial(leave_unread, replace(LARGE, extra=LONG_FIELDS))
    for hoard in (
        Hoard("TCP, stalled both ways", "TCP", stall_both_ways),
        Hoard("Tunnels, stalled both ways", "tunnel", stall_both_ways),
        Hoard("HTTP/1.1, unread downloads after heads of 60 KiB", "HTTP/1.1", after_long_head),
        Hoard("HTTP/1.1, unread files", "HTTP/1.1", file),
        Hoard("HTTP/1.1, unfinished heads of 60 KiB", "HTTP/1.1", leave_head_open),
        Hoard("HTTP/2, 100 unread downloads each", "HTTP/2", download),
        Hoard("HTTP/2, 100 unread files each", "HTTP/2", file),
        Hoard("HTTP/3, 100 unread downloads each", "HTTP/3", download),
        Hoard("HTTP/3, 100 unread files each", "HTTP/3", file),
    ):
        backend = await Backend().start()
        config = f"[timeouts]\nrequest_head = 60\n{sites([backend])}"
        server = await capped.start(run, config, FITTING if hoard.bound else None)
        await judge(run, server, hoard)
        await server.kill()
        await backend.kill()


async def judge(run: Run, server: Server, hoard: Hoard) -> None:
    clients: list[Client] = []
    empty = server.memory()
    each, peak, step = 0.0, 0, hoard.connections // 28 if hoard.bound else 1
    with suppress(OSError):  # it has refused one, or has been killed
        session = await first_session(hoard.protocol)
        while len(clients) < hoard.connections and peak <= CAP:
            async with asyncio.timeout(20):
                opening = (connect(hoard.protocol, session=session) for _ in range(step))
                clients += await asyncio.gather(*opening)
                await asyncio.gather(*map(hoard.begin, clients[-step:]))
            each, peak = (server.memory() - empty) / len(clients), server.memory("VmHWM")
        await asyncio.sleep(2)
        each, peak = (server.memory() - empty) / len(clients), server.memory("VmHWM")
    for client in clients:
        if isinstance(client, Http3):
            await client.close()
        client.reset()
    await asyncio.sleep(1)
    if not capped.is_within_cap(server):
        is_met, end = False, "killed at the cap" if server.is_gone else "at the cap"
    elif len(clients) < hoard.connections:
        is_met, end = False, "a client failed before any limit"
    elif not hoard.bound and each * capped.CONNECTIONS > CAP and not await has_refused(server):
        is_met, end = False, f"about {(CAP - empty) / each:.0f} would reach the cap"
    else:
        is_met = each <= (hoard.bound or CAP) and await capped.still_serves(server)
        end = f"peak {mib(peak)}"
    figure = f"{end}; {len(clients)} connections of {each / KIB:.0f} KiB"
    target = f"at most {hoard.bound // KIB} KiB each, " if hoard.bound else ""
    run.judge(hoard.what, figure, f"{target}under {mib(CAP)}, and serves afterwards", is_met)


async def has_refused(server: Server) -> bool:
    return await server.metric("refused_requests_total") > 0


async def first_session(protocol: str) -> Session:
    client = await connect(protocol)
    await client.exchange(Job())
    session = client.session()
    await client.close()
    return session


async def leave_unread(job: Job, client: Client) -> None:
    if isinstance(client, TcpClient):
        client.tls.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * KIB)
    if isinstance(client, Passage):
        await client.tls.write(f"{job.path}\n".encode())
    elif isinstance(client, Http1):
        await client.tls.write(client.head(job))
    elif isinstance(client, Http2):
        client.reading.cancel()
        await client.tls.write(b"".join(client.head(job)[1] for _ in range(STREAMS)))
    elif isinstance(client, Http3):
        client.stop_reading()
        for _ in range(STREAMS):
            client.begin(job)
        client.transmit()
    await asyncio.sleep(FILL_SECONDS)
    if isinstance(client, Passage | Http1):
        # The backend is ahead by now, so making room draws as much as the server takes at once.
        is_refused = (await client.tls.read()).startswith(b"HTTP/1.1 503")
        while not is_refused and client.tls.incoming.pending < 96 * KIB:
            await client.tls.fill()
        client.tls.incoming.read()


async def stall_both_ways(client: Client) -> None:
    """The backend reads no more while it waits to write."""
    await leave_unread(LARGE, client)
    if isinstance(client, Passage):
        with suppress(TimeoutError):
            await asyncio.wait_for(client.tls.write(bytes(MIB)), FILL_SECONDS)


async def leave_head_open(client: Client) -> None:
    if isinstance(client, Http1):
        await client.tls.write(b"GET / HTTP/1.1\r\nx-long: " + b"x" * 60 * KIB)
