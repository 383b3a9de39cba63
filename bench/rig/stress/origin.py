"""A backend, as a process of its own: `origin NAME ADDRESS HTTP_PORT TCP_PORT WORKERS`.

It checks what it gets, and prints a line for each fault. On TCP and in a tunnel, a job is
its path on a line and then its bytes, and an empty line asks for a clean close.
"""

import asyncio
import signal
import socket
import struct
import sys
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Awaitable, Callable

import h11

from .job import POOL, Body, Job, Wrong

PIECE = 16 << 10
WORKERS = asyncio.Semaphore(int(sys.argv[5]))  # a request holds one from its head to its answer
Service = Callable[[StreamReader, StreamWriter], Awaitable[None]]


async def main(address: str, http_port: int, tcp_port: int) -> None:
    http = socket.create_server((address, http_port), backlog=4096)
    tcp = socket.create_server((address, tcp_port), backlog=4096)
    reset_on_close(tcp, True)  # accepted sockets inherit it
    # It stops between two small responses. One that has begun could not be had from another backend.
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, signal.raise_signal, signal.SIGSTOP)
    async with await listen(http, serve_http), await listen(tcp, serve_stream):
        print("ready", flush=True)
        await asyncio.Event().wait()


async def listen(listener: socket.socket, service: Service) -> asyncio.Server:
    async def serve(reader: StreamReader, writer: StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        writer.transport.set_write_buffer_limits(0)
        try:
            await service(reader, writer)
        except Wrong as wrong:
            print(f"at the backend's port {listener.getsockname()[1]}: {wrong}", flush=True)
        except (OSError, h11.RemoteProtocolError):
            pass  # cut off, and plainly so
        finally:
            writer.close()

    return await asyncio.start_server(serve, sock=listener, backlog=4096, limit=PIECE)


def reset_on_close(sock: socket.socket, is_on: bool) -> None:
    """A stream has no framing, so a backend that is killed must not end it with a FIN."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_on, 0))


async def serve_http(reader: StreamReader, writer: StreamWriter) -> None:
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)

    async def next_event() -> object:
        while (event := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await reader.read(4 * PIECE))
        return event

    while isinstance(request := await next_event(), h11.Request):
        if (b"upgrade", b"websocket") in request.headers:
            reset_on_close(writer.get_extra_info("socket"), True)
            writer.write(b"HTTP/1.1 101 \r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
            return await serve_stream(reader, writer, is_tunnel=True)
        # The server asks for `/` when it suspects that a backend is silent.
        job = Job(down=0) if request.target == b"/" else Job.parse(request.target.decode())
        async with WORKERS:
            await asyncio.sleep(job.pause_ms / 1000)
            body = Body(job.offset, job.up)
            while isinstance(event := await next_event(), h11.Data):
                body.take(event.data)
            body.end()
            headers = [("x-backend", sys.argv[1])]
            headers += [] if job.chunked else [("content-length", str(job.down))]
            writer.write(http.send(h11.Response(status_code=200, headers=headers)))
            async for piece in pieces(job, writer):
                writer.write(http.send(h11.Data(piece)))
            writer.write(http.send(h11.EndOfMessage()))
        http.start_next_cycle()


async def serve_stream(reader: StreamReader, writer: StreamWriter, is_tunnel: bool = False) -> None:
    while (line := await reader.readline()).strip():
        job = Job.parse(line.decode())
        await asyncio.sleep(job.pause_ms / 1000)
        body = Body(job.offset, job.up)
        while data := await reader.read(job.up - body.seen):
            body.take(data)
        if is_tunnel and body.seen < job.up:
            return  # a WebSocket marks its own end, so a FIN claims nothing
        body.end()
        async for piece in pieces(job, writer):
            writer.write(piece)
    reset_on_close(writer.get_extra_info("socket"), False)


async def pieces(job: Job, writer: StreamWriter) -> AsyncIterator[bytes]:
    middle, end = job.offset + job.down // 2, job.offset + job.down
    halves = [(job.offset, middle), (middle, end)] if job.pause_ms else [(job.offset, end)]
    for first, last in halves:
        if first != job.offset:
            await asyncio.sleep(job.pause_ms / 1000)
        for start in range(first, last, PIECE):
            yield POOL[start : min(start + PIECE, last)]
            await writer.drain()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
