"""Time the parsing of HTTP/1.1 request heads, with and without httparse's vector instructions."""

import os
import re
import subprocess
from argparse import Namespace

from ..options import Add, count
from ..processes import ROOT, output


def arguments(add: Add) -> None:
    add("--rounds", type=count, default=5, help="of which the best is kept (default: 5)")


def main(args: Namespace) -> None:
    binaries = {name: build(name, switch) for switch, name in enumerate(["vector", "scalar"])}
    # In turns, so that a change in the machine's speed meets both.
    lines = [f"{name} {line}".split() for _ in range(args.rounds)
             for name, binary in binaries.items() for line in output(binary).splitlines()]
    slowest_first = sorted(lines, key=lambda words: -float(words[4]))
    for _, words in sorted({(words[1], words[0]): words for words in slowest_first}.items()):
        print(*words)


def build(name: str, switch: int) -> str:
    """Cargo does not rebuild httparse when the switch changes, so each has a folder of its own."""
    cargo = (f"cargo bench -p manyshake-http --bench parse --no-run --target-dir target/parse-{name}"
             " --message-format json-render-diagnostics")
    variables = os.environ | {"CARGO_CFG_HTTPARSE_DISABLE_SIMD": str(switch)}
    messages = subprocess.check_output(cargo.split(), cwd=ROOT, env=variables, text=True)
    return str(re.findall(r'"executable":"([^"]*)"', messages)[-1])
