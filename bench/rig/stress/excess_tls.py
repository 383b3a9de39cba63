"""Limits on connections, handshakes and records, over TCP and QUIC."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial

from aioquic.quic.connection import QuicConnection

from ..processes import KIB
from .capped import CONNECTIONS, HANDSHAKES, SIGNATURES, still_serves
from .client import Client
from .excess import Excess, Stopwatch, first_answer, send
from .http3 import Http3, configuration
from .job import Job
from .load import connect
from .overload import RSA_SITE
from .tls import LOCAL, WEB_SITE, Endpoint, Tls, client_hello

INTERNAL_ERROR, DECODE_ERROR = "alert 80", "alert 50"
HANDSHAKE, APPLICATION_DATA = 22, 23
RECORD_BYTES = 16 * KIB
BURST = SIGNATURES * 7 // 4  # more than can be queued, and fewer than may be in flight


def all_of_them() -> Iterator[Excess]:
    yield Excess("a hello of 128 KiB", DECODE_ERROR, partial(send_hello, 128 * KIB))
    yield Excess("a record of 20 KiB", "TLSV1_ALERT_RECORD_OVERFLOW", send_long_record)
    what = f"{4 * HANDSHAKES} handshakes that stall in a hello of 60 KiB"
    yield Excess(what, "the oldest closed", stall_handshakes)
    yield Excess(f"{BURST} RSA-4096 hellos at once", INTERNAL_ERROR, queue_signatures)
    what = f"over {CONNECTIONS} connections, on TLS, plain HTTP and QUIC"
    yield Excess(what, f"{INTERNAL_ERROR}, 503, QUIC error 0x107", fill_connections)
    yield Excess(
        f"{2 * HANDSHAKES} QUIC handshakes left unproved", "Retry", abandon_quic_handshakes
    )


def record(kind: int, body: bytes) -> bytes:
    return bytes([kind, 3, 3]) + len(body).to_bytes(2) + body


def blank_hello(size: int) -> bytes:
    message = b"\x01" + size.to_bytes(3) + bytes(size)
    starts = range(0, len(message), RECORD_BYTES)
    return b"".join(record(HANDSHAKE, message[at : at + RECORD_BYTES]) for at in starts)


async def send_hello(size: int, _: Stopwatch) -> str:
    """Its end never comes, so only its size can be what is refused."""
    with await LOCAL.connect() as sock:
        await send(sock, blank_hello(size)[:-1])
        return await first_answer(sock)


async def send_long_record(_: Stopwatch) -> str:
    tls = await Tls.open(LOCAL)
    try:
        await send(tls.socket, record(APPLICATION_DATA, bytes(20 * KIB)))
        return repr(await tls.read())
    except ssl.SSLError as error:
        return error.reason
    finally:
        tls.reset()


async def stall_handshakes(watch: Stopwatch) -> str:
    hello = blank_hello(60 * KIB)[:-1]
    with ExitStack() as stack:
        socks = []
        for _ in range(4 * HANDSHAKES):
            socks.append(stack.enter_context(await LOCAL.connect()))
            await send(socks[-1], hello)
        watch.restart()
        oldest = {await first_answer(sock) for sock in socks[:HANDSHAKES]}
        watch.stop()
        if not await still_serves(watch.server):
            return "a real client locked out"
    evicted = await watch.server.metric("handshake_failures_total", "evicted")
    is_right = oldest == {"closed"} and evicted >= 3 * HANDSHAKES
    return "the oldest closed" if is_right else f"{oldest}, {evicted} evicted"


async def queue_signatures(watch: Stopwatch) -> str:
    hello = client_hello(RSA_SITE)
    with ExitStack() as stack:
        socks = [stack.enter_context(await LOCAL.connect()) for _ in range(BURST)]
        watch.restart()
        for sock in socks:
            await send(sock, hello)
        answers = [asyncio.create_task(first_answer(sock)) for sock in socks]
        for answer in asyncio.as_completed(answers):
            if await answer == INTERNAL_ERROR and not watch.end:
                watch.stop()
    counted = await watch.server.metric("handshake_failures_total", "signing_queue_full")
    refused = sum(answer.result() == INTERNAL_ERROR for answer in answers)
    return INTERNAL_ERROR if refused == counted > 0 else f"{refused} refused, {counted} counted"


async def fill_connections(watch: Stopwatch) -> str:
    """With tunnels that have carried data, as an idle connection would make room."""
    clients: list[Client] = [await connect("tunnel")]
    try:
        await clients[0].exchange(Job())
        session = clients[0].session()
        with suppress(ssl.SSLError):
            while len(clients) <= CONNECTIONS:
                clients.append(await connect("tunnel", session=session))
                await clients[-1].exchange(Job(down=1))
        if not 0.99 * CONNECTIONS < len(clients) <= CONNECTIONS:
            return f"{len(clients)} admitted"
        watch.restart()
        answers = [await greet(LOCAL, client_hello(WEB_SITE))]
        answers.append(await greet(Endpoint(port=80), b"GET / HTTP/1.1\r\nhost: web.test\r\n\r\n"))
        try:
            # With several sites, the refusal comes only once the hello has named one.
            clients.append(quic := await Http3.open(LOCAL))
            await asyncio.wait_for(quic.wait_closed(), 2)
            answers.append(f"QUIC error {quic.close_code:#x}")
        except ConnectionError as error:
            answers.append(str(error))
        watch.stop()
        return (
            ", ".join(answers) if (await clients[0].exchange(Job())).is_good else "open ones fail"
        )
    finally:
        for client in clients:
            client.reset()
        while await watch.server.metric("open_connections") > CONNECTIONS / 2:
            await asyncio.sleep(0.1)


async def greet(at: Endpoint, greeting: bytes) -> str:
    with await at.connect() as sock:
        await send(sock, greeting)
        return await first_answer(sock)


async def abandon_quic_handshakes(watch: Stopwatch) -> str:
    """Each sends its first datagram, and no more. None may get over three times as much back."""
    loop, retries = asyncio.get_running_loop(), 0
    with ExitStack() as stack:
        hellos = []
        for _ in range(2 * HANDSHAKES):
            quic = QuicConnection(configuration=configuration(WEB_SITE))
            quic.connect((LOCAL.host, LOCAL.port), now=0)
            datagrams = [datagram for datagram, _ in quic.datagrams_to_send(now=0)]
            hellos.append((stack.enter_context(await LOCAL.connect(socket.SOCK_DGRAM)), datagrams))
        allowances = []
        for sock, datagrams in hellos:
            watch.restart()
            sent = sum(map(sock.send, datagrams))
            answer = await loop.sock_recv(sock, 64 * KIB)
            retries += answer[0] & 0xB0 == 0xB0  # RFC 9000, section 17.2.5
            allowances.append(3 * sent - len(answer))
        watch.stop()
        await asyncio.sleep(3)  # in which the server would send its flights again
        if any(unread(sock) > left for (sock, _), left in zip(hellos, allowances, strict=True)):
            return "over three times the bytes"
    counted = await watch.server.metric("quic_retries_total")
    return "Retry" if counted >= retries >= HANDSHAKES else f"{retries} retries, {counted} counted"


def unread(sock: socket.socket) -> int:
    total = 0
    with suppress(BlockingIOError):
        while True:
            total += len(sock.recv(64 * KIB))
    return total
