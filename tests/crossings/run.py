"""Fit a crossing, and hold it to its invariants."""

import re
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib
from statsmodels.tools.sm_exceptions import ModelWarning

from . import lifetimes, one_fit, peers, questions, same_fit  # noqa: F401 (they register the invariants)
from .case import Case
from .checks import INVARIANTS, Broken, Inapplicable
from .data import stream
from .draw import Crossing
from .refusals import is_documented, is_refusal, origin

matplotlib.use("Agg")

FITTING = "fitting"  # stands for an invariant: the fit succeeds, or is refused for a good reason


@dataclass(frozen=True)
class Failure:
    invariant: str
    claim: str
    detail: str


@dataclass
class Outcome:
    crossing: Crossing
    checked: list = field(default_factory=list)
    refusals: dict = field(default_factory=dict)  # by invariant
    failures: list = field(default_factory=list)
    seconds: dict = field(default_factory=dict)  # of CPU, by invariant

    @property
    def is_fitted(self):
        return FITTING in self.checked

    def report(self):
        lines = [f"{each.invariant}: {each.claim}: {each.detail}" for each in self.failures]
        return "\n".join([*lines, "", self.crossing.script()])


def _without_numbers(message):
    return re.sub(r"\d[\d.,e+-]*", "#", str(message))[:90]


def _attempt(outcome, name, action):
    """The action's result, or None; what went wrong is noted in the outcome."""
    result = None
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = action()
            outcome.checked.append(name)
        except Inapplicable:
            pass
        except Broken as error:
            outcome.checked.append(name)
            outcome.failures.append(Failure(name, error.claim, error.detail))
        except Exception as error:
            if is_refusal(error) and (outcome.crossing.flaws or is_documented(error)):
                outcome.refusals[name] = _without_numbers(error)
            else:
                kind = "refusal of ordinary data" if is_refusal(error) else type(error).__name__
                outcome.failures.append(Failure(name, f"{kind} at {origin(error)}", str(error)[:300]))
    outcome.seconds[name] = time.process_time() - start
    strays = {
        f"{each.category.__name__} at {'/'.join(Path(each.filename).parts[-2:])}:{each.lineno}": str(each.message)
        for each in caught
        if not issubclass(each.category, ModelWarning | ResourceWarning)
    }
    outcome.failures += [Failure(name, claim, detail) for claim, detail in strays.items()]
    return result


def drawn_invariants(seed):
    return [name for name, each in INVARIANTS.items() if stream(seed, name).random() < each.share]


def run(crossing, invariants=None):
    """Check the named invariants, or by default those that the crossing's seed draws."""
    outcome = Outcome(crossing)
    case = _attempt(outcome, FITTING, lambda: Case(crossing))
    # Most invariants read the main tables, so a fault in those is reported once.
    if case is None or _attempt(outcome, "answering", lambda: case.answers) is None:
        return outcome
    for name in drawn_invariants(crossing.seed) if invariants is None else invariants:
        if name in INVARIANTS:
            _attempt(outcome, name, lambda check=INVARIANTS[name].check: check(case))
    return outcome


def shrink(crossing, failure):
    """A crossing that fails in the same way, and from which no one feature can be taken."""

    def still_fails(simpler):
        found = run(simpler, [failure.invariant]).failures
        return any((each.invariant, each.claim) == (failure.invariant, failure.claim) for each in found)

    while simpler := next(filter(still_fails, crossing.simplifications()), None):
        crossing = simpler
    return crossing
