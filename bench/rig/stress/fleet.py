"""Three servers behind a direct-return balancer, one of which is drained under load."""

import asyncio
import itertools
import os
import signal
import time

from ..isolation import FOLDER
from ..processes import exit_status
from . import balancer
from .balancer import VIRTUAL
from .load import Load, Visit
from .run import Run, say, until
from .servers import ADMIN_PORT, Backend, Server, sites
from .tls import Endpoint

HOSTS, DRAINED = [11, 12, 13], 12
PROTOCOLS = ["HTTP/1.1", "HTTP/2", "HTTP/3"]
CHECK_SECONDS, DRAIN_SECONDS = 0.5, 8


async def main(run: Run) -> None:
    balancer.build(HOSTS)
    backend = await Backend(address=balancer.CLIENT).start()
    (FOLDER / "ticket.key").write_bytes(os.urandom(48))
    (FOLDER / "ticket.key").chmod(0o600)
    servers = {host: await start(run, host, backend) for host in HOSTS}
    healthy: set[int] = set()
    checking = asyncio.create_task(check_health(servers, healthy))
    await until("all servers to be healthy", lambda: len(healthy) == len(HOSTS))

    # The balancer never forgets a flow, so no port is used twice.
    at = Endpoint(VIRTUAL, source_ports=itertools.count(10_000))
    protocols = [*PROTOCOLS, "TCP"] * 4
    load = Load(protocols, pause=0.08, lifetimes=[1, 1, 2, 3], at=at, resume_share=1)
    lasting = Load(PROTOCOLS * 8, pause=0.2, lifetimes=[10_000], at=at)
    async with load.running(), lasting.running():
        await asyncio.sleep(10)
        await drain(run, servers[DRAINED], healthy)
        before = load.done.total()
        await asyncio.sleep(3)
    checking.cancel()

    run.judge("requests", load.summary(), "some on each", load.has_served_all())
    say(f"{load.done.total() - before} of them came after the exit")
    moved = [v for v in lasting.visits if server_of(v) == str(DRAINED)]
    figure = f"{len(moved)} of {len(lasting.protocols)}, which made {lasting.done.total()} requests"
    run.judge("lasting clients that had to move", figure, "some", bool(moved))
    run.none_of("failed requests", [failure.text for failure in load.failures + lasting.failures])
    run.none_of("wrong bytes", load.wrong + lasting.wrong + backend.faults())
    for protocol in PROTOCOLS:
        judge_resumption(run, protocol, [v for v in load.visits if v.protocol == protocol])


async def start(run: Run, host: int, backend: Backend) -> Server:
    own = balancer.address(host)
    config = f"""
listen = "{VIRTUAL}:443"
listen_nonlocal = true
admin = "{own}:{ADMIN_PORT}"
workers = 2
[timeouts]
drain_delay = {DRAIN_SECONDS}
{sites([backend], f'response_headers.set.x-server = "{host}"')}"""
    flags = ["--ticket-key", str(FOLDER / "ticket.key")]
    server = Server(run, f"server{host}", own)
    await server.start(config, *balancer.enter(host).split(), flags=flags)
    balancer.take_virtual_address(host)  # only now that it is bound
    return server


async def check_health(servers: dict[int, Server], healthy: set[int]) -> None:
    """Two failed checks in a row take a server out."""
    failures = dict.fromkeys(servers, 2)
    while True:
        for host, server in servers.items():
            try:
                is_well = (await server.admin("/healthz")).split()[1:2] == ["200"]
            except OSError:
                is_well = False
            failures[host] = 0 if is_well else failures[host] + 1
        if (now := {host for host in servers if failures[host] < 2}) != healthy:
            balancer.send_new_flows_to(now)
            healthy.clear()
            healthy.update(now)
        await asyncio.sleep(CHECK_SECONDS)


async def drain(run: Run, server: Server, healthy: set[int]) -> None:
    start = time.monotonic()
    server.send(signal.SIGTERM)
    await until("the balancer to take it out", lambda: DRAINED not in healthy)
    say(f"the balancer took it out {time.monotonic() - start:.1f} s after SIGTERM")
    await until("it to exit", lambda: server.is_gone)
    status, was_cut = exit_status(server.pid), server.count("are cut off")
    figure = f"status {status} after {time.monotonic() - start:.1f} s"
    run.judge("its exit", figure, "0, before its deadline", status == 0 and not was_cut)


def server_of(visit: Visit) -> str:
    return visit.response.headers["x-server"]


def judge_resumption(run: Run, protocol: str, visits: list[Visit]) -> None:
    offers = [
        (visit.ticket_from.headers["x-server"], server_of(visit), visit.was_resumed)
        for visit in visits
        if visit.ticket_from
    ]
    resumed = [(issuer, taker) for issuer, taker, was_resumed in offers if was_resumed]
    across = [(issuer, taker) for issuer, taker in resumed if issuer != taker]
    figure = f"{len(resumed)} of {len(offers)}, {len(across)} of them on another server"
    is_met = len(resumed) == len(offers) and len(set(across)) == len(HOSTS) * (len(HOSTS) - 1)
    run.judge(f"{protocol} sessions resumed", figure, "all, and from each server on each", is_met)
