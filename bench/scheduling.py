#!/usr/bin/env python3
"""Show that batching costs a lone client nothing, starves nobody, and scales over workers.

    scheduling.py [BINARY]

lone       RSA-2048 handshakes one at a time, in turns with `--provider scalar`.
loaded     The same, while downloads keep the worker busy.
workers    Two workers beside one: their shares, and the CPU time for a handshake.

Needs Linux, two cores, nginx, h2load and openssl.
"""

import argparse
import multiprocessing
import os
import re
import selectors
import socket
import ssl
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

from rig.files import MIB, workplace
from rig.load import measure_load
from rig.processes import HOST, Cores, Failure, free_port, serve, settle, usage
from rig.proxies import BACKEND
from rig.scenarios import GROUP, SCENARIOS

DOWNLOADS = 16
HANDSHAKES = 1000
ROUNDS = 15


@dataclass(frozen=True)
class Proxy:
    pid: int
    port: int
    admin: int


@dataclass(frozen=True)
class Bench:
    binary: str
    work: Path

    def proxy(self, stack: ExitStack, backend: int, cores: Cores, flags: str) -> Proxy:
        port, admin = free_port(), free_port()
        command = (f"{self.binary} serve --no-tickets --listen {HOST}:{port} --to {HOST}:{backend}"
                   f" --admin {HOST}:{admin} --cert {self.work}/rsa.pem {flags}")
        values = {"dir": str(self.work), "role": f"proxy{port}"}
        pid = stack.enter_context(serve((command, ""), port, cores, values))
        return Proxy(pid, port, admin)

    def nginx(self, stack: ExitStack) -> int:
        port = free_port()
        values = {"dir": str(self.work), "role": "backend", "backend": f"{HOST}:{port}"}
        stack.enter_context(serve(BACKEND, port, 1, values))
        return port


def client_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["http/1.1"])
    context.set_ecdh_curve(GROUP)
    return context


def time_handshake(context: ssl.SSLContext, port: int) -> float:
    """Milliseconds from the connect to the end of the handshake."""
    start = time.perf_counter()
    with socket.create_connection((HOST, port), 10) as plain, context.wrap_socket(plain):
        elapsed = time.perf_counter() - start
    time.sleep(0.002)  # so that the next one finds the worker as this one did
    return elapsed * 1e3


def lone(bench: Bench) -> None:
    context = client_context()
    with ExitStack() as stack:
        backend = bench.nginx(stack)
        ports = [bench.proxy(stack, backend, 0, f"--workers 1 --provider {provider}").port
                 for provider in ("auto", "scalar")]
        turns = [[time_handshake(context, port) for port in ports] for _ in range(HANDSHAKES)]
    auto, scalar = (median(times) for times in zip(*turns))
    print(f"lone: median {auto:.2f} ms, with scalar {scalar:.2f} ms, ratio {auto / scalar:.2f}")


@contextmanager
def in_background(work: Callable[[], None]) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    process.start()
    try:
        yield
        if not process.is_alive():
            raise Failure("the downloads stopped early")
    finally:
        process.kill()
        process.join()


def download(listener: socket.socket, port: int, file: Path) -> None:
    """Plays both ends of the downloads. It neither copies nor decrypts, so that one core of it
    can outrun the proxy."""
    context, selector = client_context(), selectors.DefaultSelector()
    source, scratch = os.open(file, os.O_RDONLY), bytearray(4 * MIB)
    for _ in range(DOWNLOADS):
        tls = context.wrap_socket(socket.create_connection((HOST, port), 10))
        tls.sendall(b"?")
        # The first to arrive may be the probe that saw the proxy start.
        while not (served := listener.accept()[0]).recv(1):
            served.close()
        for end, event in ((socket.socket(fileno=tls.detach()), selectors.EVENT_READ),
                           (served, selectors.EVENT_WRITE)):
            end.setblocking(False)
            selector.register(end, event, end)
    selector.register(listener, selectors.EVENT_READ, listener)
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for key, event in selector.select(1):
            if key.data is listener:
                listener.accept()[0].close()
            elif event == selectors.EVENT_WRITE:
                os.sendfile(key.fd, source, 0, MIB)
            elif not key.data.recv_into(scratch, 0, socket.MSG_TRUNC):
                return


def loaded(bench: Bench) -> None:
    context = client_context()
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((HOST, 0)))
        proxy = bench.proxy(stack, listener.getsockname()[1], 0, "--workers 1")
        file = bench.work / str(MIB)
        stack.enter_context(in_background(lambda: download(listener, proxy.port, file)))
        time.sleep(1)
        cpu, start = usage(proxy.pid)[0], time.monotonic()
        times = [time_handshake(context, proxy.port) for _ in range(HANDSHAKES)]
        busy = (usage(proxy.pid)[0] - cpu) / (time.monotonic() - start)
    if busy < 0.9:
        raise Failure(f"the downloads kept the worker only {busy:.0%} busy")
    print(f"loaded: {DOWNLOADS} downloads, worker {busy:.0%} busy, handshake median"
          f" {median(times):.1f} ms, p99 {quantiles(times, n=100)[-1]:.1f} ms")


def workers(bench: Bench) -> None:
    scenario = SCENARIOS["rsa"]
    with ExitStack() as stack:
        backend = bench.nginx(stack)
        one, two = (bench.proxy(stack, backend, "0,1", f"--workers {count}") for count in (1, 2))
        rounds = [[measure_load(scenario, proxy.pid, proxy.port, bench.work, "0,1").value
                   for proxy in (one, two)] for _ in range(ROUNDS + 1)]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{HOST}:{two.admin}/metrics", timeout=10) as response:
            metrics = response.read().decode()
    counts = [int(count) for count in re.findall(r"connections_total\{worker.*\} (\d+)", metrics)]
    shares = " and ".join(f"{count / sum(counts):.1%}" for count in counts)
    cost = median(alone / together for alone, together in rounds[1:])
    print(f"workers: shares {shares}, CPU for a handshake {cost:.2f} of one worker's")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", nargs="?", default="target/release/manyshake")
    binary = parser.parse_args().binary
    settle(1)
    with workplace() as work:
        try:
            for part in (lone, loaded, workers):
                part(Bench(binary, work))
        except (Failure, OSError) as error:
            print(f"failed: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
