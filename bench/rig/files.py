"""The files that a benchmark needs."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

KIB, MIB = 1 << 10, 1 << 20
# With tickets "off", OpenSSL still sends two stateful ones; this stops those too.
NO_TICKETS = "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nNumTickets=0\n"


@contextmanager
def workplace() -> Iterator[Path]:
    """A temporary folder with the certificates and the backend's files."""
    with tempfile.TemporaryDirectory() as directory:
        prepare(Path(directory))
        yield Path(directory)


def prepare(work: Path) -> None:
    work.chmod(0o755)  # servers started as root read them as an unprivileged user
    (work / "openssl.cnf").write_text(NO_TICKETS)
    for size in (KIB, MIB):
        (work / str(size)).write_bytes(os.urandom(size))
        (work / str(size)).chmod(0o644)
    for name, kind in (("rsa", "rsa:2048"), ("ecdsa", "ec -pkeyopt ec_paramgen_curve:P-256")):
        command = (f"openssl req -x509 -nodes -days 2 -newkey {kind} -subj /CN=localhost"
                   " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
                   f" -keyout {name}.key -out {name}.crt")
        subprocess.run(command.split(), cwd=work, check=True, capture_output=True)
        parts = [(work / f"{name}.{suffix}").read_text() for suffix in ("crt", "key")]
        (work / f"{name}.pem").write_text("".join(parts))
