"""Time nnstat beside scikit-learn's MLP and R's nnet, and print one Markdown table of ratios.

Usage: python examples/benchmarks/speed [--data FOLDER] [--only PART ...]

The parts "small" and "medium" need a folder that holds nnbenchmark/ and uci/; see docs/accuracy.md for its layout.
Run it on an idle machine.
"""

import argparse
import warnings
from pathlib import Path

import after_fit
import against_peers
import scaling

WITH_DATA = {"small": against_peers.small, "medium": against_peers.medium}
GENERATED = {
    "large": against_peers.large,
    "wide": against_peers.wide,
    "kernel": scaling.kernel,
    "threads": scaling.threads,
    "growth": scaling.growth,
    "predict": after_fit.predict,
    "inference": after_fit.inference,
    "import": after_fit.importing,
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
