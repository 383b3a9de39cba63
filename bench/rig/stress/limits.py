"""Each stated limit, exceeded under a memory cap: a quick refusal, and the server goes on."""

import asyncio
import time
from collections.abc import Iterator

from . import capped, excess_http, excess_tls
from .cap import CAP
from .excess import REQUEST_BYTES, TIME_LIMIT, Excess, Stopwatch
from .job import Wrong
from .overload import rsa_site
from .run import Run, mib
from .servers import Backend, Server, sites

ROUTES = f"""
[[site.route]]
path = "/small/"
max_body_bytes = {REQUEST_BYTES}
[[site.route]]
path = "/rate/"
rate_limit = "5/1h"
"""
TIME_LIMITS = ("handshake", "request_head", "request_body", "first_byte", "idle")
QUICK_SECONDS, PATIENCE = 2, 120


async def main(run: Run) -> None:
    capped.describe_cap(run)
    backend = await Backend().start()
    config = sites([backend], ROUTES) + rsa_site()
    short = "".join(f"{name} = {TIME_LIMIT}\n" for name in TIME_LIMITS)
    for timeouts, excesses in (("", sizes_and_counts()), (short, excess_http.delays())):
        server = await capped.start(run, f"[timeouts]\n{timeouts}{config}")
        for excess in excesses:
            await judge(run, server, excess)
        peak = server.memory("VmHWM")
        run.judge("peak memory", mib(peak), f"under {mib(CAP)}", peak <= CAP)
        await server.kill()
    run.none_of("panics", server.panics())
    run.none_of("bodies that were refused, and look whole to the backend", backend.faults())


def sizes_and_counts() -> Iterator[Excess]:
    yield from excess_http.sizes()
    yield from excess_http.floods()
    yield from excess_tls.all_of_them()


async def judge(run: Run, server: Server, excess: Excess) -> None:
    stopwatch = Stopwatch(server)
    try:
        async with asyncio.timeout(PATIENCE):
            got = await excess.commit(stopwatch)
    except (OSError, Wrong) as error:
        got = repr(error)
    seconds = (stopwatch.end or time.monotonic()) - stopwatch.start
    serves = await capped.still_serves(server)
    figure = f"{got} in {seconds:.2f} s" + ("" if serves else ", and it no longer serves")
    most = excess.wait + QUICK_SECONDS
    is_met = got == excess.refusal and 0.9 * excess.wait <= seconds < most and serves
    run.judge(excess.what, figure, f"{excess.refusal}, within {most} s", is_met)
