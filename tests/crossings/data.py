"""The data of a crossing: correlated inputs, a truth, a kind of response, and flaws that make them degenerate."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

NUMBERS = ("x", "z", "income", "visits", "hour")
INPUTS = (*NUMBERS, "treated", "region", "school")
RESPONSE_COLUMNS = ("y", "y2")


def stream(seed, purpose):
    """Random numbers for one purpose, so that a change to one part of the draw leaves the others as they were."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def covariates(rng, rows):
    """Inputs that share a common factor, and the columns that a model's options can name."""
    common = rng.normal(size=rows)

    def correlated():
        return 0.6 * common + 0.8 * rng.normal(size=rows)

    return pd.DataFrame(
        {
            "x": correlated(),
            "z": correlated(),
            "income": 30 * np.exp(0.7 * correlated()),
            "visits": rng.poisson(np.exp(0.9 + 0.3 * correlated())),
            "hour": rng.uniform(0, 24, rows),
            "treated": (correlated() > 0.1).astype(int),
            "region": np.array(["east", "north", "west"])[np.digitize(correlated(), [-0.45, 0.45])],
            "school": [f"s{number:02}" for number in rng.permutation(rows) % 10],
            "firm": rng.permutation(rows) % 20,
            "year": 2000 + rng.permutation(rows) % 11,
            "repeats": rng.integers(1, 4, rows),
            "precision": rng.uniform(0.5, 2, rows),
            "shift": rng.uniform(0, 0.4, rows),
            "years": rng.uniform(0.6, 1.8, rows),
            "ward": np.digitize(correlated(), [-0.5, 0.3]),
        }
    )


def _straight(frame):
    return 0.3 * frame.z + 0.4 * frame.treated + 0.3 * (frame.region == "west") + 0.05 * frame.visits - 0.4


TRUTHS = {
    "linear": lambda frame: _straight(frame) + 0.5 * frame.x,
    "curved": lambda frame: _straight(frame) + np.sin(1.5 * frame.x) + 0.3 * np.sin(frame.hour * np.pi / 12),
    "interacting": lambda frame: _straight(frame) + np.tanh(frame.x * (frame.z + 2 * frame.treated - 1)),
    "null": lambda frame: 0 * frame.x,
}


@dataclass(frozen=True)
class Response:
    """A kind of response. No family is tied to one: `registry` asks the product which it takes."""

    generate: Callable  # of the signal, standard noise and a generator; gives one column, or a tuple of two
    left_side: str = "y"
    has_units: bool = False
    is_whole: bool = False
    censored: str | None = None


def _counts(signal, noise, rng):
    return rng.poisson(np.exp(1 + 0.7 * signal + 0.3 * noise))


def _trials(signal, noise, rng):
    trials = rng.integers(2, 12, len(signal))
    successes = rng.binomial(trials, expit(signal + 0.2 * noise))
    return successes, trials - successes


def _classes(signal, noise, rng):
    appeal = np.outer(signal, [0, 1, -1]) + np.abs(noise).mean() * rng.gumbel(size=(len(signal), 3))
    return np.array(["bus", "car", "train"])[appeal.argmax(axis=1)]


def _grades(signal, noise, rng):
    codes = np.digitize(signal + 1.5 * noise, [-1.2, 0, 1.2])
    return pd.Categorical.from_codes(codes, ["poor", "fair", "good", "best"], ordered=True)


def _lifetimes(signal, noise, rng):
    death = np.exp(1 - 0.7 * signal + noise)
    censoring = rng.uniform(1, 15, len(signal))
    return np.minimum(death, censoring), (death <= censoring).astype(int)


def _competing_risks(signal, noise, rng):
    time, is_seen = _lifetimes(signal, noise, rng)
    return time, np.where(is_seen, np.where(rng.random(len(signal)) < expit(signal), "relapse", "death"), "none")


def _amounts(signal, noise, rng):
    return np.exp(0.5 * signal + 0.5 * noise) * (rng.random(len(signal)) < expit(1 + signal))


def _pair(signal, noise, rng):
    return signal + 0.6 * noise, 20 * (0.3 * noise - signal + rng.normal(size=len(signal)))


def _positive(signal, noise, rng):
    return np.exp(1 + 0.5 * signal + 0.35 * noise)


RESPONSES = {
    "real": Response(lambda signal, noise, rng: signal + 0.6 * noise, has_units=True),
    "positive": Response(_positive, has_units=True),
    "logged": Response(_positive, "np.log(y)"),
    "amount with zeros": Response(_amounts, has_units=True),
    "share": Response(lambda signal, noise, rng: expit(0.7 * signal + 0.5 * noise)),
    "count": Response(_counts, is_whole=True),
    "count with many zeros": Response(
        lambda signal, noise, rng: _counts(signal + 0.5, noise, rng) * (rng.random(len(signal)) < 0.65), is_whole=True
    ),
    "0/1": Response(lambda signal, noise, rng: (signal + 1.5 * noise > 0).astype(int), is_whole=True),
    "yes/no": Response(lambda signal, noise, rng: np.where(signal + 1.5 * noise > 0.3, "yes", "no")),
    "trials": Response(_trials, "y + y2", is_whole=True),
    "classes": Response(_classes),
    "grades": Response(_grades),
    "time and event": Response(_lifetimes, "y + y2", has_units=True),
    "time and cause": Response(_competing_risks, "y + y2", has_units=True, censored="none"),
    "two responses": Response(_pair, "y + y2", has_units=True),
}


def _at_first_row(column, value):
    return column.where(np.arange(len(column)) > 0, value)


def _lowest(response):
    """The value that stands for no event: the least number, or the first class."""
    return response.sort_values().iloc[0]


def _without_events(frame, rng):
    """One level has only the least response, or no event where the second column holds events."""
    name = "y2" if "y2" in frame and frame.y2.isin([0, 1]).all() else "y"
    return frame.assign(**{name: frame[name].where(frame.region != "north", _lowest(frame[name]))})


def _rare_outcome(frame, rng):
    is_kept = rng.random(len(frame)) < 0.08
    return frame.assign(y=frame.y.where(is_kept, _lowest(frame.y)))


def _tied_response(frame, rng):
    if not pd.api.types.is_float_dtype(frame.y):
        return frame
    fifths = pd.qcut(frame.y.rank(method="first"), 5, labels=False)
    return frame.assign(y=frame.y.groupby(fifths).transform("median"))


def _wild_response(frame, rng):
    if not pd.api.types.is_numeric_dtype(frame.y) or frame.y.max() <= 1:
        return frame
    return frame.assign(y=_at_first_row(frame.y, 100 * frame.y.max()))


def _weightless(frame, is_weightless):
    return frame.assign(repeats=frame.repeats.mask(is_weightless, 0), precision=frame.precision.mask(is_weightless, 0))


# Applied before the response is drawn, so that it follows the flawed inputs.
INPUT_FLAWS = {
    "constant column": lambda frame, rng: frame.assign(z=2.0),
    "duplicated column": lambda frame, rng: frame.assign(z=frame.x),
    "nearly collinear": lambda frame, rng: frame.assign(z=frame.x + 1e-4 * rng.normal(size=len(frame))),
    "tied inputs": lambda frame, rng: frame.assign(x=frame.x.round() / 2, z=frame.z.clip(lower=0)),
    "single-row level": lambda frame, rng: frame.assign(region=_at_first_row(frame.region, "south")),
    "rare level": lambda frame, rng: frame.assign(region=frame.region.where(np.arange(len(frame)) > 2, "south")),
    "rare treatment": lambda frame, rng: frame.assign(treated=(np.arange(len(frame)) < 3).astype(int)),
    "nested factor": lambda frame, rng: frame.assign(treated=(frame.region == "west").astype(int)),
    "few clusters": lambda frame, rng: frame.assign(firm=frame.firm % 3, year=frame.year % 2),
    "singleton clusters": lambda frame, rng: frame.assign(firm=np.arange(len(frame))),
    "two groups": lambda frame, rng: frame.assign(school=np.where(frame.school < "s05", "s00", "s01")),
    "singleton group": lambda frame, rng: frame.assign(school=_at_first_row(frame.school, "s99")),
    "uneven weights": lambda frame, rng: frame.assign(precision=frame.precision**6, repeats=frame.repeats**2),
}
# Applied after it.
TABLE_FLAWS = {
    "few rows": lambda frame, rng: frame.head(int(rng.integers(8, 26))),
    "duplicated rows": lambda frame, rng: frame.iloc[np.arange(len(frame)) // 3].reset_index(drop=True),
    "zero weights": lambda frame, rng: _weightless(frame, rng.random(len(frame)) < 0.3),
    "weightless level": lambda frame, rng: _weightless(frame, frame.region == "north"),
    "weightless outcome": lambda frame, rng: _weightless(frame, frame.y == _lowest(frame.y)),
    "level without events": _without_events,
    "rare outcome": _rare_outcome,
    "tied response": _tied_response,
    "wild response": _wild_response,
    "wild input": lambda frame, rng: frame.assign(x=_at_first_row(frame.x, 1e4)),
    "huge units": lambda frame, rng: frame.assign(x=frame.x * 1e12, income=frame.income * 1e9),
    "tiny units": lambda frame, rng: frame.assign(x=frame.x * 1e-12, z=frame.z * 1e-9),
    "far origin": lambda frame, rng: frame.assign(x=frame.x + 1e4),
}
FLAWS = (*INPUT_FLAWS, *TABLE_FLAWS, "nearly no noise")


def generate(seed, response, rows=150, truth="linear", flaws=(), has_gaps=False, has_uneven_spread=False):
    """A frame with every input, the response in y (and y2), and the columns for weights, offsets and clusters."""
    frame = covariates(stream(seed, "inputs"), rows)
    for name in flaws:
        if name in INPUT_FLAWS:
            frame = INPUT_FLAWS[name](frame, stream(seed, name))

    rng = stream(seed, "response")
    intercepts = 0.3 * rng.normal(size=100)[frame.school.str[1:].astype(int)]
    noise = rng.normal(size=rows)
    if has_uneven_spread:
        noise *= np.exp(0.6 * np.tanh(frame.x.to_numpy()))
    if "nearly no noise" in flaws:
        intercepts *= 0
        noise *= 1e-4
    signal = TRUTHS[truth](frame).to_numpy(float) + intercepts
    columns = RESPONSES[response].generate(signal, noise, rng)
    frame = frame.assign(**dict(zip(RESPONSE_COLUMNS, columns if isinstance(columns, tuple) else [columns])))

    for name in flaws:
        if name in TABLE_FLAWS:
            frame = TABLE_FLAWS[name](frame, stream(seed, name))
    if pd.api.types.is_numeric_dtype(frame.y):
        frame["entry"] = frame.y * stream(seed, "entry").uniform(-0.5, 0.6, len(frame)).clip(0)
    if has_gaps:
        rng = stream(seed, "gaps")
        for name, share in {"x": 0.1, "visits": 0.08, "region": 0.1, "y": 0.03}.items():
            frame[name] = frame[name].mask(rng.random(len(frame)) < share)
    # Labels that are not positions show any confusion of the two.
    return frame.set_axis(1000 + 3 * stream(seed, "labels").permutation(len(frame)))
