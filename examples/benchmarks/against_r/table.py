"""The printed table: a row for each analysis, and below it every difference with its reason."""

from collections.abc import Iterator
from dataclasses import dataclass

from .agreement import DefaultEffect, Difference, Shift
from .declaration import TOLERANCE, Analysis

HEADER = (
    "| Analysis | Source | Figures | Worst difference | Default: furthest effect | Default: ratios of errors |\n"
    "|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Comparison:
    analysis: Analysis
    differences: list[Difference]
    effects: list[DefaultEffect]

    @property
    def faults(self) -> list[Difference]:
        return [difference for difference in self.differences if not difference.agrees]

    @property
    def worst(self) -> Difference:
        return max(self.differences, key=lambda difference: difference.size)


def row(comparison: Comparison) -> str:
    analysis = comparison.analysis
    worst = f"{comparison.worst.size:.0e} ({comparison.worst.kind}){' FAILS' if comparison.faults else ''}"
    shifts = [effect.from_book for effect in comparison.effects]
    ratios = [shift.error_ratio for shift in shifts]
    furthest = f"{max(abs(shift.distance) for shift in shifts):.1f}" if shifts else ""
    span = f"{min(ratios):.2f} to {max(ratios):.2f}" if shifts else ""
    return f"| {analysis.name} | {analysis.source} | {len(comparison.differences)} | {worst} | {furthest} | {span} |"


def notes(comparison: Comparison) -> Iterator[str]:
    analysis = comparison.analysis
    for fault in comparison.faults:
        yield f"FAILS: {fault.kind}, {fault.label}: {fault.ours:.8g} for R's {fault.theirs:.8g}"
    if analysis.allowance and comparison.worst.size > TOLERANCE and not comparison.faults:
        yield f"hidden=0: {analysis.allowance.reason}"
    far = [effect for effect in comparison.effects if not effect.from_book.is_within()]
    if far and analysis.departure:
        yield f"default: {analysis.departure.reason}"
    for effect in far:
        wider = f"; {_described(effect.from_wider)} beside the wider one" if effect.from_wider else ""
        verdict = "" if effect.is_near_r() else " UNEXPLAINED"
        yield f"{effect.label}: {_described(effect.from_book)} beside the book's model{wider}.{verdict}"


def totals(comparisons: list[Comparison]) -> str:
    differences = [difference for comparison in comparisons for difference in comparison.differences]
    effects = [effect for comparison in comparisons for effect in comparison.effects]
    exact = sum(difference.size <= TOLERANCE for difference in differences)
    failing = sum(not difference.agrees for difference in differences)
    near_book = sum(effect.from_book.is_within() for effect in effects)
    unexplained = sum(not effect.is_near_r() for effect in effects)
    return (
        f"{len(comparisons)} analyses of {len({comparison.analysis.data for comparison in comparisons})} data sets.\n"
        f"hidden=0: of {len(differences)} figures, {exact} agree to {TOLERANCE:g}, "
        f"{len(differences) - exact - failing} differ for a stated reason, and {failing} fail.\n"
        f"Default: of {len(effects)} effects, {near_book} are near the book's model, "
        f"{len(effects) - near_book - unexplained} are near a wider model in R, and {unexplained} are unexplained."
    )


def _described(shift: Shift) -> str:
    return f"{shift.distance:+.1f} errors away with {shift.error_ratio:.2f} times the error"
