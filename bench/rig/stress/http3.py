"""An HTTP/3 client, on aioquic."""

import asyncio
import socket
from contextlib import suppress
from typing import Self

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.h3 import events as h3
from aioquic.h3.connection import ErrorCode, H3Connection
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.tls import SessionTicket

from . import keys
from .client import Client, Session, Stream
from .job import Cut, Job, Response, Unprocessed
from .tls import Endpoint


def configuration(name: str, ticket: SessionTicket | None = None) -> QuicConfiguration:
    return QuicConfiguration(
        alpn_protocols=["h3"], server_name=name, cadata=keys.authority(), session_ticket=ticket
    )


class Http3(QuicConnectionProtocol, Client):
    has_streams = True

    def __init__(self, name: str, ticket: SessionTicket | None) -> None:
        self.tickets: list[SessionTicket] = []
        self.quic = QuicConnection(
            configuration=configuration(name, ticket), session_ticket_handler=self.tickets.append
        )
        super().__init__(self.quic)
        self.name, self.http = name, H3Connection(self.quic)
        self.streams: dict[int, Stream] = {}
        self.is_resumed, self.close_code = False, -1

    @classmethod
    async def open(cls, at: Endpoint, ticket: SessionTicket | None = None) -> Self:
        sock = await at.connect(socket.SOCK_DGRAM)
        loop = asyncio.get_running_loop()
        _, self = await loop.create_datagram_endpoint(lambda: cls(at.name, ticket), sock=sock)
        try:
            self.connect((at.host, at.port))
            await self.wait_connected()
        except ConnectionError as error:
            raise ConnectionError(f"QUIC error {self.close_code:#x}") from error
        return self

    def begin(self, job: Job) -> int:
        """Sends a request, and returns its stream's ID."""
        number = self.quic.get_next_available_stream_id()
        fields = [(name.encode(), value.encode()) for name, value in job.fields(self.name)]
        self.http.send_headers(number, fields, end_stream=not job.up)
        if job.up:
            self.http.send_data(number, job.upload(), end_stream=not job.cuts_upload)
        return number

    async def exchange(self, job: Job) -> Response:
        if not self.is_usable or self.quic.is_closing():
            raise ConnectionError("the connection has ended")
        number = self.begin(job)
        stream = self.streams[number] = Stream(Response(job))
        self.transmit()
        try:
            if job.cuts_upload:
                await asyncio.sleep(0.02)  # for some of it to leave
                raise Cut
            return await stream.result()
        except Cut:
            self.cancel(number)
            self.transmit()
            raise
        finally:
            del self.streams[number]

    def stop_reading(self) -> None:
        """It goes on acknowledging, and gives no more credit."""
        self.quic._write_connection_limits = lambda **_: None  # type: ignore[method-assign]

    def cancel(self, number: int) -> None:
        for part in (self.quic.reset_stream, self.quic.stop_stream):
            with suppress(ValueError, ConnectionError):  # that part has ended
                part(number, ErrorCode.H3_REQUEST_CANCELLED)

    def transmit(self) -> None:
        if self._transport and not self._transport.is_closing():
            super().transmit()

    def quic_event_received(self, event: events.QuicEvent) -> None:
        if isinstance(event, events.HandshakeCompleted):
            self.is_resumed = event.session_resumed
        for http_event in self.http.handle_event(event):
            self.take(http_event)
        if isinstance(event, events.ConnectionTerminated):
            self.close_code = event.error_code
            self.end(ConnectionError(f"QUIC error {event.error_code:#x} {event.reason_phrase}"))

    def take(self, event: h3.H3Event) -> None:
        stream = self.streams.get(getattr(event, "stream_id", -1))
        if isinstance(event, h3.GoAwayReceived):
            self.is_usable = False
            for number, unseen in self.streams.items():
                if number >= event.stream_id:
                    unseen.fail(Unprocessed())
        elif stream and isinstance(event, h3.HeadersReceived):
            stream.response.take_head(event.headers)
            stream.take(b"", event.stream_ended)
        elif stream and isinstance(event, h3.DataReceived):
            stream.take(event.data, event.stream_ended)
        elif stream and isinstance(event, h3.ResetReceived):
            # RFC 9114, section 4.1.1: it can overtake the GOAWAY that says the same.
            is_unseen = event.error_code == ErrorCode.H3_REQUEST_REJECTED
            self.is_usable &= not is_unseen
            reset = ConnectionResetError(f"RESET_STREAM {event.error_code:#x}")
            stream.fail(Unprocessed() if is_unseen else reset)

    def end(self, error: OSError) -> None:
        self.is_usable = False
        for stream in self.streams.values():
            stream.fail(error)
        if self._timer:
            self._timer.cancel()
        if self._transport:
            self._loop.call_soon(self._transport.close)

    async def close(self) -> None:  # type: ignore[override]
        self.quic.close(ErrorCode.H3_NO_ERROR)
        self.reset()

    def reset(self) -> None:
        """Unless it was closed first, the server is not told."""
        self.transmit()
        if self._transport:
            self._transport.close()
        self.end(ConnectionAbortedError("reset by this client"))

    def session(self) -> Session:
        return self.tickets[-1] if self.tickets else None

    def was_resumed(self) -> bool:
        return self.is_resumed
