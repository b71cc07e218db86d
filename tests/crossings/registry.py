"""What can be drawn. The package's registries name the families and marks, and the product is asked what each takes."""

import re
import warnings
from functools import cache

import numpy as np

from nnstat import NeuralNetRegression
from nnstat.families import FAMILIES, LINKS
from nnstat.terms import MARKS

from .data import NUMBERS, RESPONSES, generate
from .refusals import is_refusal

# The terms that a mark's settings allow, beyond the plain `mark(column)` that every mark gets.
TERMS_WITH_SETTINGS = (
    "curve(x, monotone='increasing')",
    "curve(z, monotone='decreasing')",
    "curve(hour, period=24)",
    "curve(x, by=region)",
    "curve(hour, by=treated, period=24)",
    "curve(z, visits)",
    "random(x | school)",
    "random(x || school)",
)
_MOST_CLASSES = 5


def families():
    return list(FAMILIES)


def marks():
    return [mark for mark, kind in MARKS.items() if not kind.stratifies]  # strata are drawn as an option


def links():
    return list(LINKS)


@cache
def _ordinary_data(response):
    return generate(0, response, rows=100)


def _ask(family, response, right_side="x", scale=None, fits=False, **options):
    """The model, or its fit, on ordinary data; None if the product refuses it."""
    formula = f"{RESPONSES[response].left_side} ~ {right_side}"
    options["censored"] = RESPONSES[response].censored
    with warnings.catch_warnings(action="ignore"):
        try:
            model = NeuralNetRegression.from_formula(
                formula, _ordinary_data(response), family=family, hidden=0, **options
            )
            return model.fit(scale=scale) if fits or scale else model
        except (ValueError, NotImplementedError) as error:
            if is_refusal(error):
                return None
            raise


@cache
def accepts(family, response, right_side="x", **options):
    """Whether the family takes this kind of response, with these terms and options."""
    return _ask(family, response, right_side, **options) is not None


@cache
def responses_of(family):
    """The kinds of response that a family takes, less those in which it would see a class for each of many numbers."""
    fits = {response: _ask(family, response, fits=True) for response in RESPONSES}
    return [name for name, fit in fits.items() if fit is not None and fit.fittedvalues.size <= _MOST_CLASSES * fit.nobs]


@cache
def is_at_home(family, response):
    """Whether the family's own draws resemble the response, as a Poisson's do counts and a gaussian's do not."""
    fit = _ask(family, response, fits=True)
    try:
        draws = np.asarray(fit.get_distribution().rvs(random_state=0))
    except ValueError as error:
        return "trials" not in str(error)  # a binomial has no distribution for bare shares
    if draws.dtype.kind not in "fiu":
        return True
    observed = _ordinary_data(response)
    if "y2" in observed:
        # Two columns that make one outcome, or two real responses.
        return draws.ndim == 1 and (draws.max() <= 1) == RESPONSES[response].is_whole or observed.y2.min() < 0
    is_whole = not (draws % 1).any()
    has_zeros = (draws == 0).any()
    is_binary = np.isin(draws, [0, 1]).all()
    observations = RESPONSES[response].is_whole, (observed.y == 0).any(), observed.y.isin([0, 1]).all()
    return (is_whole, has_zeros, is_binary) == observations


@cache
def terms_of(mark):
    """The terms in which a mark is drawn: on numbers and on a factor if it keeps their effects, else on groups."""

    def keeps_effect(column):
        fit = _ask(None, "real", f"treated + {mark}({column})", fits=True)
        return fit is not None and any(label.startswith(column) for label in fit.get_margeff().params.index)

    columns = list(NUMBERS[:4]) if keeps_effect("visits") else []
    if keeps_effect("region"):
        columns.append("region")
    elif accepts(None, "real", f"treated + {mark}(school)"):
        columns.append("school")
    with_settings = [term for term in TERMS_WITH_SETTINGS if term.startswith(f"{mark}(")]
    return [f"{mark}({column})" for column in columns] + with_settings


def quantities(fit, time):
    """Every `which` that a fit takes, which it lists when it refuses another."""
    try:
        fit.predict(which="?")
    except ValueError as error:
        message = str(error).partition(" for family")[0]
    timed = re.findall(r"\('([\w-]+)', time\)", message)
    plain = re.findall(r"(?<!\()'([\w-]+)'", message)
    assert "mean" in plain, f"the refusal of an unknown which lists no choices: {message}"
    return [name for name in plain if name != "response"] + [(name, time) for name in timed]
