"""Show that batching costs a lone client nothing, starves nobody, and scales over workers.

lone       RSA-2048 handshakes one at a time, in turns with `--provider scalar`.
loaded     The same, while downloads keep the worker busy.
workers    Two workers beside one: their shares, and the CPU time for a handshake.
"""

import multiprocessing
import os
import re
import selectors
import socket
import ssl
import time
from argparse import Namespace
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles

from ..options import Add, binary_and_rounds
from ..processes import MIB, Failure
from ..proxies import manyshake
from ..rounds import Plan, ratio, take_turns
from ..scenarios import GROUP, SCENARIOS
from ..testbed import HOST, Target, Testbed, free_port
from ..turns.load import measure_load

DOWNLOADS, HANDSHAKES, RSA = 16, 1000, SCENARIOS["rsa-tcp"]


def arguments(add: Add) -> None:
    binary_and_rounds(add, 15)


def main(args: Namespace) -> None:
    both = ",".join(map(str, args.cores))
    for part, cores in ((lone, args.cores), (loaded, args.cores), (workers, [both, both])):
        with Testbed(*cores) as bed:
            part(bed, args)


def start(bed: Testbed, args: Namespace, flags: str = "", workers: int = 1) -> Target:
    return bed.start(manyshake(args.binary, flags, workers=workers), RSA)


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


def lone(bed: Testbed, args: Namespace) -> None:
    context = client_context()
    bed.start_backend()
    ports = [start(bed, args, f"--provider {provider}").port for provider in ("auto", "scalar")]
    turns = [[time_handshake(context, port) for port in ports] for _ in range(HANDSHAKES)]
    auto, scalar = (median(times) for times in zip(*turns))
    print(f"lone: median {auto:.2f} ms, with scalar {scalar:.2f} ms, ratio {auto / scalar:.2f}")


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


def loaded(bed: Testbed, args: Namespace) -> None:
    context, listener = client_context(), bed.enter_context(socket.create_server((HOST, 0)))
    bed.backend = f"{HOST}:{listener.getsockname()[1]}"
    proxy = start(bed, args)
    downloads = multiprocessing.get_context("fork").Process(
        target=download, args=(listener, proxy.port, bed.work / f"files/{MIB}"))
    downloads.start()
    bed.callback(downloads.kill)
    time.sleep(1)
    cpu, began = proxy.process.cpu_seconds(), time.monotonic()
    times = [time_handshake(context, proxy.port) for _ in range(HANDSHAKES)]
    busy = (proxy.process.cpu_seconds() - cpu) / (time.monotonic() - began)
    if busy < 0.9 or not downloads.is_alive():
        raise Failure(f"the downloads stopped early, or kept the worker only {busy:.0%} busy")
    print(f"loaded: {DOWNLOADS} downloads, worker {busy:.0%} busy, handshake median"
          f" {median(times):.1f} ms, p99 {quantiles(times, n=100)[-1]:.1f} ms")


def workers(bed: Testbed, args: Namespace) -> None:
    bed.start_backend()
    admin = HTTPConnection(HOST, free_port(), timeout=10)
    targets = {"one": start(bed, args),
               "two": start(bed, args, f"--admin {HOST}:{admin.port}", workers=2)}
    samples = take_turns(lambda name, _: measure_load(RSA, targets[name]), list(targets),
                         Plan("workers", args.cores, args.rounds))
    admin.request("GET", "/metrics")
    metrics = admin.getresponse().read().decode()
    counts = [int(count) for count in re.findall(r"connections_total\{worker.*\} (\d+)", metrics)]
    shares = " and ".join(f"{count / sum(counts):.1%}" for count in counts)
    cost = ratio(samples, "one", "two")
    print(f"workers: shares {shares}, CPU for a handshake {cost:.2f} of one worker's")
