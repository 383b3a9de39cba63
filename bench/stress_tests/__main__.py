"""Stress the server, print each figure beside its target, and exit with 1 on a miss.

Each scenario runs in network, process and mount namespaces of its own, so its load
reaches nothing else, and its processes and files end with it.
"""

import argparse
import asyncio
import os
import resource
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Coroutine
from pathlib import Path
from shutil import which

from . import buffers, certificates, connections, fleet, limits, overload, reloads, soak
from .cap import memory_cap
from .run import Run, shell

ROOT = Path(__file__).resolve().parents[2]
SCENARIOS: dict[str, Callable[[Run], Coroutine[None, None, None]]] = {
    "reloads": reloads.main,
    "certificates": certificates.main,
    "overload": overload.main,
    "connections": connections.main,
    "limits": limits.main,
    "buffers": buffers.main,
    "fleet": fleet.main,
    "soak": soak.main,
}
CAPPED = {"limits", "buffers"}
TOOLS = {"unshare": "util-linux", "ip": "iproute2", "nft": "nftables"}
LONGEST_SECONDS = 900  # of a scenario, beside the soak's own time


def main() -> int:
    flags = parse_flags()
    if flags.inside:
        return run_inside(flags)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    names = flags.scenario or list(SCENARIOS)
    if flags.binary is None:
        flags.binary = build("manyshake")
    if flags.handshakes is None and "overload" in names:
        flags.handshakes = build("handshakes")
    missed = [name for name in names if not run_apart(name, flags)]
    print(f"\nmissed: {', '.join(missed)}" if missed else "\nevery target is met")
    return 1 if missed else 0


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/stress", description=__doc__)
    add = parser.add_argument
    add("scenario", nargs="*", help=f"{', '.join(SCENARIOS)}; by default, all")
    add("--binary", type=program, metavar="FILE", help="the server, in place of a release build")
    add("--handshakes", type=program, metavar="FILE", help="likewise, bench/handshakes")
    add("--soak-seconds", type=int, default=600, metavar="N", help="600 by default")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    add("--group", type=Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    for name in flags.scenario:
        if name not in SCENARIOS:
            parser.error(f"there is no scenario {name}; choose from {', '.join(SCENARIOS)}")
    for tool, package in TOOLS.items():
        if not which(tool):
            parser.error(f"{tool} is missing; install the package {package}")
    if flags.soak_seconds < soak.FEWEST_SECONDS:
        parser.error(f"--soak-seconds must be at least {soak.FEWEST_SECONDS}")
    return flags


def program(text: str) -> Path:
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return path


def build(package: str) -> Path:
    command = ["cargo", "build", "--release", "--locked", "--package", package]
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(f"cannot build {package}")
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / package


def run_apart(name: str, flags: argparse.Namespace) -> bool:
    """When a process namespace's first process ends, the kernel ends all the others."""
    print(f"\n== {name}", flush=True)
    command = ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--pid", "--mount-proc"]
    command += ["--kill-child"] + (["--map-root-user"] if os.geteuid() else [])
    command += [sys.executable, "-m", "stress_tests", "--inside", name]
    with memory_cap(name in CAPPED) as group:
        passed = vars(flags) | {"group": group}
        for flag in ("binary", "handshakes", "soak_seconds", "group"):
            command += [f"--{flag.replace('_', '-')}={passed[flag]}"] if passed[flag] else []
        seconds = LONGEST_SECONDS + (flags.soak_seconds if name == "soak" else 0)
        try:
            done = subprocess.run(command, timeout=seconds, start_new_session=True, check=False)
        except subprocess.TimeoutExpired:
            print(f"MISS  it did not end in {seconds} s")
            return False
    return done.returncode == 0


def run_inside(flags: argparse.Namespace) -> int:
    if os.getpid() != 1:
        sys.exit("--inside is only for the namespaces that this command makes")
    shell("mount -t tmpfs stress /run", "ip link set lo up")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    run = Run(flags.binary, flags.handshakes, flags.soak_seconds, flags.group)
    try:
        asyncio.run(SCENARIOS[flags.scenario[0]](run))
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        run.judge("the scenario", "broke off", "runs to its end", False)
    if run.has_missed:
        run.show_logs()
    return int(run.has_missed)


if __name__ == "__main__":
    sys.exit(main())
