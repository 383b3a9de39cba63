"""Backends that hang, are slow, have few workers or go silent."""

import asyncio
import math
import signal
import time

from ..isolation import FOLDER
from ..processes import MIB, shell
from . import capped
from .crowds import ALPN, LARGE, ORIGIN, SMALL, Crowd, load, origin, prepare, site
from .job import Job
from .load import Load, connect
from .run import Run
from .servers import LISTEN, Backend, Server, Service
from .tls import WEB_SITE

HUNG_SITE, WORKERS = "hung.test", 4


async def main(run: Run) -> None:
    prepare()
    for part in (hung, queue, slow, silent):
        if run.wants(part.__name__):
            await part(run)


async def hung(run: Run) -> None:
    """Both sites have the same client, so only the site and the backend tell them apart."""
    backend = await Backend().start()
    with backend, origin() as other:
        config = site(WEB_SITE, f'to = "{backend.http}"') + site(HUNG_SITE, f'to = "{ORIGIN}"')
        server = await capped.start(run, config)
        other.send(signal.SIGSTOP)
        flags = f"--behaviour=repeat --streams=100 --connections={capped.REQUESTS // 50}"
        clients = Load([*ALPN] * 4, pause=0.04, lifetimes=[1, 10, 100])
        async with clients.running(), Crowd("HTTP/2", f"/{SMALL}", flags, HUNG_SITE).present():
            await asyncio.sleep(3)
        refused = await server.metric("refused_requests_total")
        run.judge("hung: requests refused", int(refused), "some", refused > 0)
        judge(run, "hung: on the other site", clients, backend)
        other.send(signal.SIGCONT)
        await server.kill()


async def queue(run: Run) -> None:
    """Five waves of 2 s cannot take under 10 s, unless the cap is exceeded."""
    config = site(WEB_SITE, f'to = {{ url = "{ORIGIN}", max_requests = 1000 }}')
    argv = load("requests", "HTTP/2", f"/{SMALL}?2000", "--connections=50 --streams=100")
    with origin(), await Server(run).start(LISTEN + config):
        start = time.monotonic()
        with Service("queue").spawn([*argv, "--requests=5000"]) as client:
            await asyncio.to_thread(client.finish, "5000 succeeded")
        seconds = time.monotonic() - start
    run.judge("queue: 5,000 requests answered", f"in {seconds:.1f} s", "10 to 12 s", 10 <= seconds < 12)


async def slow(run: Run) -> None:
    """First without the setting, to show that these clients do hold the backend up."""
    kinds = {"uploads": (Job(up=MIB).path, f"--behaviour=upload --body={FOLDER}/origin/{MIB}"),
             "downloads": (Job(down=LARGE).path, "")}
    for setting, protocols in (("", ["HTTP/1.1"]), ("buffer = true", ALPN)):
        for protocol in protocols:
            for kind, (target, flags) in kinds.items():
                backend = await Backend(workers=WORKERS).start()
                config = f'{LISTEN}buffer_folder = "{FOLDER}"\n' if setting else LISTEN
                config += site(WEB_SITE, f'to = "{backend.http}"\n{setting}')
                crowd = Crowd(protocol, target, f"--connections={WORKERS} {flags}")
                with backend, await Server(run).start(config):
                    async with crowd.present():
                        seconds = await slowest_request(protocol)
                is_met = seconds < 0.05 if setting else seconds == math.inf
                run.judge(f"slow: beside {crowd.started} {kind} on {protocol}, {setting or 'unbuffered'}",
                          f"{1000 * seconds:.0f} ms", "under 50 ms" if setting else "held up",
                          is_met and crowd.started == WORKERS)


async def slowest_request(protocol: str) -> float:
    client, slowest = await connect(protocol), 0.0
    try:
        for _ in range(10):
            start = time.monotonic()
            async with asyncio.timeout(0.5):
                is_good = (await client.exchange(Job())).is_good
            slowest = max(slowest, time.monotonic() - start if is_good else math.inf)
    except TimeoutError:
        return math.inf
    finally:
        client.reset()
    return slowest


async def silent(run: Run) -> None:
    """A backend stops, and its kernel still accepts; or an address drops every packet."""
    (FOLDER / "hosts").write_text("127.0.0.3 pair.test\n127.0.0.4 pair.test\n")
    shell(f"mount --bind {FOLDER}/hosts /etc/hosts")
    for what in ("backend", "address"):
        pair = [await Backend(address=f"127.0.0.{host}", name=f"{what}{host}").start() for host in (3, 4)]
        to = [backend.http for backend in pair] if what == "backend" else ["http://pair.test:8000"]
        clients = Load([*ALPN] * 6, pause=0.04, lifetimes=[1, 1, 10],
                       make_job=lambda _, dice: Job(dice.randrange(MIB)))
        config = LISTEN + site(WEB_SITE, f"to = {to}")
        with pair[0], pair[1], await Server(run).start(config, "env", "RESOLV_MULTI=on"):
            async with clients.running():
                await asyncio.sleep(1.5)
                used = {visit.response.headers["x-backend"] for visit in clients.visits}
                if what == "backend":
                    pair[0].send(signal.SIGUSR1)
                else:
                    shell("nft add table ip t",
                          "nft add chain ip t in { type filter hook input priority 0 ; }",
                          "nft add rule ip t in ip daddr 127.0.0.3 drop")
                await asyncio.sleep(5)
            pair[0].send(signal.SIGCONT)
            run.judge(f"silent {what}: in use beforehand", len(used), "2", len(used) == 2)
            judge(run, f"silent {what}", clients, *pair)


def judge(run: Run, what: str, clients: Load, *backends: Backend) -> None:
    run.judge(f"{what}, requests", clients.summary(), "some on each", clients.has_served_all())
    run.none_of(f"{what}, failures", [failure.text for failure in clients.failures] + clients.wrong
                + [line for backend in backends for line in backend.faults()])
