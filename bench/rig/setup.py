"""What a row was measured with: the machine, and the version of each program."""

import hashlib
import os
import platform
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .processes import Failure
from .proxies import Proxy

# By the name of the program: how it is written, and the arguments that print its version.
PROGRAMS = {"nginx": ("nginx", "-V"), "haproxy": ("HAProxy", "-v"), "h2o": ("H2O", "--version"),
            "hitch": ("hitch", "--version"), "caddy": ("Caddy", "version")}
FEATURES = {"avx2": "AVX2", "vaes": "VAES", "avx512ifma": "AVX-512 IFMA"}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = cpu.get("flags", "").split()
    has = [("" if flag in flags else "no ") + name for flag, name in FEATURES.items()]
    model = (f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']};"
             f" {', '.join(has)})" if flags else platform.machine())
    kind = "A virtual machine" if "hypervisor" in flags else "A machine"
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    kernel = platform.release().partition("-")[0]
    return f"{kind} with {os.cpu_count()} cores of {model}, running {system} on Linux {kernel}"


def own_version(binary: Path) -> str:
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()[:12]
    return f"{output(str(binary), '--version').strip()}, the binary with SHA-256 `{digest}…`"


def peer_versions(peers: Mapping[str, Proxy]) -> dict[str, list[str]]:
    """Each peer's name and version, and its TLS library."""
    versions = {}
    for name, peer in peers.items():
        title, argument = PROGRAMS[Path(peer.binary).name]
        number = find(r"(\d+\.\d+\.\d+)", peer.binary, argument)
        versions[name] = [f"{title} {number}", library(title, peer.binary)]
    return versions


def library(title: str, binary: str) -> str:
    if title == "Caddy":
        return "Go " + find(r"\bgo(1\.[\d.]+)", binary, "build-info")
    loaded = Path(find(r"libcrypto\S* => (\S+)", "sh", "-c", 'ldd "$(command -v "$0")"', binary))
    if not (version := re.search(rb"OpenSSL \d+\.\d+\.\d+", loaded.read_bytes())):
        raise Failure(f"{loaded} does not say which OpenSSL it is")
    return "picotls on " * (title == "H2O") + version[0].decode()


def find(pattern: str, *argv: str) -> str:
    text = output(*argv)
    if not (match := re.search(pattern, text)):
        raise Failure(f"no {pattern!r} in the output of {' '.join(argv)}:\n{text}")
    return match[1]


def output(*argv: str) -> str:
    return subprocess.check_output(argv, stderr=subprocess.STDOUT, text=True, timeout=30)
