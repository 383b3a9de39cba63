"""The kinds of value that the subcommands take."""

import os
from argparse import ArgumentTypeError
from collections.abc import Callable, Collection
from pathlib import Path

from .processes import RELEASE

Add = Callable[..., object]  # ArgumentParser.add_argument


def binary_and_rounds(add: Add, rounds: int) -> None:
    add("--binary", type=program, default=str(RELEASE / "manyshake"), metavar="FILE")
    add("--rounds", type=count, default=rounds, help=f"default: {rounds}")


def program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise ArgumentTypeError(f"{text} is not a program")
    return Path(text).resolve()


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("it must be at least 1")
    return int(text)


def one_of(names: Collection[str]) -> Callable[[str], str]:
    """Unlike `choices`, it allows an empty list."""
    def check(name: str) -> str:
        if name not in names:
            raise ArgumentTypeError(f"there is no {name}; choose from {', '.join(names)}")
        return name
    return check
