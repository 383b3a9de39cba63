"""What clients of all protocols have in common."""

import asyncio
import ssl
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from aioquic.tls import SessionTicket

from .job import Cut, Job, Response, Wrong
from .tls import Tls

Session = ssl.SSLSession | SessionTicket | None


class Client(ABC):
    """One connection. A failure that the client can see is an OSError."""

    is_usable = True  # until the server says that it takes no more
    has_streams = False

    @abstractmethod
    async def exchange(self, job: Job) -> Response: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def session(self) -> Session: ...

    @abstractmethod
    def was_resumed(self) -> bool: ...


class TcpClient(Client):
    def __init__(self, tls: Tls) -> None:
        self.tls = tls

    async def close(self) -> None:
        self.tls.close()

    def reset(self) -> None:
        self.is_usable = False
        self.tls.reset()

    def session(self) -> Session:
        return self.tls.ssl.session

    def was_resumed(self) -> bool:
        return self.tls.ssl.session_reused


@dataclass
class Stream:
    """A response under way on HTTP/2 or 3."""

    response: Response
    error: Exception | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self, data: bytes, is_last: bool) -> None:
        if self.done.is_set():
            return
        try:
            self.response.take(data)
            if is_last:
                self.response.end()
                self.done.set()
        except (Wrong, Cut) as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        if not self.done.is_set():
            self.error = error
            self.done.set()

    async def result(self) -> Response:
        await self.done.wait()
        if self.error:
            raise self.error
        return self.response
