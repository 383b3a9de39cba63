"""One measurement over a long or lossy path. Each needs a network namespace of its own."""

import math
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import TimeoutExpired

from . import clients
from .clients import Figures, load
from .path import FAR, NEAR, add_path
from .processes import KIB, MIB, Failure
from .proxies import Proxy, origin
from .scenarios import REQUESTS, Scenario
from .testbed import HOST, Target, Testbed

MB, PORT = 1_000_000, 443
ONE = Scenario("", REQUESTS, 1, 1)
NEVER = {"seconds": math.inf, "KiB": math.inf, "Mbit/s": 0}


def upload(proxy: Proxy, alpn: str) -> float:
    """The client's QUIC takes the congestion control that its TCP has."""
    is_bbr = "bbr" in Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text()
    s = replace(ONE, alpn=alpn, upload=20 * MB, feature="upload")
    with far_proxy(proxy, s, "--round-trip=100 --rate=200") as at:
        return timed(s, at, 20, *["--bbr"] * is_bbr)["seconds"]


def far_backend(proxy: Proxy, protocol: str) -> float:
    s = replace(ONE, size=20 * MB, feature="h2c" if protocol == "h2c" else None)
    with testbed(s) as bed:
        add_path(bed, "--round-trip=100 --rate=200")
        bed.backend = f"{NEAR}:80"
        bed.start_backend(origin(protocol))
        bed.backend = f"{FAR}:80"
        return timed(s, bed.start(proxy, s), 20)["seconds"]


def long_download(proxy: Proxy, alpn: str) -> float:
    """Chromium's window would itself hold it to half of the path's rate."""
    s = replace(ONE, alpn=alpn, size=200 * MB)
    with far_proxy(proxy, s, "--round-trip=100 --rate=1000") as at:
        return timed(s, at, 20, "--window=32")["Mbit/s"]


def loss(proxy: Proxy, alpn: str, seed: int) -> float:
    s = replace(ONE, alpn=alpn, size=3 * MB)
    with far_proxy(proxy, s, f"--round-trip=50 --rate=200 --loss=0.02 --seed={seed}") as at:
        return timed(s, at, 15)["seconds"]


def overtake(proxy: Proxy, alpn: str) -> float:
    """What comes of a download of 6 s between the request for 3 bytes and their arrival."""
    s = replace(ONE, alpn=alpn, size=3)
    with far_proxy(proxy, s, "--round-trip=20 --rate=8", 6 * MB) as at:
        return timed(s, at, 15, f"--beside=https://localhost:{PORT}/{6 * MB}")["KiB"]


def stalled_uploads(proxy: Proxy, alpn: str) -> float:
    """A fifth upload, beside four that the backend does not read. Each is more than the kernel's
    buffers towards the backend take."""
    s = replace(ONE, alpn=alpn, streams=4, upload=16 * MB, feature="upload")
    with far_proxy(proxy, s, "--round-trip=1") as at:
        return timed(s, at, 6, f"--beside=https://localhost:{PORT}/{KIB}?60000")["seconds"]


def lost_flight(proxy: Proxy, alpn: str) -> float:
    """The client repeats its hello after 150 ms."""
    s = replace(ONE, alpn=alpn)
    with far_proxy(proxy, s, "--round-trip=50 --blackout=100") as at:
        return timed(s, at, 5, "--initial-rtt=50")["seconds"]


def restart(proxy: Proxy, alpn: str) -> float:
    """From a request on a connection that the new process does not know, to the client's error."""
    s = replace(ONE, alpn=alpn)
    with testbed(s) as bed:
        at = start_far(bed, proxy, s, "--round-trip=50")
        with clients.start(load(s, at, "idle"), at) as client:
            client.wait_until("reach its pause", lambda: "paused" in client.log())
            time.sleep(0.3)  # for the last acknowledgements
            for pid in at.process.tree():
                os.kill(pid, signal.SIGKILL)
            at.process.stop()
            bed.started -= 1
            bed.start(proxy, s, NEAR, PORT)
            began = time.monotonic()
            try:
                client.child.communicate(b"\n", 3)
            except TimeoutExpired:
                return math.inf
            if "reset" not in client.log():
                raise Failure(f"the connection did not end by a reset:\n{client.log()}")
            return time.monotonic() - began


def java(proxy: Proxy, _alpn: str) -> float:
    """The backend takes half a second, so that all are under way at once."""
    with testbed(ONE) as bed:
        bed.start_backend(origin("http"))
        at = bed.start(proxy, ONE, HOST, PORT)
        argv = ["java", "-XX:TieredStopAtLevel=1", str(Path(__file__).with_name("Streams.java")),
                f"{at.work}/ecdsa.crt", f"https://localhost/{KIB}?500", f"{at.work}/files/{KIB}"]
        return figures(clients.run([*argv, "150"], at))["failed"]


def testbed(s: Scenario, *sizes: int) -> Testbed:
    cores = ",".join(map(str, os.sched_getaffinity(0)))
    bed = Testbed(cores, cores)
    bed.add_files(*{s.size, s.upload, *sizes} - {KIB, MIB})
    return bed


@contextmanager
def far_proxy(proxy: Proxy, s: Scenario, path: str, *sizes: int) -> Iterator[Target]:
    with testbed(s, *sizes) as bed:
        yield start_far(bed, proxy, s, path)


def start_far(bed: Testbed, proxy: Proxy, s: Scenario, path: str) -> Target:
    add_path(bed, path)
    bed.start_backend(origin("http"))
    return replace(bed.start(proxy, s, NEAR, PORT), host=FAR)


def timed(s: Scenario, at: Target, seconds: int, *flags: str) -> Figures:
    with clients.start(load(s, at, "timed", *flags), at) as client:
        try:
            client.child.wait(seconds)
        except TimeoutExpired:
            return NEVER
        return figures(client.finish())


def figures(text: str) -> Figures:
    return {name: float(value) for name, value in re.findall(r"^(\S+) ([\d.]+)$", text, re.MULTILINE)}
