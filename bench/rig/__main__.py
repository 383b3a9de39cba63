"""Chooses the subcommand, and reads the flags that all of them share."""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

from .processes import FAILURES, RELEASE, settle

COMMANDS = ["publish", "optimize", "compare", "stress", "network", "veth", "page", "scheduling",
            "log-cost", "parse"]


def main() -> None:
    words = sys.argv[1:]
    name = words.pop(0) if words and words[0] in COMMANDS else COMMANDS[0]
    command = import_module(f"rig.commands.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        f"bench/run {name}", description=command.__doc__,
        epilog=f"The subcommands are {', '.join(COMMANDS)}; see bench/README.md.",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    command.arguments(add)
    add("--clients", type=Path, metavar="FOLDER",
        help="holds the load generators, ready built (default: target/release)")
    add("--cores", type=int, nargs=2, default=[0, 1], metavar=("PROXY", "LOAD"))
    args = parser.parse_intermixed_args(words)
    if len(set(args.cores) & os.sched_getaffinity(0)) < 2:
        parser.error("--cores needs two different cores that this process may use")
    os.environ["PATH"] = f"{(args.clients or RELEASE).resolve()}:{os.environ['PATH']}"
    os.environ["RUST_BACKTRACE"] = "0"  # one would add to the time of an expected error
    settle()
    try:
        command.main(args)
    except FAILURES as failure:
        sys.exit(f"failed: {failure}")
    except KeyboardInterrupt:
        sys.exit(1)


main()
