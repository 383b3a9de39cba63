"""Installs the backend and h2load, and builds the server and the other clients."""

import subprocess
import sys
from pathlib import Path

from .processes import ROOT

PACKAGES = ["iproute2", "nghttp2-client", "nginx", "openssl", "util-linux"]
BUILD = ["cargo", "build", "--release", "--locked", "--target-dir=target"]


def install(server: bool, clients: bool) -> None:
    run(ROOT / ".ci/install", *PACKAGES)
    # Apart, so that the clients' features do not change the server's libraries.
    if server:
        run(*BUILD)
    if clients:
        run(*BUILD, "-p", "h3load", "-p", "handshakes", "-p", "visits")


def run(*argv: str | Path) -> None:
    subprocess.run(argv, cwd=ROOT, check=True, stdout=sys.stderr)
