"""Fit textbook analyses of real data in nnstat and in R, and print how far they differ.

Usage, in a clone: python -m examples.benchmarks.against_r [--only NAME ...] [--stored | --rewrite] [--summaries]

It needs Rscript with the packages that docs/against-r.md lists, unless R's figures are the stored ones.
"""

import argparse
import shutil
import sys

from . import table
from .agreement import default_effects, differences
from .analyses import ANALYSES, GROUPS
from .reference import read_reference, write_reference
from .rscript import run_in_r

CHOICES = GROUPS | {analysis.name: [analysis] for analysis in ANALYSES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CHOICES, default=GROUPS, metavar="NAME", help="groups or analyses")
    parser.add_argument("--summaries", action="store_true", help="also print each default fit's summary")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--stored", action="store_true", help="take R's figures from the tests, and do not run R")
    origin.add_argument("--rewrite", action="store_true", help="store R's figures for the tests")
    arguments = parser.parse_args()
    if not arguments.stored and not shutil.which("Rscript"):
        parser.error("Rscript is not on the path. Install R, or pass --stored.")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    analyses = [analysis for name in arguments.only for analysis in CHOICES[name]]
    reference = read_reference() if arguments.stored else run_in_r(analyses)
    if arguments.rewrite:
        write_reference(reference)
    print(", ".join(f"{package} {version}" for package, version in reference["versions"].items()), end="\n\n")
    print(table.HEADER)
    comparisons = []
    for analysis in analyses:
        figures = reference["analyses"][analysis.name]
        comparison = table.Comparison(analysis, differences(analysis, figures), default_effects(analysis, figures))
        comparisons.append(comparison)
        print(table.row(comparison), flush=True)
    for comparison in comparisons:
        analysis = comparison.analysis
        if notes := list(table.notes(comparison)):
            print(f"\n{analysis.name}", *notes, sep="\n  ")
        if arguments.summaries:
            print(f"\n{analysis.name}: {analysis.formula}\n{analysis.default_fit(analysis.frame()).summary()}")
    print(f"\n{table.totals(comparisons)}")
    return int(any(comparison.faults for comparison in comparisons))


if __name__ == "__main__":
    sys.exit(main())
