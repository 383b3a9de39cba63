"""What is measured."""

from dataclasses import dataclass, replace
from typing import Literal

from .processes import KIB, MIB

CIPHER, GROUP, POST_QUANTUM = "TLS_AES_128_GCM_SHA256", "X25519", "X25519MLKEM768"
HANDSHAKES, REQUESTS, DOWNLOADS = "handshakes/CPU-s", "requests/CPU-s", "MiB/CPU-s"
MEMORY, TIME = "bytes/connection", "ms"
CLIENTS = (1, 4, 16, 64)  # at once, in the scenarios of latency
Method = Literal["load", "idle", "latency", "lone", "crowd", "arrivals"]


@dataclass(frozen=True)
class Scenario:
    title: str
    unit: str
    connections: int
    requests: int  # in one turn; for memory, the connections that warm up
    key: str = "ecdsa"
    size: int = KIB
    alpn: str = "http/1.1"
    streams: int = 1
    group: str = GROUP
    tickets: Literal["off", "issued", "used"] = "off"
    seconds: int = 0  # what its rounds may take in the whole benchmark
    method: Method = "load"
    # Clients that arrive at random do so at this share of the best peer's capacity, or of each
    # proxy's own.
    share: float = 0
    of_own_capacity: bool = False

    def lower_is_better(self, figure: str) -> bool:
        return self.unit == MEMORY or figure.endswith(("p50", "p99"))


PQ = Scenario("ECDSA handshakes with tickets", HANDSHAKES, 256, 256, group=POST_QUANTUM,
              tickets="issued", seconds=12)


def arrivals(percent: int, own: bool) -> Scenario:
    whose = "its own" if own else "the best peer's"
    return replace(PQ, title=f"{percent} % of {whose} capacity", method="arrivals",
                   share=percent / 100, of_own_capacity=own, seconds=20)


SCENARIOS = {
    "pq": PQ,
    "pq-quic": replace(PQ, title="QUIC handshakes with tickets", alpn="h3", seconds=24),
    "pq-rsa": replace(PQ, title="RSA-2048 handshakes with tickets", key="rsa"),
    "resumed": Scenario("Resumed handshakes", HANDSHAKES, 256, 256, tickets="used", seconds=12),
    "ecdsa": Scenario("ECDSA handshakes", HANDSHAKES, 256, 256, seconds=14),
    "rsa": Scenario("RSA-2048 handshakes", HANDSHAKES, 256, 256, key="rsa", seconds=14),
    "h1": Scenario("HTTP/1.1 requests", REQUESTS, 64, 6000, seconds=16),
    "h2": Scenario("HTTP/2 requests", REQUESTS, 32, 10000, alpn="h2", streams=10, seconds=16),
    "h3": Scenario("HTTP/3 requests", REQUESTS, 32, 10000, alpn="h3", streams=10, seconds=18),
    "bulk": Scenario("HTTP/1.1 downloads", DOWNLOADS, 8, 200, size=MIB, seconds=16),
    "h3-bulk": Scenario("HTTP/3 downloads", DOWNLOADS, 8, 200, size=MIB, alpn="h3", seconds=18),
    "arrivals-30": arrivals(30, own=False),
    "arrivals-80": arrivals(80, own=False),
    "arrivals-own-30": arrivals(30, own=True),
    "arrivals-own-80": arrivals(80, own=True),
    "idle": Scenario("Idle HTTP/1.1 connection", MEMORY, 5000, 50, method="idle"),
    "idle-h2": Scenario("Idle HTTP/2 connection", MEMORY, 5000, 50, alpn="h2", method="idle"),
    "idle-h3": Scenario("Idle HTTP/3 connection", MEMORY, 2000, 50, alpn="h3", method="idle"),
    "lone-pq": replace(PQ, title="A lone handshake with tickets", unit=TIME, method="lone"),
    "lone-ecdsa": Scenario("A lone handshake", TIME, 1, 0, method="lone", seconds=12),
    "crowd": replace(PQ, title="A request in a crowd of handshakes", unit=TIME, method="crowd",
                     seconds=22),
    "latency-rsa": Scenario("RSA-2048", TIME, max(CLIENTS), 0, key="rsa", method="latency",
                            seconds=22),
    "latency-ecdsa": Scenario("ECDSA", TIME, max(CLIENTS), 0, method="latency", seconds=22),
}
