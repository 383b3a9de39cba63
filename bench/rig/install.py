"""Installs the peers, and builds the server and the clients."""

import shutil
import subprocess
import sys
from pathlib import Path

from .processes import ROOT
from .proxies import PEERS, Proxy, newer_peers

PACKAGES = [*PEERS, "iproute2", "nghttp2-client", "openssl", "util-linux"]
BUILD = ["cargo", "build", "--release", "--locked", "--target-dir=target"]
CONDA = ROOT / "target/newer-peers"


def install(server: bool, clients: bool) -> dict[str, Proxy]:
    """Return the peers that there then are."""
    run(ROOT / ".ci/install", *PACKAGES)
    # Apart, so that the clients' features do not change the server's libraries.
    if server:
        run(*BUILD)
    if clients:
        run(*BUILD, "-p", "h3load", "-p", "handshakes", "-p", "visits")
    newer = newer_peers(CONDA)
    if all(Path(peer.binary).exists() for peer in newer.values()):
        return PEERS | newer
    if not shutil.which("micromamba"):
        print("Going on without the newer nginx and Caddy, so the post-quantum rows have no peer."
              " Install micromamba, which takes them from conda-forge.", file=sys.stderr)
        return PEERS
    run("micromamba", "create", "--yes", "--quiet", "--prefix", CONDA, "--override-channels",
        "--channel", "conda-forge", "nginx>=1.29", "openssl>=3.5", "caddy")
    return PEERS | newer


def run(*argv: str | Path) -> None:
    subprocess.run(argv, cwd=ROOT, check=True, stdout=sys.stderr)
