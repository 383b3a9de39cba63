"""What a row was measured with: the machine, and the version of each program."""

import hashlib
import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path

from ..processes import Failure, output
from ..proxies import Proxy

# Of each peer: how it is written, and the argument that prints its version and its library's.
PROGRAMS = {"nginx": ("nginx", "-V"), "haproxy": ("HAProxy", "-vv"), "h2o": ("H2O", "--version")}
LIBRARY = r"(AWS-LC [\d.]+|BoringSSL|(?:LibreSSL|OpenSSL) [\d.]+\b(?![\d.]| \(compatible))"
FEATURES = {"avx2": "AVX2", "vaes": "VAES", "avx512ifma": "AVX-512 IFMA"}


def cpu() -> str:
    """With its family and model, since a virtual machine's name for it says little."""
    info = cpuinfo()
    if not (flags := info.get("flags", "").split()):
        return platform.machine()
    has = [("" if flag in flags else "no ") + name for flag, name in FEATURES.items()]
    return (f"{info['model name']} (family {info['cpu family']}, model {info['model']};"
            f" {', '.join(has)})")


def machine() -> str:
    kind = "A virtual machine" if "hypervisor" in cpuinfo().get("flags", "") else "A machine"
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    kernel = platform.release().partition("-")[0]
    return f"{kind} with {os.cpu_count()} cores of {cpu()}, running {system} on Linux {kernel}"


def cpuinfo() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}


def own_version(binary: Path) -> str:
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()[:12]
    return f"{output(str(binary), '--version').strip()}, the binary with SHA-256 `{digest}…`"


def peer_versions(peers: Mapping[str, Proxy]) -> dict[str, list[str]]:
    """Each peer's name and version, and its TLS library."""
    versions = {}
    for name, peer in peers.items():
        title, argument = PROGRAMS[name]
        number = find(r"(\d+\.\d+(\.\d+)?(-(?i:dev)\d*)?)", peer.binary, argument)
        library = "picotls on " * (name == "h2o") + find(LIBRARY, peer.binary, argument)
        versions[name] = [f"{title} {number}", library]
    return versions


def find(pattern: str, *argv: str) -> str:
    text = output(*argv)
    if not (match := re.search(pattern, text)):
        raise Failure(f"no {pattern!r} in the output of {' '.join(argv)}:\n{text}")
    return match[1]
