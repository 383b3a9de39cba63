"""Runs the load generators, and checks what they report."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .processes import HOST, Cores, Failure, spawn
from .scenarios import CIPHER, Scenario

PATIENCE = 60  # seconds
NO_FAILURES = '"failures":0,'


@dataclass(frozen=True)
class Route:
    """How the load reaches the proxy."""
    host: str = HOST
    prefix: tuple[str, ...] = ()  # a command that runs another where the clients are
    datagram: int = 1472  # the largest that QUIC clients take; this is what browsers do


LOOPBACK = Route()


def h2load(s: Scenario, port: int, route: Route) -> tuple[list[str], list[str]]:
    """The command for one turn, and what it must print. h2load resumes sessions when it
    reconnects, so the handshake scenarios give each of its clients exactly one request."""
    return (["h2load", f"-n{s.requests}", f"-c{s.connections}", f"-m{s.streams}", "-N20",
             f"--npn-list={s.alpn}", f"--tls13-ciphers={CIPHER}", f"--groups={s.group}",
             f"--connect-to={route.host}:{port}", f"https://localhost:{port}/{s.size}"],
            ["Protocol: TLSv1.3", f"Cipher: {CIPHER}", f"Temp Key: {s.group} ",
             f"Application protocol: {s.alpn}", f" {s.requests} succeeded, 0 failed",
             f"status codes: {s.requests} 2xx", f"({s.requests * s.size}) data"])


def h3load(s: Scenario, port: int, work: Path, route: Route = LOOPBACK) -> list[str]:
    return ["h3load", *target(s, route.host, port, work), f"--datagram={route.datagram}"]


def visits(mode: str, s: Scenario, port: int, work: Path) -> list[str]:
    return ["visits", mode, *target(s, HOST, port, work)]


def handshakes(s: Scenario, port: int, work: Path, seconds: float, *flags: str) -> list[str]:
    return ["handshakes", f"{HOST}:{port}", "--json", f"--seconds={seconds}", f"--group={s.group}",
            f"--get=/{s.size}", f"--expect={work / str(s.size)}", *flags,
            *["--tickets"] * (s.tickets == "issued")]


def shake(argv: list[str], core: Cores, log: Path) -> dict[str, float]:
    """Run a command from `handshakes`, and return its report."""
    report: dict[str, float] = json.loads(run(argv, [NO_FAILURES], core, log))
    return report


def target(s: Scenario, host: str, port: int, work: Path) -> list[str]:
    return [f"{host}:{port}", f"https://localhost:{port}/{s.size}", f"--ca={work / s.key}.crt",
            f"--expect={work / str(s.size)}", f"--connections={s.connections}",
            f"--group={s.group}"]


def run(argv: list[str], expectations: list[str], core: Cores, log: Path) -> str:
    """Run a client to its end, and return what it printed."""
    with spawn(argv, core, log) as client:
        return check(argv, client.wait(PATIENCE), expectations, log)


@contextmanager
def paused(argv: list[str], count: int, core: Cores, log: Path) -> Iterator[None]:
    """Run a client up to its pause, and afterwards to its end, where `count` have succeeded."""
    with spawn(argv, core, log, subprocess.PIPE) as client:
        deadline = time.monotonic() + PATIENCE
        while "paused" not in log.read_text():
            if client.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{argv[0]} did not reach its pause:\n{log.read_text()}")
            time.sleep(0.01)
        yield
        client.communicate(b"\n", PATIENCE)
        check(argv, client.returncode, [f"\n{count} succeeded"], log)


def check(argv: list[str], status: int, expectations: list[str], log: Path) -> str:
    report = log.read_text()
    if status:
        raise Failure(f"{argv[0]} failed:\n{report}")
    for expected in expectations:
        if expected not in report:
            raise Failure(f"no {expected!r} in the output of {argv[0]}:\n{report}")
    return report
