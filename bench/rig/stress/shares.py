"""One address takes all connections, all requests or the signing queue. Another is still served."""

import asyncio
import math
from dataclasses import replace

from . import capped
from .crowds import ALPN, ORIGIN, OTHER, SMALL, Crowd, origin, prepare, site, visits
from .overload import RSA_SITE, rsa_site, shake
from .run import Run
from .servers import Server
from .tls import WEB_SITE, Endpoint

RATE, SECONDS, LEAST_SHARE = 15, 3, 0.9  # on each protocol


async def main(run: Run) -> None:
    capped.describe_cap(run)
    prepare()
    config = site(WEB_SITE, f'to = "{ORIGIN}"') + rsa_site(f'to = "{ORIGIN}"')
    connections = f"--behaviour=repeat --connections={capped.CONNECTIONS * 5 // 4}"
    requests = f"--behaviour=repeat --streams=100 --connections={capped.REQUESTS // 50}"
    for what, crowd in (("connections", Crowd("HTTP/1.1", f"/{SMALL}", connections)),
                        ("requests", Crowd("HTTP/2", f"/{SMALL}?60000", requests))):
        if run.wants(what):
            with origin():
                server = await capped.start(run, config)
                async with crowd.present():
                    await judge(run, server, what, OTHER, f"refused_{what}_total")
                await server.kill()
    if run.wants("signatures"):
        with origin():
            server = await capped.start(run, config)
            peak = (await shake(1, "--connections=64"))["per_second"]
            flood = asyncio.create_task(shake(SECONDS + 1, f"--rate={round(3 * peak)}"))
            await asyncio.sleep(0.5)
            await judge(run, server, "signatures", replace(OTHER, name=RSA_SITE),
                        "handshake_failures_total", "signing_queue_full")
            await flood


async def judge(run: Run, server: Server, what: str, at: Endpoint, *refusals: str) -> None:
    before = await server.metric(*refusals)
    results = await asyncio.gather(*(visits(name, RATE, asyncio.sleep(SECONDS), at) for name in ALPN))
    refused = await server.metric(*refusals) - before
    run.judge(f"{what}: refusals meanwhile", int(refused), "some", refused > 0)
    for protocol, times in zip(ALPN, results, strict=True):
        share = 1 - times.count(math.inf) / len(times)
        figure = f"{share:.0%} of {len(times)}, median {1000 * times[len(times) // 2]:.0f} ms"
        run.judge(f"{what}: another address on {protocol}", figure, f"{LEAST_SHARE:.0%}",
                  share >= LEAST_SHARE)
