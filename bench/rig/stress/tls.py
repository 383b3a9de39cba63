"""A TLS client that, unlike asyncio's, resumes sessions and tells a clean close from a cut."""

import asyncio
import socket
import ssl
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

from . import keys

WEB_SITE, TCP_SITE = "web.test", "tcp.test"
READ_BYTES = 64 << 10


@dataclass(frozen=True)
class Endpoint:
    host: str = "127.0.0.1"
    port: int = 443
    name: str = WEB_SITE
    source: str = ""
    source_ports: Iterator[int] | None = None

    async def connect(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        sock = socket.socket(socket.AF_INET, kind)
        try:
            sock.setblocking(False)
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.source or self.source_ports:
                sock.bind((self.source, next(self.source_ports) if self.source_ports else 0))
            await asyncio.get_running_loop().sock_connect(sock, (self.host, self.port))
        except BaseException:
            sock.close()
            raise
        return sock


LOCAL = Endpoint()


@cache
def context(alpn: str | None) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.load_verify_locations(cadata=keys.authority().decode())
    if alpn:
        made.set_alpn_protocols([alpn])
    return made


def client_hello(name: str) -> bytes:
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context(None).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


class Tls:
    def __init__(
        self, sock: socket.socket, name: str, alpn: str | None, session: ssl.SSLSession | None
    ) -> None:
        self.socket, self.name, self.loop = sock, name, asyncio.get_running_loop()
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.ssl = context(alpn).wrap_bio(self.incoming, self.outgoing, False, name, session)
        self.sending = asyncio.Lock()

    @classmethod
    async def open(
        cls, at: Endpoint, alpn: str | None = None, session: ssl.SSLSession | None = None
    ) -> Self:
        self = cls(await at.connect(), at.name, alpn, session)
        try:
            await self.shake_hands()
        except BaseException:
            self.reset()
            raise
        return self

    async def shake_hands(self) -> None:
        while True:
            try:
                self.ssl.do_handshake()
                return await self.flush()
            except ssl.SSLWantReadError:
                await self.flush()
                await self.fill()

    async def read(self) -> bytes:
        """Empty only after close_notify."""
        while True:
            try:
                return self.ssl.read(READ_BYTES)
            except ssl.SSLWantReadError:
                await self.fill()

    async def write(self, data: bytes) -> None:
        self.ssl.write(data)
        await self.flush()

    async def fill(self) -> None:
        if not (data := await self.loop.sock_recv(self.socket, READ_BYTES)):
            raise ConnectionError("closed without close_notify")
        self.incoming.write(data)

    async def flush(self) -> None:
        async with self.sending:
            await self.loop.sock_sendall(self.socket, self.outgoing.read())

    def close(self) -> None:
        with suppress(OSError):
            self.ssl.unwrap()
        with suppress(OSError):
            self.socket.send(self.outgoing.read())
        self.release()

    def reset(self) -> None:
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.release()

    def release(self) -> None:
        if self.socket.fileno() >= 0:
            self.loop.remove_reader(self.socket)
            self.loop.remove_writer(self.socket)
            self.socket.close()
