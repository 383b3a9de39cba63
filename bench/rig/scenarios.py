"""What is measured."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from .processes import KIB, MIB

GROUP, POST_QUANTUM = "X25519", "X25519MLKEM768"
HANDSHAKES, REQUESTS, BYTES = "handshakes/CPU-s", "requests/CPU-s", "MiB/CPU-s"
MEMORY, TIME = "bytes/connection", "ms"
CLIENTS = (1, 4, 16, 64)  # at once, in the scenarios of latency
Method = Literal["load", "idle", "latency", "lone", "crowd", "arrivals"]
Feature = Literal["tickets", "files", "https", "h2c", "tcp", "websocket", "websocket-h2", "grpc",
                  "relay", "upload", "tls12", "client-cert", "ech", "log",
                  "plain", "rewrite", "fastcgi", "auth", "gzip", "script", "observed"]
VERSIONS = {"h1": ("http/1.1", "HTTP/1.1"), "h2": ("h2", "HTTP/2"), "h3": ("h3", "HTTP/3")}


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
    feature: Feature | None = None  # only the proxies that have it take part
    cipher: Literal["aes", "chacha"] = "aes"
    upload: int = 0  # the size of each request's body
    has_floor: bool = False
    headers: tuple[str, ...] = ()  # that h2load adds

    @property
    def echo(self) -> str:
        """The kind of message that takes the place of a request, if any does."""
        kind = (self.feature or "").removesuffix("-h2")
        return kind if kind in ("tcp", "websocket", "grpc") else ""

    @property
    def path(self) -> str:
        forms = {"rewrite": "/u/{}", "fastcgi": "/{}.php"}
        return forms.get(self.feature or "", "/{}").format(self.size)

    @property
    def work(self) -> float:
        """Of one turn, in its unit."""
        return self.requests * (max(self.size, self.upload) / MIB if self.unit == BYTES else 1)

    def lower_is_better(self, figure: str) -> bool:
        return self.unit == MEMORY or figure.endswith(("p50", "p99"))


PQ = Scenario("ECDSA handshakes with tickets", HANDSHAKES, 256, 256, group=POST_QUANTUM,
              tickets="issued", seconds=12)


def arrivals(percent: int, own: bool) -> Scenario:
    whose = "its own" if own else "the best peer's"
    return replace(PQ, title=f"{percent} % of {whose} capacity", method="arrivals",
                   share=percent / 100, of_own_capacity=own, seconds=20)


def wide() -> Iterator[tuple[str, Scenario]]:
    """Each feature through each protocol, at sizes that no other row has."""
    features: list[tuple[Feature, str, str]] = [
        ("https", "To an `https://` backend", "h1 h2 h3"),
        ("h2c", "To an `h2c://` backend", "h1 h2 h3"),
        ("grpc", "gRPC messages", "h2 h3"),
        ("websocket", "WebSocket messages", "h1"),
        ("websocket-h2", "WebSocket messages", "h2"),
        ("tcp", "Writes to a TCP backend", "h1"),
        ("tls12", "TLS 1.2", "h1 h2"),
        ("client-cert", "With a client certificate", "h1 h2 h3"),
        ("log", "With the access log", "h1 h2 h3"),
    ]
    for feature, title, versions in features:
        for version in versions.split():
            (alpn, written), streams = VERSIONS[version], 1 if version == "h1" else 8
            name = feature if feature in ("tcp", "websocket-h2") else f"{feature}-{version}"
            text = title if feature == "tcp" else f"{title}, {written}"
            small = Scenario(f"{text}, 100 B", REQUESTS, 48 if streams == 1 else 16, 4000, size=100,
                             alpn=alpn, streams=streams, feature=feature)
            yield name, small
            if feature not in ("client-cert", "log"):
                size = 50_000 if small.echo else 300_000
                yield f"{name}-large", replace(small, title=f"{text}, {size // 1000} kB", unit=BYTES,
                                               connections=6, streams=min(streams, 2), size=size,
                                               requests=60_000_000 // size // (1 + bool(small.echo)))
    handshakes = Scenario("TLS 1.2 handshakes", HANDSHAKES, 128, 128, size=100, feature="tls12")
    yield "tls12-handshakes", handshakes
    kinds: dict[Feature, str] = {"client-cert": "a client certificate", "ech": "ECH"}
    for feature, title in kinds.items():
        s = replace(handshakes, title=f"Handshakes with {title}", feature=feature)
        yield f"{feature}-handshakes", s
        yield f"{feature}-quic", replace(s, title=f"QUIC handshakes with {title}", alpn="h3")


ECDSA = Scenario("ECDSA handshakes", HANDSHAKES, 256, 256, seconds=12)
RSA = replace(ECDSA, title="RSA-2048 handshakes", key="rsa")
H1 = Scenario("HTTP/1.1 requests", REQUESTS, 64, 6000, seconds=16, has_floor=True)
H2 = replace(H1, title="HTTP/2 requests", connections=32, requests=10000, alpn="h2", streams=10)
H3 = replace(H2, title="HTTP/3 requests", alpn="h3", seconds=18, has_floor=False)
BULK = Scenario("HTTP/1.1 downloads", BYTES, 8, 200, size=MIB, seconds=16, has_floor=True)
UPLOAD = replace(BULK, title="HTTP/1.1 uploads", size=KIB, upload=MIB, feature="upload", seconds=12)


def files(s: Scenario, title: str) -> Scenario:
    return replace(s, title=title, feature="files", has_floor=s.unit == BYTES, seconds=10)


def relayed(s: Scenario) -> Scenario:
    """Each proxy passes the bytes on, over a new connection for each client."""
    return replace(s, title=f"{s.title}, to a TCP backend", feature="relay", seconds=8)


def sites() -> Iterator[tuple[str, Scenario]]:
    """What real sites use, through each protocol, with a small response and a large one."""
    features: list[tuple[Feature, str, str, int, int]] = [
        ("plain", "Without TLS", "h1 h2", KIB, 300_000),
        ("rewrite", "A pattern, a rewrite and variables", "h1 h2 h3", KIB, 0),
        ("fastcgi", "To php-fpm", "h1 h2 h3", KIB, 300_000),
        ("auth", "Forward-auth", "h1 h2 h3", KIB, 0),
        ("gzip", "gzip", "h1 h2", 4000, 300_000),
        ("script", "A script reads and sets a header", "h1 h2", KIB, 0),
        ("observed", "The admin port and the JSON log", "h1", KIB, 0),
    ]
    for feature, title, versions, small, large in features:
        for version in versions.split():
            alpn, written = VERSIONS[version]
            s = replace(H1 if version == "h1" else replace(H2, connections=8, streams=8),
                        title=f"{title}, {written}, {small // 1000} kB", alpn=alpn, size=small,
                        requests=1500 if feature in ("fastcgi", "gzip") else 5000, feature=feature,
                        has_floor=False, seconds=8 if version == "h1" else 0)
            yield f"{feature}-{version}", s
            if large:
                yield f"{feature}-{version}-large", replace(
                    s, title=f"{title}, {written}, {large // 1000} kB", unit=BYTES, connections=6,
                    streams=min(s.streams, 2), size=large, seconds=0,
                    requests=60 if feature == "gzip" else 200)


WIDE, SITES = dict(wide()), dict(sites())
SCENARIOS = {
    "pq": PQ,
    "pq-quic": replace(PQ, title="QUIC handshakes with tickets", alpn="h3", seconds=24),
    "pq-rsa": replace(PQ, title="RSA-2048 handshakes with tickets", key="rsa"),
    "resumed": Scenario("Resumed handshakes", HANDSHAKES, 256, 256, tickets="used", seconds=12),
    "ecdsa": ECDSA,
    "ecdsa-tcp": relayed(ECDSA),
    "rsa": RSA,
    "rsa-tcp": relayed(RSA),
    "h1": H1,
    "h2": H2,
    "h3": H3,
    "lone": replace(H1, title="One request at a time", connections=1, requests=2000, seconds=12),
    "bulk": BULK,
    "bulk-tcp": replace(relayed(BULK), has_floor=False),
    "h3-bulk": replace(BULK, title="HTTP/3 downloads", alpn="h3", seconds=18, has_floor=False),
    "chacha": replace(BULK, title="Downloads with ChaCha20-Poly1305", cipher="chacha", seconds=12,
                      has_floor=False),
    "upload-h1": UPLOAD,
    "upload-h2": replace(UPLOAD, title="HTTP/2 uploads", alpn="h2"),
    "files-h1": files(H1, "Files of 1 KiB, HTTP/1.1"),
    "files-h2": files(replace(H2, requests=20000), "Files of 1 KiB, HTTP/2"),
    "files-h3": files(H3, "Files of 1 KiB, HTTP/3"),
    "files-bulk": files(BULK, "Files of 1 MiB"),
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
    **WIDE,
    **SITES,
}
MAIN = [name for name in SCENARIOS if name not in WIDE | SITES]
GROUPS = {
    "data": [name for name in MAIN if SCENARIOS[name].unit in (REQUESTS, BYTES)],
    "wide": list(WIDE),
    "sites": list(SITES),
}


def expand(words: list[str]) -> list[str]:
    """Puts its rows in the place of each group."""
    return [name for word in words for name in GROUPS.get(word, [word])]
