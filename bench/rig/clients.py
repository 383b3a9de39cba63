"""Runs the load generators, and checks what they report."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .processes import Process
from .scenarios import Scenario
from .testbed import Target

Figures = dict[str, float]
SUITES = {"aes": "TLS_AES_128_GCM_SHA256", "chacha": "TLS_CHACHA20_POLY1305_SHA256"}


def h2load(s: Scenario, at: Target) -> tuple[list[str], list[str]]:
    """The command for one turn, and what it must print. h2load resumes sessions when it
    reconnects, so the handshake scenarios give each of its clients exactly one request."""
    argv = ["h2load", f"-n{s.requests}", f"-c{s.connections}", f"-m{s.streams}", "-N20",
            f"--connect-to={at.host}:{at.port}",
            *(f"--header={header}" for header in s.headers),
            *[f"--data={at.work}/files/{s.upload}"] * (s.upload > 0)]
    counts = [f" {s.requests} succeeded, 0 failed", f"status codes: {s.requests} 2xx"]
    if s.feature == "gzip":
        argv.append("--header=accept-encoding: gzip")
    else:
        counts.append(f"({s.requests * s.size}) data")
    if not at.has_tls:
        is_h2 = s.feature == "plain" and s.alpn == "h2"
        return [*argv, *["--h1"] * (not is_h2), f"http://localhost:{at.port}{s.path}"], counts
    return ([*argv, f"--npn-list={s.alpn}", f"--tls13-ciphers={SUITES[s.cipher]}",
             f"--groups={s.group}", f"https://localhost:{at.port}{s.path}"],
            ["Protocol: TLSv1.3", f"Cipher: {SUITES[s.cipher]}", f"Temp Key: {s.group} ",
             f"Application protocol: {s.alpn}", *counts])


def curl(s: Scenario, at: Target, body: Path) -> list[str]:
    """For what `load` cannot check. It prints the response's Content-Encoding, in brackets."""
    version = {"http/1.1": "--http1.1", "h2": "--http2" if at.has_tls else "--http2-prior-knowledge"}
    return ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", version[s.alpn],
            "--cacert", f"{at.work / s.key}.crt", "--connect-to", f"::{at.host}:{at.port}",
            "--compressed", "--header", "Accept-Encoding: gzip", "--output", str(body),
            "--write-out", "[%header{content-encoding}]",
            f"http{'s' * at.has_tls}://localhost:{at.port}{s.path}"]


def load(s: Scenario, at: Target, mode: str, *flags: str) -> list[str]:
    optional = {"--tickets": s.tickets != "off", f"--body={at.work}/files/{s.upload}": s.upload,
                f"--echo={s.echo}": s.echo, f"--ech={at.work}/ech.pem": s.feature == "ech",
                f"--cert={at.work}/ecdsa.pem": s.feature == "client-cert"}
    return ["load", mode, f"{at.host}:{at.port}", f"https://localhost:{at.port}{s.path}",
            f"--ca={at.work / s.key}.crt", f"--expect={at.work}/files/{s.size}", f"--alpn={s.alpn}",
            f"--group={s.group}", f"--connections={s.connections}", f"--streams={s.streams}",
            f"--requests={s.requests}", f"--datagram={at.datagram}",
            f"--cipher={'tls12' if s.feature == 'tls12' else s.cipher}",
            *(flag for flag, is_wanted in optional.items() if is_wanted), *flags]


def handshakes(s: Scenario, at: Target, seconds: float, *flags: str) -> list[str]:
    return ["handshakes", f"{at.host}:{at.port}", "--json", f"--seconds={seconds}",
            f"--group={s.group}", f"--get=/{s.size}", f"--expect={at.work}/files/{s.size}", *flags,
            *["--tickets"] * (s.tickets == "issued")]


@contextmanager
def start(argv: list[str], at: Target) -> Iterator[Process]:
    log = at.work / f"{Path(argv[0]).name}.{id(argv)}"
    try:
        with Process(log).spawn([*at.prefix.split(), *argv], at.load_core) as client:
            yield client
    finally:
        log.unlink()


def run(argv: list[str], at: Target, *expectations: str) -> str:
    """Run a client to its end, and return what it printed."""
    with start(argv, at) as client:
        return client.finish(*expectations)


def report(text: str) -> Figures:
    """That of `handshakes`, which ends with an error if any has failed."""
    return dict(json.loads(text))


@contextmanager
def paused(argv: list[str], at: Target, count: int) -> Iterator[None]:
    """Run a client up to its pause, and afterwards to its end, where `count` have succeeded."""
    with start(argv, at) as client:
        client.wait_until("reach its pause", lambda: "paused" in client.log())
        yield
        client.finish(f"\n{count} succeeded", line=b"\n")
