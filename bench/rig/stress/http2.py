"""An HTTP/2 client (RFC 9113). The h2 package cannot finish its streams after a GOAWAY."""

import asyncio
import struct
from contextlib import suppress

import hpack

from .client import Stream, TcpClient
from .job import Cut, Job, Response, Unprocessed
from .tls import Tls

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS = range(5)
PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(6, 10)
END_STREAM, ACK, END_HEADERS = 1, 1, 4
CANCEL, INITIAL_WINDOW_SIZE = 8, 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_BYTES, FIRST_WINDOW, STREAM_WINDOW, WIDE_WINDOW = 1 << 14, 65535, 1 << 18, 1 << 30


def frame(kind: int, flags: int = 0, stream: int = 0, body: bytes = b"") -> bytes:
    return len(body).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + body


class Http2(TcpClient):
    has_streams = True

    def __init__(self, tls: Tls) -> None:
        super().__init__(tls)
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.streams: dict[int, Stream] = {}
        self.next_id, self.first_credit, self.credit = 1, FIRST_WINDOW, {0: FIRST_WINDOW}
        self.changed = asyncio.Event()
        self.goaway_code: int | None = None
        settings = frame(SETTINGS, body=struct.pack("!HI", INITIAL_WINDOW_SIZE, STREAM_WINDOW))
        tls.ssl.write(PREFACE + settings + frame(WINDOW_UPDATE, body=WIDE_WINDOW.to_bytes(4)))
        self.reading = asyncio.create_task(self.read_frames())

    def head(self, job: Job) -> tuple[int, bytes]:
        """A new stream's ID, and the frames that open it."""
        number, self.next_id = self.next_id, self.next_id + 2
        block, frames = self.encoder.encode(job.fields(self.tls.name), huffman=False), b""
        for start in range(0, len(block), FRAME_BYTES):
            flags = END_HEADERS if start + FRAME_BYTES >= len(block) else 0
            flags |= 0 if start or job.up else END_STREAM
            kind = CONTINUATION if start else HEADERS
            frames += frame(kind, flags, number, block[start : start + FRAME_BYTES])
        return number, frames

    async def exchange(self, job: Job) -> Response:
        if not self.is_usable:
            raise ConnectionError("the connection has ended")
        number, head = self.head(job)
        stream = self.streams[number] = Stream(Response(job))
        self.credit[number] = self.first_credit
        try:
            # If a write fails, the reader learns why: a GOAWAY may have come first.
            with suppress(OSError):
                await self.tls.write(head)
                await self.upload(number, job)
            if job.cuts_upload:
                raise Cut
            return await stream.result()
        except Cut:
            with suppress(OSError):
                await self.tls.write(frame(RST_STREAM, 0, number, CANCEL.to_bytes(4)))
            raise
        finally:
            del self.streams[number], self.credit[number]

    async def upload(self, number: int, job: Job) -> None:
        rest = memoryview(job.upload())
        while rest and not self.streams[number].done.is_set():
            size = min(len(rest), FRAME_BYTES, self.credit[0], self.credit[number])
            if size <= 0:
                self.changed.clear()
                await self.changed.wait()
                continue
            self.credit[0] -= size
            self.credit[number] -= size
            piece, rest = bytes(rest[:size]), rest[size:]
            flags = 0 if rest or job.cuts_upload else END_STREAM
            await self.tls.write(frame(DATA, flags, number, piece))

    async def read_frames(self) -> None:
        buffer, error = b"", OSError("the server closed the connection")
        try:
            while data := await self.tls.read():
                buffer += data
                while len(buffer) >= (end := 9 + int.from_bytes(buffer[:3])):
                    kind, flags, number = struct.unpack("!BBI", buffer[3:9])
                    body, buffer = buffer[9:end], buffer[end:]
                    if answer := self.take(kind, flags, number, body):
                        with suppress(OSError):
                            await self.tls.write(answer)
                self.changed.set()
        except OSError as cause:
            error = cause
        self.fail_all(error)

    def take(self, kind: int, flags: int, number: int, body: bytes) -> bytes:
        """Returns the frames that answer it."""
        stream, is_last = self.streams.get(number), bool(flags & END_STREAM)
        if kind == HEADERS:
            fields = self.decoder.decode(body, raw=True)
            if stream:
                stream.response.take_head([(name, value) for name, value in fields])
                stream.take(b"", is_last)
        elif kind == DATA and body:
            more = len(body).to_bytes(4)
            if stream:
                stream.take(body, is_last)
            owners = [0, number] if stream and not stream.done.is_set() else [0]
            return b"".join(frame(WINDOW_UPDATE, 0, owner, more) for owner in owners)
        elif kind == DATA and stream:
            stream.take(b"", is_last)
        elif kind == RST_STREAM and stream:
            stream.fail(ConnectionResetError(f"RST_STREAM {int.from_bytes(body)}"))
        elif kind == WINDOW_UPDATE and number in self.credit:
            self.credit[number] += int.from_bytes(body)
        elif kind == GOAWAY:
            self.take_goaway(*struct.unpack("!II", body[:8]))
        elif kind == PING and not flags & ACK:
            return frame(PING, ACK, 0, body)
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack("!HI", body))
            change = settings.get(INITIAL_WINDOW_SIZE, self.first_credit) - self.first_credit
            self.first_credit += change
            self.credit |= {number: self.credit[number] + change for number in self.streams}
            return frame(SETTINGS, ACK)
        return b""

    def take_goaway(self, last: int, code: int) -> None:
        self.is_usable, self.goaway_code = False, code
        for number, stream in self.streams.items():
            if code:
                stream.fail(ConnectionError(f"GOAWAY {code}"))
            elif number > last:
                stream.fail(Unprocessed())

    def fail_all(self, error: OSError) -> None:
        self.is_usable = False
        for stream in self.streams.values():
            stream.fail(error)
        self.changed.set()

    async def close(self) -> None:
        self.reading.cancel()
        self.tls.close()

    def reset(self) -> None:
        self.reading.cancel()
        self.fail_all(ConnectionAbortedError("reset by this client"))
        super().reset()
