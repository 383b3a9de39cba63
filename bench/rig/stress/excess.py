"""One way to exceed a limit, and the refusal that the manual promises for it."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from .servers import Server

REQUEST_BYTES = 4096  # the largest body on the route `/small/`
TIME_LIMIT = 2  # seconds, for each that is tested
ALERT = 21


@dataclass
class Stopwatch:
    """Times the refusal, apart from any work that leads up to the limit."""

    server: Server
    start: float = field(default_factory=time.monotonic)
    end: float | None = None

    def restart(self) -> None:
        self.start = time.monotonic()

    def stop(self) -> None:
        self.end = time.monotonic()


@dataclass
class Excess:
    what: str
    refusal: str
    commit: Callable[[Stopwatch], Awaitable[str]]  # returns what came of it
    wait: int = 0  # for a limit on time


async def send(sock: socket.socket, data: bytes) -> None:
    with suppress(ConnectionError):
        await asyncio.get_running_loop().sock_sendall(sock, data)


async def first_answer(sock: socket.socket) -> str:
    """What comes first on a connection that has had no handshake."""
    data = b""
    with suppress(ConnectionResetError):
        data = await asyncio.get_running_loop().sock_recv(sock, 64)
    if data.startswith(b"HTTP/"):
        return data.split()[1].decode()
    if not data:
        return "closed"
    return f"alert {data[6]}" if data[0] == ALERT else "accepted"
