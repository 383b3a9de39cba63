"""Ten thousand stalled clients under a memory cap: the server keeps to its limit, and serves."""

import asyncio
import math
from collections.abc import Callable, Iterator

from ..isolation import FOLDER
from ..processes import MIB
from . import capped
from .cap import CAP
from .crowds import (
    ALPN,
    GATHERED,
    LARGE,
    ORIGIN,
    SMALL,
    Crowd,
    origin,
    prepare,
    site,
    visits,
)
from .run import Run, mib, until
from .servers import Server
from .tls import TCP_SITE, WEB_SITE

COUNT, STREAMS, FILE_SITE = 10_000, 100, "files.test"
RATE, HOLD_SECONDS, MOST_SECONDS = 40, 2.5, 0.1  # of the new clients


async def main(run: Run) -> None:
    capped.describe_cap(run)
    prepare()
    # New clients have a backend of their own, so that they do not wait for the crowd's.
    route = f'[[site.route]]\npath = "/{SMALL}"\nto = "http://127.0.0.1:8102"'
    config = (site(WEB_SITE, f'to = "{ORIGIN}"\n{route}') + site(FILE_SITE, 'root = "origin"')
              + site(TCP_SITE, 'to = "127.0.0.1:8101"'))
    for what, crowd in crowds():
        if run.wants(what):
            with origin(), origin("tcp", 8101), origin("http", 8102):
                server = await capped.start(run, config)
                await judge(run, server, what, crowd)
                await server.kill()
    if run.has_judged:
        run.none_of("panics", Server(run).panics())


def crowds() -> Iterator[tuple[str, Crowd]]:
    single = f"--connections={COUNT}"
    for protocol in ALPN:
        many = f"--connections={COUNT // STREAMS} --streams={STREAMS}"
        many = single if protocol == "HTTP/1.1" else many
        yield f"{protocol} downloads", Crowd(protocol, f"/{LARGE}", many)
        yield f"{protocol} files", Crowd(protocol, f"/{LARGE}", many, FILE_SITE)
        upload = f"{many} --behaviour=upload --body={FOLDER}/origin/{GATHERED}"
        yield f"{protocol} uploads", Crowd(protocol, f"/{LARGE}", upload)
        # On HTTP/2 nothing can follow an unfinished head.
        heads = f"{single if protocol == 'HTTP/2' else many} --behaviour=head"
        yield f"{protocol} heads", Crowd(protocol, "/", heads)
    # Each holds the buffers of both directions, so fewer go as far.
    both_ways = f"--connections={COUNT // 5} --echo"
    yield "TCP, both ways", Crowd("HTTP/1.1", "/", f"{both_ways}=tcp", TCP_SITE)
    yield "tunnels, both ways", Crowd("HTTP/1.1", "/", f"{both_ways}=websocket")


async def judge(run: Run, server: Server, what: str, crowd: Crowd) -> None:
    async def hold(has_come: Callable[[], bool]) -> None:
        await until("the crowd", has_come, 120)
        await asyncio.sleep(HOLD_SECONDS)

    async with crowd.arriving() as has_come:
        times = await visits(crowd.protocol, RATE, hold(has_come))
        if not capped.is_within_cap(server):
            return run.judge(what, "killed" if server.is_gone else "over the cap", "alive", False)
        held, peak = await server.metric("memory_bytes"), server.memory("VmHWM")
    p99, failed = times[math.ceil(0.99 * len(times)) - 1], times.count(math.inf)
    figure = (f"{crowd.started} got in; holds {mib(held)}, peak {mib(peak)};"
              f" p99 {1000 * p99:.0f} ms of {len(times)} new clients, {failed} failed")
    # It is measured at intervals, so it can be a little over.
    is_met = crowd.started >= 500 and held <= capped.MEMORY + 8 * MIB and p99 < MOST_SECONDS
    target = f"{mib(capped.MEMORY)}, {mib(CAP)}; {1000 * MOST_SECONDS:.0f} ms, none"
    run.judge(what, figure, target, is_met and not failed)
