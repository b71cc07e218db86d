"""Time nnstat beside LightGBM, CatBoost, mgcv, lme4, scikit-learn's MLP and nnet, and print a table of ratios.

Usage: python examples/benchmarks/speed [--data FOLDER] [--only PART ...]

Some parts need a folder of data, whose layout docs/accuracy.md gives, and R with the peers' packages.
Run it on an idle machine.
"""

import argparse
import sys
import warnings
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # for the analyses of against_r

import after_fit
import against_peers
import beside_r
import large_tables
import methods
import mixed
import scaling

WITH_DATA = {
    "small": against_peers.small,
    "medium": against_peers.medium,
    "claims": large_tables.claims,
    "levels": large_tables.levels,
}
GENERATED = {
    "boosting": large_tables.boosting,
    "summaries": large_tables.summaries,
    "mixed": mixed.beside_lme4,
    "large": against_peers.large,
    "wide": against_peers.wide,
    "kernel": scaling.kernel,
    "threads": scaling.threads,
    "growth": scaling.growth,
    "predict": after_fit.predict,
    "inference": after_fit.inference,
    "rows": after_fit.row_effects,
    "import": after_fit.importing,
    "studies": beside_r.studies,
    "methods": methods.table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*WITH_DATA, *GENERATED], default=[*WITH_DATA, *GENERATED])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers often stop unconverged
    print("| Case | nnstat | Against | Ratio | Aim |\n|---|---|---|---|---|")
    for part in arguments.only:
        if part in WITH_DATA and not arguments.data:
            print(f"Skipped {part}: it needs --data.")
            continue
        for row in WITH_DATA[part](arguments.data) if part in WITH_DATA else GENERATED[part]():
            print(row, flush=True)


if __name__ == "__main__":
    main()
