"""Limits on the size, the number, the rate and the slowness of requests and frames."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from aioquic.h3.connection import encode_frame

from ..processes import KIB
from . import http2
from .capped import HTTP, REQUESTS
from .excess import REQUEST_BYTES, TIME_LIMIT, Excess, Stopwatch, first_answer
from .http1 import Http1
from .http2 import Http2, frame
from .http3 import Http3
from .job import Job
from .load import connect, fetch
from .tls import LOCAL, Tls

STREAMS, FLOOD = 256, 5000
ENHANCE_YOUR_CALM, REFUSED_STREAM = "GOAWAY 11", "RST_STREAM 7"
EXCESSIVE_LOAD, STREAM_LIMIT_ERROR, FLOW_CONTROL_ERROR = "0x107", "0x4", "0x3"
RESERVED_KIND = 0x21  # of a frame or a stream (RFC 9114, sections 6.2.3 and 7.2.8)


def sizes() -> Iterator[Excess]:
    long_head = Job(extra=[(f"x-{number}", "x" * 2 * KIB) for number in range(36)])
    for protocol in HTTP:
        yield Excess(f"{protocol}, a head of 72 KiB", "431", partial(ask, protocol, long_head))
        for chunked, length in enumerate(("stated", "unstated")):
            job = Job(up=4 * REQUEST_BYTES, chunked=chunked, prefix="/small")
            what = f"{protocol}, too large a body of {length} length"
            yield Excess(what, "413", partial(ask, protocol, job))
    many_fields = Job(extra=[(f"x-{number}", "x") for number in range(8000)])
    yield Excess("HTTP/1.1, 8,000 fields", "431", partial(ask, "HTTP/1.1", many_fields))
    yield Excess("8 requests at a rate limit of 5", "200 x5, 429 x3", exceed_rate)
    yield Excess(f"HTTP/2, {STREAMS + 50} streams", f"200 x{STREAMS}, {REFUSED_STREAM} x50",
                 open_streams, 1)
    yield Excess(f"over {REQUESTS} requests under way", "503", pile_requests_up)


def floods() -> Iterator[Excess]:
    frames = {
        "PING": frame(http2.PING, body=bytes(8)),
        "SETTINGS": frame(http2.SETTINGS),
        "PRIORITY": frame(http2.PRIORITY, 0, 1, bytes(5)),
        "WINDOW_UPDATE": frame(http2.WINDOW_UPDATE, body=(1).to_bytes(4)),
        "empty DATA": frame(http2.DATA, 0, 1),
        "unknown frames": frame(0xEE),
    }
    for name, one in frames.items():
        flood = partial(flood_http2, partial(repeat, one))
        yield Excess(f"HTTP/2, a flood of {name}", ENHANCE_YOUR_CALM, flood)
    for what, make in {"CONTINUATION": endless_head, "cancelled streams": cancellations}.items():
        yield Excess(f"HTTP/2, a flood of {what}", ENHANCE_YOUR_CALM, partial(flood_http2, make))
    for what, code, misuse in (
        ("a flood of unknown frames", EXCESSIVE_LOAD, send_unknown_frames),
        (f"{STREAMS + 50} streams", STREAM_LIMIT_ERROR, ignore_stream_limit),
        ("a body past its window", FLOW_CONTROL_ERROR, ignore_window),
    ):
        yield Excess(f"HTTP/3, {what}", f"QUIC error {code}", partial(misuse_http3, misuse))


def delays() -> Iterator[Excess]:
    slow = partial(Excess, wait=TIME_LIMIT)
    yield slow("a silent handshake", "closed", stay_silent)
    yield slow("half a head", "408", partial(pause_after, b"GET / HTTP/1.1\r\nhost: we"))
    head = b"POST /0/9/1/0/0 HTTP/1.1\r\nhost: web.test\r\ncontent-length: 9\r\n\r\n"
    yield slow("a body that does not come", "408", partial(pause_after, head))
    yield slow("a silent backend", "504", partial(ask, "HTTP/2", Job(pause_ms=60_000)))
    yield slow("an idle connection", "close_notify", stay_idle)


async def ask(protocol: str, job: Job, _: Stopwatch) -> str:
    return str((await fetch(protocol, job)).status)


def tally(outcomes: list[str]) -> str:
    return ", ".join(f"{name} x{count}" for name, count in sorted(Counter(outcomes).items()))


async def exceed_rate(watch: Stopwatch) -> str:
    return tally([await ask("HTTP/1.1", Job(prefix="/rate"), watch) for _ in range(8)])


async def open_streams(_: Stopwatch) -> str:
    client = await connect("HTTP/2")
    await client.exchange(Job())  # by now it has the server's settings
    asked = (client.exchange(Job(pause_ms=500)) for _ in range(STREAMS + 50))
    answers = await asyncio.gather(*asked, return_exceptions=True)
    await client.close()
    return tally([str(getattr(answer, "status", answer)) for answer in answers])


async def pile_requests_up(watch: Stopwatch) -> str:
    """The backend answers none, so the first answer is a refusal."""
    clients = [await connect("HTTP/2") for _ in range(REQUESTS // STREAMS + 1)]
    watch.restart()
    job = Job(pause_ms=30_000)
    asked = [asyncio.create_task(c.exchange(job)) for c in clients for _ in range(STREAMS)]
    done, _ = await asyncio.wait(asked, return_when=asyncio.FIRST_COMPLETED)
    watch.stop()
    for client in clients:
        client.reset()
    await asyncio.gather(*asked, return_exceptions=True)
    while await watch.server.metric("open_connections"):
        await asyncio.sleep(0.1)
    counted = await watch.server.metric("refused_requests_total")
    return str(done.pop().result().status) if counted else "none counted"


async def flood_http2(make: Callable[[Http2], bytes], watch: Stopwatch) -> str:
    client = Http2(await Tls.open(LOCAL, "h2"))
    flood = make(client)
    watch.restart()
    with suppress(ConnectionError):
        await client.tls.write(flood)
    await asyncio.wait([client.reading], timeout=10)
    client.reset()
    return f"GOAWAY {client.goaway_code}"


def repeat(one: bytes, client: Http2) -> bytes:
    return client.head(Job(up=1))[1] + one * FLOOD


def endless_head(_: Http2) -> bytes:
    return frame(http2.HEADERS, 0, 1) + frame(http2.CONTINUATION, 0, 1) * FLOOD


def cancellations(client: Http2) -> bytes:
    heads = (client.head(Job()) for _ in range(FLOOD))
    cancel = http2.CANCEL.to_bytes(4)
    return b"".join(head + frame(http2.RST_STREAM, 0, number, cancel) for number, head in heads)


async def misuse_http3(misuse: Callable[[Http3], None], _: Stopwatch) -> str:
    client = await Http3.open(LOCAL)
    misuse(client)
    client.transmit()
    with suppress(TimeoutError):
        await asyncio.wait_for(client.wait_closed(), 10)
    client.reset()
    return f"QUIC error {client.close_code:#x}"


def send_unknown_frames(client: Http3) -> None:
    control = client.http._local_control_stream_id
    client.quic.send_stream_data(control or 0, encode_frame(RESERVED_KIND, b"") * FLOOD)


def ignore_stream_limit(client: Http3) -> None:
    client.quic._remote_max_streams_bidi = FLOOD
    for _ in range(STREAMS + 50):
        client.begin(Job(pause_ms=5000))


def ignore_window(client: Http3) -> None:
    """It skips ahead to a byte that is out of bounds, whatever the server has read."""
    stream = client.quic._streams[client.begin(Job(up=4096 * KIB))]
    stream.max_stream_data_remote = client.quic._remote_max_data = 8192 * KIB
    stream.sender._pending.subtract(0, 4095 * KIB)


async def stay_silent(_: Stopwatch) -> str:
    with await LOCAL.connect() as sock:
        return await first_answer(sock)


async def pause_after(start: bytes, _: Stopwatch) -> str:
    tls = await Tls.open(LOCAL)
    await tls.write(start)
    answer = await tls.read()
    tls.reset()
    return answer[9:12].decode()


async def stay_idle(watch: Stopwatch) -> str:
    client = Http1(await Tls.open(LOCAL))
    await client.exchange(Job())
    watch.restart()
    rest = await client.tls.read()
    client.reset()
    return repr(rest) if rest else "close_notify"
