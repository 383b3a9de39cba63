"""What a client asks for, in terms from which both ends know every byte."""

import random
from dataclasses import dataclass, field
from typing import Self

POOL = random.Random(0).randbytes(8 << 20)  # every body is a slice of this
Headers = list[tuple[str, str]]


class Wrong(Exception):
    """A wrong byte, or something cut short that looks whole. Nothing excuses it."""


class Cut(Exception):
    """The client has come to the point where it was to break off."""


class Unprocessed(ConnectionError):
    """A GOAWAY said that the server has not seen this request, so it is safe to send again."""


@dataclass
class Job:
    """`up` bytes from `offset` go to the backend, and then `down` bytes come back."""

    offset: int = 0
    up: int = 0
    down: int = 1024
    pause_ms: int = 0  # the backend's, before it reads and at a point in its answer
    chunked: int = 0  # 1 if neither body has a stated length
    prefix: str = ""  # chooses a route
    is_file: bool = False
    cut_at: int | None = None  # counts the bytes up, and then those down
    extra: Headers = field(default_factory=list)

    @classmethod
    def parse(cls, path: str) -> Self:
        offset, up, down, pause_ms, chunked = map(int, path.split("/")[-5:])
        return cls(offset, up, down, pause_ms, chunked)

    @property
    def path(self) -> str:
        if self.is_file:
            return "/files/pool"
        return f"{self.prefix}/{self.offset}/{self.up}/{self.down}/{self.pause_ms}/{self.chunked}"

    @property
    def method(self) -> str:
        return "POST" if self.up else "GET"

    def headers(self) -> Headers:
        if self.is_file:
            return [("range", f"bytes={self.offset}-{self.offset + self.down - 1}"), *self.extra]
        has_length = self.up and not self.chunked
        return ([("content-length", str(self.up))] if has_length else []) + self.extra

    def fields(self, name: str) -> Headers:
        """The head for HTTP/2 and 3."""
        start = [(":method", self.method), (":scheme", "https"), (":authority", name)]
        return [*start, (":path", self.path), *self.headers()]

    @property
    def cuts_upload(self) -> bool:
        return self.cut_at is not None and self.cut_at < self.up

    def upload(self) -> bytes:
        """As much as is to be sent."""
        return POOL[self.offset : self.offset + self.up][: self.cut_at]


@dataclass
class Body:
    """Checks a body as it comes."""

    offset: int
    size: int
    cut_at: int | None = None
    seen: int = 0

    def take(self, data: bytes | bytearray) -> None:
        if self.seen + len(data) > self.size or not POOL.startswith(data, self.offset + self.seen):
            raise Wrong(f"a wrong byte among {len(data)} after {self.seen} of {self.size}")
        self.seen += len(data)
        if self.cut_at is not None and self.seen >= self.cut_at:
            raise Cut

    def end(self) -> None:
        """Its framing says that it is whole."""
        if self.seen != self.size:
            raise Wrong(f"{self.seen} bytes of {self.size} look whole")


class Response:
    """Checks the body of a response, unless its status is an error."""

    def __init__(self, job: Job, status: int = 0) -> None:
        self.status = status
        self.headers: dict[str, str] = {}
        self.body = Body(job.offset, job.down, None if job.cut_at is None else job.cut_at - job.up)

    @property
    def is_good(self) -> bool:
        return self.status in (200, 206)

    def take_head(self, fields: list[tuple[bytes, bytes]]) -> None:
        self.headers |= {name.decode(): value.decode() for name, value in fields}
        self.status = int(self.headers.get(":status", self.status))

    def take(self, data: bytes | bytearray) -> None:
        if self.is_good:
            self.body.take(data)

    def end(self) -> Self:
        if self.is_good:
            self.body.end()
        return self
