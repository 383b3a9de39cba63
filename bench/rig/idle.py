"""The growth of a proxy's resident memory for each idle connection. The kernel's is left out."""

import select
import socket
import ssl
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from http.client import HTTPResponse
from pathlib import Path

from .clients import h3load, paused, visits
from .files import KIB
from .processes import HOST, Cores, Failure, usage
from .scenarios import GROUP, Scenario

REST = 1  # seconds from the last request to the measurement


def measure_idle(s: Scenario, pid: int, port: int, work: Path, core: Cores) -> float:
    if s.alpn == "http/1.1":
        return measure_http1(s, pid, port)

    def holding(count: int) -> list[str]:
        some = replace(s, connections=count)
        return ([*h3load(some, port, work), "--idle"] if s.alpn == "h3"
                else visits("idle", some, port, work))

    with paused(holding(s.requests), s.requests, core, work / "warm.log"):
        before = usage(pid)[2]
        with paused(holding(s.connections), s.connections, core, work / "idle.log"):
            time.sleep(REST)
            after = usage(pid)[2]
    return (after - before) / s.connections


def measure_http1(s: Scenario, pid: int, port: int) -> float:
    with ExitStack() as stack:
        connect(port, s.requests, stack)
        before = usage(pid)[2]
        poller = select.poll()
        for connection in connect(port, s.connections, stack):
            poller.register(connection, select.POLLRDHUP)
        time.sleep(REST)
        after = usage(pid)[2]
        if closed := poller.poll(0):
            raise Failure(f"the proxy closed {len(closed)} idle connections")
    return (after - before) / s.connections


def connect(port: int, count: int, stack: ExitStack) -> list[ssl.SSLSocket]:
    """Open connections, complete one request on each, and leave them open."""
    context = client_context()
    connections = []
    for _ in range(count):
        plain = socket.create_connection((HOST, port), 10)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tls = stack.enter_context(context.wrap_socket(plain, server_hostname="localhost"))
        tls.sendall(f"GET /{KIB} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        with HTTPResponse(tls) as response:
            response.begin()
            if response.status != 200 or len(response.read()) != KIB:
                raise Failure(f"wrong response (status {response.status})")
        connections.append(tls)
    return connections


def client_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["http/1.1"])
    context.set_ecdh_curve("prime256v1")  # kept only by Pythons too old to name X25519
    with suppress(ssl.SSLError):
        context.set_ecdh_curve(GROUP)
    return context
