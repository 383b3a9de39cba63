"""Compare any proxies, or any builds or settings of them, in any rows.

    compare h1 h2 pq --peers FOLDER old=./manyshake new=target/release/manyshake
    compare h1 a=./manyshake 'b=./manyshake --provider scalar' --set a 'http3 = false'
    compare h1 nginx haproxy=/path/to/it --command 'myproxy {listen} {backend} {cert} {key}'
    compare pq a=./manyshake --during 'perf record -g -p {pid} sleep 10'
    compare h2 a=./manyshake --during 'strace -c -f -p {pid}' --seconds 2

It installs, builds and publishes nothing. Each figure is the median of the rounds, with their
range. Each ratio says how many times better, with the 95 % confidence interval of that median.
"""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean, median

from ..options import Add, count
from ..processes import FAILURES, Failure
from ..proxies import FLOOR, PEERS, Proxy, floor, manyshake, other_proxy, peers_in
from ..rounds import Plan, Samples, contest, lead, measure, play, ratios
from ..scenarios import GROUPS, SCENARIOS, Scenario, expand
from ..testbed import Testbed
from ..turns.arrivals import generator_limit

USUAL = ["rsa", "ecdsa", "h1", "h2", "bulk", "idle"]
# Figures that rank nobody, and how each is printed.
ASIDE = {"system": "system {:.0%}", "sent": "compressed to {:.1%}",
         "wanted": "", "offered": "offered {:,.0f}/s",
         "of capacity": "{:.0%} of its capacity", "busy": "busy {:.0%}",
         "clients busy": "clients' core {:.0%}", "late": "late {:.2f} ms"}


def arguments(add: Add) -> None:
    add("words", nargs="*", metavar="ROW | NAME[=BINARY]",
        help=f"any of the rows {', '.join(SCENARIOS)}, or a group: {', '.join(GROUPS)}"
        f" (default: {', '.join(USUAL)}); a peer"
        f" ({', '.join(PEERS)}); or under any other name a manyshake, as"
        " '[VARIABLE=VALUE...] BINARY [FLAG...]'")
    add("--peers", type=Path, metavar="FOLDER", help="adds every peer, from this folder")
    add("--set", nargs=2, action="append", default=[], metavar=("NAME", "LINE"),
        help="a line for that manyshake's configuration file; may be repeated")
    add("--command", metavar="TEMPLATE", help="another proxy, in the foreground with one worker;"
        " {listen} and {backend} become HOST:PORT, {cert} and {key} become PEM files, and"
        " --no-tickets is left out where a scenario needs tickets")
    add("--floor", action="store_true", help="adds bench/floor to the rows that have one")
    add("--rounds", type=count, help="default: from 3 to 15, as many as fit in the row's time")
    add("--rate", type=count, help="random arrivals a second, in place of a share of the capacity")
    add("--during", metavar="COMMAND", help="keep the first proxy under load for as long as this"
        " runs; {pid} becomes its processes, with commas between them")
    add("--seconds", type=count, default=600, help="interrupt that command after so long")
    add("--json", type=Path, metavar="FILE", help="also write every round's figures here")


def main(args: Namespace) -> None:
    words, results, failed = expand(args.words), {}, []
    named = contestants(words, args)
    for name in [word for word in words if word in SCENARIOS] or USUAL:
        s, plan = SCENARIOS[name], Plan(name, args.cores, args.rounds, args.rate)
        proxies = named | ({FLOOR: floor(s)} if args.floor and s.has_floor else {})
        try:
            results[name] = hold(proxies, s, plan, args) if args.during else measure(proxies, s, plan)
        except FAILURES as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed.append(name)
            continue
        summarize(name, results[name], [key for key in proxies if proxies[key].is_peer])
    if args.json:
        args.json.write_text(json.dumps(results))
    if failed:
        raise Failure(", ".join(failed))


def contestants(words: list[str], args: Namespace) -> dict[str, Proxy]:
    proxies = {}
    if args.command:
        binary, *arguments = shlex.split(args.command)
        proxies["command"] = other_proxy(binary, shlex.join(arguments))
    configured = set()
    for text in (word for word in words if word not in SCENARIOS):
        name, _, command = text.partition("=")
        if name in PEERS:
            proxies[text] = replace(PEERS[name], binary=command or name)
            continue
        words = shlex.split(command)
        variables = list(takewhile(re.compile(r"\w+=").match, words))
        if name in proxies or len(variables) == len(words):
            raise Failure(f"{text} is no row, no peer, nor a new name with a binary")
        binary, *flags = words[len(variables):]
        config = "\n".join(line for owner, line in args.set if owner == name)
        ours = manyshake(Path(binary).absolute(), flags=shlex.join(flags), config=config)
        proxies[name] = replace(ours, variables=shlex.join(variables))
        configured.add(name)
    if unknown := {name for name, _ in args.set} - configured:
        raise Failure(f"--set names {min(unknown)}, which is no manyshake")
    proxies |= peers_in(args.peers) if args.peers else {}
    if not proxies:
        raise Failure("name a proxy")
    for proxy in proxies.values():
        if not shutil.which(proxy.binary):
            raise Failure(f"there is no program {proxy.binary}")
    return proxies


def hold(proxies: dict[str, Proxy], s: Scenario, plan: Plan, args: Namespace) -> Samples:
    """Give the first proxy turn after turn, until the command ends."""
    name, samples = next(iter(proxies)), Samples()
    with Testbed(*plan.cores) as bed:
        turn, targets = contest(bed, {name: proxies[name]}, s, plan)
        turn(name, True)
        pid = ",".join(map(str, targets[name].process.tree()))
        deadline = time.monotonic() + args.seconds
        with subprocess.Popen(shlex.split(args.during.replace("{pid}", pid))) as process:
            try:
                while not samples or (process.poll() is None and time.monotonic() < deadline):
                    play(turn, [name], plan.label, samples)
                if process.poll():
                    raise Failure(f"{args.during} ended with status {process.returncode}")
            finally:
                process.send_signal(signal.SIGINT)
    return samples


def summarize(name: str, samples: Samples, peers: list[str]) -> None:
    s, width = SCENARIOS[name], max(map(len, samples))
    first = min(samples, key=peers.__contains__)  # that is no peer
    ranked = [figure for figure in samples[first] if not figure.endswith(tuple(ASIDE))]
    for figure in ranked:
        unit = s.unit if figure == "value" else "handshakes/s" if figure.endswith("rate") else "ms"
        title = name if figure == "value" else f"{name}, {figure.replace(' ', ' at once, ')}"
        print(f"{title}: {unit} with {s.group}, rounds: {len(samples[first][figure])}")
        for proxy, own in samples.items():
            values = own[figure]
            form = ",.3f" if unit == "ms" else ",.0f"
            notes = []
            if proxy not in (*peers, FLOOR):
                notes += [margin(samples, proxy, others, figure, s.lower_is_better(figure))
                          for others in (peers, list({first} - {proxy}), [FLOOR])]
            if figure == ranked[0]:
                notes += [text.format(fmean(own[key]) if key == "system" else median(own[key]))
                          for key, text in ASIDE.items() if text and key in own]
            spread = f"({min(values):{form}}-{max(values):{form}})"
            print(f"  {proxy:{width}} {median(values):9{form}} {spread:18}",
                  ", ".join(filter(None, notes)), flush=True)
    for proxy, own in samples.items():
        if limit := generator_limit(own):
            print(f"The load generator was the limit for {proxy}: {limit}.")


def margin(samples: Samples, ours: str, others: list[str], figure: str, is_lower: bool) -> str:
    if not (found := lead(samples, ours, others, figure, is_lower)):
        return ""
    above, below = (found[1], ours) if is_lower else (ours, found[1])
    each = ratios(samples, above, below, figure)
    outside = max(int(len(each) / 2 - 0.98 * len(each) ** 0.5), 0)  # by the binomial distribution
    return f"{found[0]:.3f} ({each[outside]:.2f}-{each[-1 - outside]:.2f}) over {found[1]}"
