"""Clients for HTTP/1.1, for tunnels and for plain TCP."""

from contextlib import suppress

import h11

from .client import TcpClient
from .job import Cut, Job, Response, Wrong
from .tls import Tls


class Http1(TcpClient):
    def __init__(self, tls: Tls) -> None:
        super().__init__(tls)
        self.http = h11.Connection(h11.CLIENT)

    def head(self, job: Job) -> bytes:
        headers = [("host", self.tls.name), *job.headers()]
        headers += [("transfer-encoding", "chunked")] if job.up and job.chunked else []
        return self.http.send(h11.Request(method=job.method, target=job.path, headers=headers))

    async def exchange(self, job: Job) -> Response:
        request = self.head(job) + (self.http.send(h11.Data(job.upload())) if job.up else b"")
        if job.cuts_upload:
            await self.tls.write(request)
            raise Cut
        # The server may have answered and closed. If it has not answered, the read fails.
        with suppress(ConnectionError):
            await self.tls.write(request + self.http.send(h11.EndOfMessage()))
        return await self.receive(job)

    async def receive(self, job: Job) -> Response:
        head = await self.next_event()
        if not isinstance(head, h11.Response):
            raise Wrong(f"{head} in place of a response")
        response = Response(job, head.status_code)
        response.take_head(list(head.headers))
        while isinstance(event := await self.next_event(), h11.Data):
            response.take(event.data)
        self.is_usable = self.http.our_state is self.http.their_state is h11.DONE
        if self.is_usable:
            self.http.start_next_cycle()
        return response.end()

    async def next_event(self) -> object:
        has_closed = False
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                data = await self.tls.read()
                has_closed = not data
                self.http.receive_data(data)
        except h11.RemoteProtocolError as error:
            raise (ConnectionError if has_closed else Wrong)(str(error)) from error
        return event


class Passage(TcpClient):
    """A stream of bytes to the backend, on which only close_notify marks a whole end."""

    async def exchange(self, job: Job) -> Response:
        await self.tls.write(f"{job.path}\n".encode() + job.upload())
        if job.cuts_upload:
            raise Cut
        response = Response(job, 200)
        while response.body.seen < job.down and (data := await self.tls.read()):
            response.take(data)
        return response.end()

    async def close(self) -> None:
        await self.tls.write(b"\n")
        if await self.tls.read():
            raise Wrong("bytes that nobody sent")
        self.tls.close()


async def open_tunnel(tls: Tls) -> Passage:
    """The server does not read what follows a WebSocket upgrade, so that need not be frames."""
    http = Http1(tls)
    try:
        await tls.write(http.head(Job(extra=[("connection", "upgrade"), ("upgrade", "websocket")])))
        answer = await http.next_event()
        if not (isinstance(answer, h11.InformationalResponse) and answer.status_code == 101):
            raise ConnectionError(f"no tunnel: {answer}")
    except BaseException:
        tls.reset()
        raise
    return Passage(tls)
