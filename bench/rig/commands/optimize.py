"""Build the fastest manyshake, with profile-guided optimisation, as target/optimized/manyshake.

It builds one that counts its branches, gives that a turn of each row, and builds again with the
counts. It installs what it needs, and takes about a quarter of an hour.
"""

import os
import re
import shutil
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..options import Add
from ..processes import ROOT, Failure, build, install, output
from ..proxies import PACKAGES, manyshake
from ..rounds import Plan, measure
from ..scenarios import SCENARIOS, Scenario

FOLDER = ROOT / "target/optimized"
BINARY = FOLDER / "manyshake"
# With counts, the compiler may turn a selection into a branch. So no package that computes with a
# key is here, nor one that such code is inlined into.
OWN = ["accesslog", "budget", "http", "metrics", "net", "os", "quic", "quic-proto", "script",
       "template", "upstream", "web"]
PROFILED = ["manyshake", *(f"manyshake-{name}" for name in OWN), "bytes", "futures-util", "h2",
            "http", "httparse", "mio", "rustix", "slab", "socket2", "tokio", "zlib-rs"]
# Code that the training has not reached is still to be fast, and not small.
USE_FLAGS = ["-Cllvm-args=-pgso=false"]
BROWSER = ("accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
           "accept-language: en-GB,en;q=0.5", "cookie: theme=dark; visit=3f9a1c0e5b7d2846",
           "referer: https://localhost/", "priority: u=2, i", "sec-fetch-dest: document",
           "sec-fetch-mode: navigate", "sec-fetch-site: same-origin")


def arguments(_: Add) -> None:
    pass


def main(args: Namespace) -> None:
    build(*["load", "origin"] * (not args.clients))
    print(optimize(args.cores))


def optimize(cores: list[int]) -> Path:
    """The load generators must be on the PATH."""
    install(*PACKAGES)
    profdata = find_profdata()
    with tempfile.TemporaryDirectory() as folder:
        counting = compile_with(f"-Cprofile-generate={folder}")
        for name, s in training():
            measure({"manyshake": manyshake(counting)}, s, Plan(f"training on {name}", cores, 1))
        profile = FOLDER / "manyshake.profdata"
        output(profdata, "merge", "--output", profile, *Path(folder).glob("*.profraw"))
    for line in output(profdata, "show", "--all-functions", profile).splitlines():
        if "manyshake_kernels" in line and "drop_in_place" not in line:
            raise Failure(f"a kernel would be compiled with counts: {line.strip()}")
    built = compile_with(f"-Cprofile-use={profile}", *USE_FLAGS)
    BINARY.unlink(missing_ok=True)  # it may be running
    return Path(shutil.copy(built, BINARY))


def training() -> Iterator[tuple[str, Scenario]]:
    """No size is one that is timed, and every other row has a browser's headers."""
    rows = [(name, s) for name, s in SCENARIOS.items() if s.method == "load"]
    for number, (name, s) in enumerate(rows):
        yield name, replace(s, size=s.size * (5 + number % 3) // 8 + 7,
                            headers=BROWSER if number % 2 else ())
    yield "gzip as a stream", replace(SCENARIOS["gzip-h1-large"], size=600_000, requests=20)


def compile_with(*flags: str) -> Path:
    """Cargo does not see what a wrapper adds, so those packages are cleaned first."""
    variables = {"RUSTC_WRAPPER": str(Path(__file__).with_name("rustc-with-profile")),
                 "PROFILED_PACKAGES": " ".join(PROFILED), "PROFILE_FLAGS": "\n".join(flags)}
    common = ["--release", "--locked", f"--target-dir={FOLDER}"]
    for command in (["clean", *(f"--package={name}" for name in PROFILED)],
                    ["build", "--package=manyshake"]):
        subprocess.run(["cargo", *command, *common], cwd=ROOT, env=os.environ | variables, check=True)
    return FOLDER / "release/manyshake"


def find_profdata() -> Path:
    """It must be of rustc's own LLVM: from `rustup component add llvm-tools`, or else Debian's."""
    rustups = Path(output("rustc", "--print=target-libdir").strip()).with_name("bin") / "llvm-profdata"
    if rustups.is_file():
        return rustups
    major = re.findall(r"LLVM version: (\d+)", output("rustc", "-vV"))[0]
    install(f"llvm-{major}")
    return Path(f"/usr/bin/llvm-profdata-{major}")
