"""The file of results, from which the tables and the chart are made."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from ..proxies import PEERS
from ..rounds import Samples, lead
from ..scenarios import SCENARIOS
from ..turns.arrivals import generator_limit
from .setup import PROGRAMS

OURS, OURS_WITHOUT = "manyshake", "manyshake without it"
# The rows that compare manyshake with itself. Those on a veth pair have a scenario and an MTU.
VETH = {"veth-h3": ("h3", 1500), "veth-bulk": ("h3-bulk", 1500),
        "veth-bulk-9000": ("h3-bulk", 9000)}
SIGNATURES = "signatures"
ROWS = [*SCENARIOS, *VETH, SIGNATURES]
Lead = tuple[float, str] | None


@dataclass(frozen=True)
class Row:
    """Each keeps its own setup, since one can be measured again without the others."""
    cpu: str
    machine: str
    build: str
    peers: dict[str, list[str]]  # each one's version, and its TLS library
    samples: Samples

    def figure(self, contestant: str, figure: str = "value") -> float:
        return median(self.samples[contestant][figure])

    @property
    def generator_is_the_limit(self) -> bool:
        return any(map(generator_limit, self.samples.values()))

    @property
    def rounds(self) -> int:
        return max(len(values) for own in self.samples.values() for values in own.values())


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        stored = json.loads(path.read_text()) if path.exists() else {}
        self.rows = {name: Row(**row) for name, row in stored.items()}  # the newest is last

    def add(self, name: str, row: Row) -> None:
        """Save it at once, so that nothing that fails later can lose it."""
        self.rows.pop(name, None)
        self.rows[name] = row
        text = json.dumps({key: asdict(each) for key, each in self.rows.items()}, indent=1)
        text = re.sub(r"\[\n[^][]*\]", lambda found: json.dumps(json.loads(found[0])), text)
        draft = self.path.with_suffix(".part")
        draft.write_text(text + "\n")
        draft.replace(self.path)

    @property
    def newest(self) -> Row:
        return list(self.rows.values())[-1]

    @property
    def peers(self) -> dict[str, list[str]]:
        found = {name: peer for row in self.rows.values() for name, peer in row.peers.items()}
        return {name: found[name] for name in PEERS if name in found}

    def mark(self, name: str) -> str:
        """A dagger, if the row's setup is not the one that the page states."""
        row, newest = self.rows[name], self.newest
        same = ((row.machine, row.build) == (newest.machine, newest.build)
                and all(self.peers[peer] == version for peer, version in row.peers.items()))
        return "" if same else " †"

    def lead(self, name: str, figure: str = "value") -> Lead:
        """The lead over the peer that is best in this figure, and that peer's name."""
        row = self.rows[name]
        found = lead(row.samples, OURS, PEERS, figure, SCENARIOS[name].lower_is_better(figure))
        return (found[0], PROGRAMS[found[1]][0]) if found else None


def loses(ratio: float) -> bool:
    return round(ratio, 2) < 1  # as it is printed
