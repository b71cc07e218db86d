"""Run many crossings: python tests/crossings --first 10000 --count 2000 --jobs 2"""

import argparse
import time
from collections import Counter, defaultdict

from joblib import Parallel, delayed

from .checks import INVARIANTS
from .draw import draw
from .run import run, shrink

SLOW = 10  # seconds of CPU, where a crossing usually takes one


def read_arguments():
    parser = argparse.ArgumentParser(prog="python tests/crossings", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="the number of seeds")
    parser.add_argument("--seeds", type=int, nargs="+", help="these seeds, in place of a range")
    parser.add_argument("--term", default="", help="only the seeds whose formula holds this text")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--invariant", choices=INVARIANTS, metavar="NAME", help="check only this, on every crossing")
    parser.add_argument("--all", action="store_true", help="check the costly invariants on every crossing too")
    parser.add_argument("--shrink", action="store_true", help="print a least reproduction of each kind of failure")
    return parser.parse_args()


def run_seed(seed, invariants):
    return run(draw(seed), invariants)


def print_counts(outcomes):
    checked = Counter(name for outcome in outcomes for name in outcome.checked)
    refused = Counter(name for outcome in outcomes for name in outcome.refusals)
    failed = Counter(name for outcome in outcomes for name in {each.invariant for each in outcome.failures})
    print(f"\n{'invariant':55}{'checked':>8}{'refused':>8}{'failed':>8}{'CPU s':>8}")
    for name in dict.fromkeys([*checked, *failed, *INVARIANTS]):
        seconds = sum(outcome.seconds.get(name, 0) for outcome in outcomes)
        print(f"{name:55}{checked[name]:8}{refused[name]:8}{failed[name]:8}{seconds:8.1f}")
    print("\nRefusals:")
    for message, count in Counter(each for outcome in outcomes for each in outcome.refusals.values()).most_common():
        print(f"{count:6}  {message}")


def print_failures(groups, should_shrink):
    for (name, claim), members in sorted(groups.items()):
        print(f"\n{name}: {claim}\n    seeds: {' '.join(str(crossing.seed) for crossing, _ in members)}")
        crossing, failure = members[0]
        print(f"    {failure.detail}")
        if should_shrink:
            print("    " + shrink(crossing, failure).script().replace("\n", "\n    "), flush=True)


def main():
    arguments = read_arguments()
    seeds = arguments.seeds or range(arguments.first, arguments.first + arguments.count)
    seeds = [seed for seed in seeds if not arguments.term or arguments.term in draw(seed).formula]
    invariants = [arguments.invariant] if arguments.invariant else list(INVARIANTS) if arguments.all else None
    start = time.perf_counter()
    outcomes = []
    groups = defaultdict(list)
    tasks = (delayed(run_seed)(seed, invariants) for seed in seeds)
    for outcome in Parallel(arguments.jobs, return_as="generator")(tasks):
        outcomes.append(outcome)
        is_slow = sum(outcome.seconds.values()) > SLOW
        if outcome.failures or is_slow:
            print(outcome.crossing)
        if is_slow:
            slowest = Counter(outcome.seconds).most_common(3)
            print("    slow:", ", ".join(f"{name} {seconds:.0f} s" for name, seconds in slowest), flush=True)
        for failure in outcome.failures:
            groups[failure.invariant, failure.claim].append((outcome.crossing, failure))
            print(f"    {failure.invariant}: {failure.claim}: {failure.detail}", flush=True)
    seconds = time.perf_counter() - start

    print_counts(outcomes)
    print_failures(groups, arguments.shrink)
    fitted = sum(outcome.is_fitted for outcome in outcomes)
    degenerate = sum(bool(outcome.crossing.flaws) for outcome in outcomes)
    broken = sum(bool(outcome.failures) for outcome in outcomes)
    print(f"\n{len(outcomes)} crossings ({degenerate} degenerate) in {seconds:.0f} s: {fitted} fitted, {broken} broken")
    return 1 if broken else 0
