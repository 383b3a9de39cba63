"""RSA-4096 handshakes, offered to one worker at three times the rate that it can sign."""

import asyncio
import json
import os
import time
from asyncio.subprocess import DEVNULL, PIPE
from statistics import median, quantiles

from ..isolation import FOLDER
from ..processes import MIB
from . import keys
from .client import Client
from .job import Job
from .load import PATIENCE, connect
from .run import Run, mib, say
from .servers import LISTEN, Backend, Server, sites

RSA_SITE = "rsa.test"
ROUNDS, PEAK_SECONDS, FLOOD_SECONDS, EXCESS = 5, 2, 6, 3
PROBES, PROBE_GAP = 10, 0.1
MOST_MEMORY, MOST_GROWTH = 128 * MIB, 16 * MIB


async def main(run: Run) -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("this needs a core for the server and one for its clients")
    os.sched_setaffinity(0, cores[1:])
    config = f"{LISTEN}workers = 1\n{sites([await Backend().start()])}{rsa_site()}"
    server = await Server(run).start(config, "taskset", "--cpu-list", str(cores[0]))
    clients = [await connect(protocol) for protocol in ["HTTP/1.1", "HTTP/2"] * (PROBES // 2)]
    ratios, offers, memory = [], [], []
    latencies: list[float] = []
    for _ in range(ROUNDS):
        # The machine's speed drifts, so each round has its own peak.
        peak = (await shake(PEAK_SECONDS, "--connections=64"))["per_second"]
        flood = asyncio.create_task(shake(FLOOD_SECONDS, f"--rate={round(EXCESS * peak)}"))
        await asyncio.gather(*(probe(*each, latencies) for each in enumerate(clients)))
        report = await flood
        offered = (report["handshakes"] + report["failures"]) / FLOOD_SECONDS
        ratios.append(report["per_second"] / peak)
        offers.append(offered / peak)
        memory.append(server.memory("VmHWM"))
        say(f"peak {peak:.0f}/s; offered {offered:.0f}/s, completed {report['per_second']:.0f}/s")

    offer, ratio = min(offers), median(ratios)
    run.judge("offered, over the peak", f"{offer:.2f}", str(EXCESS), offer > 0.97 * EXCESS)
    run.judge("completed, over the peak", f"{ratio:.2f}", "above 0.90", ratio > 0.9)
    middle, p99 = 1000 * median(latencies), 1000 * quantiles(latencies, n=100)[-1]
    figure = f"median {middle:.1f} ms, p99 {p99:.1f} ms, of {len(latencies)}"
    run.judge("requests on open connections", figure, "p99 under 20 ms", p99 < 20)
    figure = f"{mib(memory[0])} after the first round, {mib(memory[-1])} after the last"
    is_bounded = memory[-1] <= min(MOST_MEMORY, memory[0] + MOST_GROWTH)
    target = f"under {mib(MOST_MEMORY)}, and at most {mib(MOST_GROWTH)} more"
    run.judge("peak memory", figure, target, is_bounded)
    refused = await server.metric("handshake_failures_total", "signing_queue_full")
    run.judge("refusals counted", int(refused), "some", refused > 0)


def rsa_site(answer: str = "reply = 200") -> str:
    keys.issue(FOLDER / "rsa.pem", RSA_SITE, 4096)
    return f'[[site]]\ncert = "rsa.pem"\n{answer}\n'


async def shake(seconds: int, pace: str) -> dict[str, float]:
    flags = ["127.0.0.1:443", f"--name={RSA_SITE}", f"--seconds={seconds}", pace, "--json"]
    client = await asyncio.create_subprocess_exec(
        "handshakes", *flags, stdout=PIPE, stderr=DEVNULL
    )
    report: dict[str, float] = json.loads((await client.communicate())[0])
    return report


async def probe(number: int, client: Client, latencies: list[float]) -> None:
    """Times count from when a request was due, so a stall counts for all that it holds up."""
    start = time.monotonic() + number * PROBE_GAP / PROBES
    for turn in range(round(FLOOD_SECONDS / PROBE_GAP)):
        due = start + turn * PROBE_GAP
        await asyncio.sleep(due - time.monotonic())
        async with asyncio.timeout(PATIENCE):
            if not (await client.exchange(Job())).is_good:
                raise RuntimeError("a request on an open connection failed")
        latencies.append(time.monotonic() - due)
