"""Reloads and upgrades under load: no request fails, and nothing is left behind."""

import asyncio

from ..isolation import FOLDER
from ..processes import MIB, exit_status
from . import keys
from .http1 import Http1
from .job import Job
from .load import Load
from .run import Run, mib, say, until
from .servers import LISTEN, Backend, Server, sites
from .tls import LOCAL, WEB_SITE, Tls

WARM_UP, RELOADS, UPGRADES = 20, 200, 5
MEMORY_TOLERANCE = 6 * MIB  # the allocator returns memory late, for each of three threads


async def main(run: Run) -> None:
    backends = [await Backend(number).start() for number in range(3)]
    server = await Server(run).start(config(backends, 0))
    load = Load(["HTTP/1.1", "HTTP/2", "TCP"] * 6, pause=0.04, lifetimes=[1, 10, 100, 1000])
    stale: list[str] = []

    async with load.running():
        for number in range(1, WARM_UP + 1):
            stale += await change(server, backends, number)
    start = await server.at_rest()
    async with load.running():
        for number in range(1, RELOADS + 1):
            stale += await change(server, backends, WARM_UP + number)
            if number % 50 == 0:
                say(f"{number} reloads, {load.done.total()} requests")
    judge_rest(run, f"{RELOADS} reloads", start, await server.at_rest())

    async with load.running():
        old = []
        for number in range(UPGRADES):
            await asyncio.sleep(1)
            old.append(await server.upgrade())
            stale += await change(server, backends, number)
        await asyncio.sleep(1)
    await until("the old processes to end", lambda: None not in map(exit_status, old))
    statuses = list(map(exit_status, old))
    run.judge("exit statuses of the old processes", statuses, "all 0", not any(statuses))
    judge_rest(run, f"{UPGRADES} upgrades", start, await server.at_rest())

    run.judge("requests", load.summary(), "some on each", load.has_served_all())
    say(f"{load.resent} were sent again after a GOAWAY")
    run.none_of("failed requests", [failure.text for failure in load.failures])
    run.none_of("wrong bytes", load.wrong + [line for b in backends for line in b.faults()])
    run.none_of("reloads that did not take effect", stale)
    run.none_of("panics", server.panics())


def config(backends: list[Backend], number: int) -> str:
    """Each has a route of its own, and leaves another backend out."""
    spare = backends[number % len(backends)]
    used = [backend for backend in backends if backend is not spare]
    route = f'[[site.route]]\npath = "/route{number}/"\nto = "{spare.http}"\n'
    return f'{LISTEN}workers = 2\n[timeouts]\nbackend_idle = "2s"\n{sites(used, route)}'


async def change(server: Server, backends: list[Backend], number: int) -> list[str]:
    """Reloads with a new key, and returns what a new client does not find changed."""
    certificate = keys.issue(FOLDER / "web.pem", WEB_SITE)
    await server.reload(config(backends, number))
    await asyncio.sleep(0.05)
    client = Http1(await Tls.open(LOCAL))
    routed, other = (
        await client.exchange(Job(prefix=f"/route{number}")),
        await client.exchange(Job()),
    )
    spare = backends[number % len(backends)].name
    changed = {
        "key": client.tls.ssl.getpeercert(True) == certificate,
        "route": routed.headers.get("x-backend") == spare,
        "backends": other.is_good and other.headers["x-backend"] != spare,
    }
    await client.close()
    return [f"the {what} of reload {number}" for what, is_new in changed.items() if not is_new]


def judge_rest(run: Run, after: str, start: tuple[int, int], end: tuple[int, int]) -> None:
    run.judge(
        f"descriptors after {after}", f"{start[0]} -> {end[0]}", "the same", start[0] == end[0]
    )
    figure, target = f"{mib(start[1])} -> {mib(end[1])}", f"at most {mib(MEMORY_TOLERANCE)} more"
    run.judge(f"memory after {after}", figure, target, end[1] <= start[1] + MEMORY_TOLERANCE)
