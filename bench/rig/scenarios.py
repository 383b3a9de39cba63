"""What is measured."""

from dataclasses import dataclass
from typing import Literal

from .files import KIB, MIB

CIPHER, GROUP, POST_QUANTUM = "TLS_AES_128_GCM_SHA256", "X25519", "X25519MLKEM768"
HANDSHAKES, REQUESTS, DOWNLOADS = "handshakes/CPU-s", "requests/CPU-s", "MiB/CPU-s"
MEMORY, TIME = "bytes/connection", "ms"
CLIENTS = (1, 4, 16, 64)  # at once, in the scenarios of latency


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

    @property
    def lower_is_better(self) -> bool:
        return self.unit in (MEMORY, TIME)


SCENARIOS = {
    "rsa": Scenario("RSA-2048 handshakes", HANDSHAKES, 256, 256, key="rsa", seconds=26),
    "ecdsa": Scenario("ECDSA P-256 handshakes", HANDSHAKES, 256, 256, seconds=22),
    "pq-rsa": Scenario("Post-quantum with tickets, RSA", HANDSHAKES, 256, 256, key="rsa",
                       group=POST_QUANTUM, tickets="issued", seconds=8),
    "pq": Scenario("Post-quantum with tickets, ECDSA", HANDSHAKES, 256, 256,
                   group=POST_QUANTUM, tickets="issued", seconds=6),
    "resumed": Scenario("Resumed handshakes", HANDSHAKES, 256, 256, tickets="used", seconds=18),
    "h1": Scenario("HTTP/1.1 requests", REQUESTS, 64, 6000, seconds=28),
    "h2": Scenario("HTTP/2 requests", REQUESTS, 32, 10000, alpn="h2", streams=10, seconds=28),
    "h3": Scenario("HTTP/3 requests", REQUESTS, 32, 10000, alpn="h3", streams=10, seconds=18),
    "bulk": Scenario("HTTP/1.1 downloads", DOWNLOADS, 8, 200, size=MIB, seconds=22),
    "h3-bulk": Scenario("HTTP/3 downloads", DOWNLOADS, 8, 200, size=MIB, alpn="h3", seconds=18),
    "idle": Scenario("Idle HTTP/1.1 connection", MEMORY, 5000, 50),
    "idle-h2": Scenario("Idle HTTP/2 connection", MEMORY, 5000, 50, alpn="h2"),
    "idle-h3": Scenario("Idle HTTP/3 connection", MEMORY, 2000, 50, alpn="h3"),
    "latency-rsa": Scenario("RSA-2048", TIME, max(CLIENTS), 0, key="rsa", seconds=36),
    "latency-ecdsa": Scenario("ECDSA P-256", TIME, max(CLIENTS), 0, seconds=36),
}
