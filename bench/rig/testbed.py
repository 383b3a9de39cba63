"""A temporary folder with certificates and files, a backend, and the proxies in front of it."""

import argparse
import inspect
import os
import re
import shlex
import socket
import tarfile
import tempfile
from base64 import b64decode, encodebytes
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .processes import KIB, MIB, Cores, Process, output
from .proxies import BACKEND, FLOOR, Program, Proxy
from .scenarios import Scenario
from .site_features import SCRIPTS

HOST = "127.0.0.1"
# With tickets "off", OpenSSL still sends two stateful ones; this stops those too.
NO_TICKETS = "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nNumTickets=0\n"
KEYS = {"rsa": "rsa:2048", "ecdsa": "ec -pkeyopt ec_paramgen_curve:P-256"}


@dataclass(frozen=True)
class Target:
    """A running proxy, and how the load reaches it."""
    process: Process
    host: str
    port: int
    work: Path
    load_core: Cores
    prefix: str = ""  # a command that runs another where the clients are
    datagram: int = 1472  # the largest that QUIC clients take; this is what browsers do
    has_tls: bool = True


class Testbed(ExitStack):
    """This process moves to the core of the load, where the backend runs too."""

    def __init__(self, proxy_core: Cores, load_core: Cores) -> None:
        super().__init__()
        self.proxy_core, self.load_core, self.started = proxy_core, load_core, 0
        os.sched_setaffinity(0, map(int, str(load_core).split(",")))
        self.work = work = Path(self.enter_context(tempfile.TemporaryDirectory()))
        os.umask(0o022)  # servers started as root read the files as an unprivileged user
        work.chmod(0o755)
        (work / "openssl.cnf").write_text(NO_TICKETS)
        os.environ["OPENSSL_CONF"] = str(work / "openssl.cnf")
        (work / "files").mkdir()
        self.add_files(KIB, MIB)
        self.certificate("ecdsa")
        self.backend = f"{HOST}:{free_port()}"

    def add_files(self, *sizes: int) -> None:
        """Each is named after its size."""
        for size in sizes:
            (self.work / f"files/{size}").write_bytes(os.urandom(size))

    def add_files_for(self, s: Scenario) -> None:
        self.add_files(s.size)
        if s.feature == "ech":
            self.add_ech_key()
        elif s.feature == "gzip":  # code and prose that do not change with this project
            text = "".join(map(inspect.getsource, (argparse, inspect, tarfile))).encode()
            (self.work / f"files/{s.size}").write_bytes((2 * text)[:s.size])
        elif s.feature == "fastcgi":
            (self.work / f"files{s.path}").write_text(
                f"<?php header('Content-Length: {s.size}'); readfile(__DIR__ . '/{s.size}');")
        elif s.feature == "script":
            for name, script in SCRIPTS.items():
                (self.work / name).write_text(script)

    def add_ech_key(self) -> None:
        """With the ECHConfigList (RFC 9849) that H2O derives from it, as that takes no other."""
        def vector(data: bytes, width: int = 2) -> bytes:
            return len(data).to_bytes(width) + data

        path = self.work / "ech.pem"
        output("openssl", "genpkey", "-algorithm", "x25519", "-out", path)
        public = b64decode(output("openssl", "pkey", "-pubout", "-in", path).splitlines()[1])[-32:]
        config = (b"\1\0\x20" + vector(public) + vector(b"\0\1\0\1") + b"\x40"
                  + vector(b"localhost", 1) + vector(b""))
        text = encodebytes(vector(b"\xfe\x0d" + vector(config))).decode()
        with path.open("a") as file:
            file.write(f"-----BEGIN ECHCONFIG-----\n{text}-----END ECHCONFIG-----\n")

    def start_backend(self, program: Program = BACKEND) -> None:
        self.serve("backend", program, self.backend, self.load_core, {})

    def start(self, proxy: Proxy, s: Scenario, host: str = HOST, port: int = 0) -> Target:
        self.started += 1
        port, stem = port or free_port(), self.certificate(s.key)
        values = {"listen": f"{host}:{port}", "host": host, "port": str(port),
                  "cert": f"{stem}.crt", "key": f"{stem}.key", "pem": f"{stem}.pem"}
        process = self.serve(f"{Path(proxy.binary).name}{self.started}", proxy.program(s),
                             values["listen"], self.proxy_core, values)
        return Target(process, host, port, self.work, self.load_core,
                      has_tls=proxy.binary != FLOOR and s.feature != "plain")

    def serve(self, role: str, program: Program, address: str, cores: Cores,
              values: dict[str, str]) -> Process:
        """Fill in a program's placeholders, start it, and wait until it listens."""
        config = self.work / f"{role}.conf"
        values = values | {"dir": str(self.work), "backend": self.backend, "role": role,
                           "config": str(config), "backend_port": self.backend.split(":")[1],
                           "ca": f"{self.work}/ecdsa.crt", "ca_key": f"{self.work}/ecdsa.key"}

        def fill(text: str) -> str:
            return re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), text)

        config.write_text(fill(program[1]))
        argv = [fill(word) for word in shlex.split(program[0])]
        process = self.enter_context(Process(config.with_suffix(".log")).spawn(argv, cores))
        process.wait_until("start", lambda: listens(address))
        return process

    def certificate(self, kind: str) -> Path:
        """The stem of a .crt, a .key, and a .pem with both."""
        stem = self.work / kind
        crt, key, pem = (stem.with_suffix(suffix) for suffix in (".crt", ".key", ".pem"))
        if not pem.exists():
            command = (f"openssl req -x509 -nodes -days 2 -newkey {KEYS[kind]} -subj /CN=localhost"
                       " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE")
            output(*command.split(), "-keyout", key, "-out", crt)
            pem.write_text(crt.read_text() + key.read_text())
        return stem


def listens(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])
