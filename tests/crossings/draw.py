"""A crossing: one combination of the product's features and of data, made from one integer."""

import re
from dataclasses import MISSING, dataclass, fields, replace

import numpy as np

from . import registry
from .data import FLAWS, INPUTS, RESPONSES, TRUTHS, generate, stream

COVARIANCES = {
    "nonrobust": {},
    "HC0": {"cov_type": "HC0"},
    "HC1": {"cov_type": "HC1"},
    "HC2": {"cov_type": "HC2"},
    "HC3": {"cov_type": "HC3"},
    "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    "two-way": {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}},
    "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
    "survey": {"cov_type": "survey"},
    "stratified": {"cov_type": "survey", "cov_kwds": {"groups": "firm", "strata": "year"}},
}
SURVEYS = ("survey", "stratified")
CONTAINERS = ("pandas", "nullable", "arrow", "dict", "polars", "dask")
WEIGHTS = {"freq_weights": "repeats", "var_weights": "precision", "sampling_weights": "precision"}
OFFSETS = {"offset": "shift", "exposure": "years"}
# The ways in which an input enters without a mark. The first is the commonest.
UNMARKED = {
    "x": ("x",),
    "z": ("z", "center(z)", "z + I(z**2)"),
    "income": ("np.log(income)", "income"),
    "visits": ("visits",),
    "treated": ("treated", "C(treated)", "treated + treated:x"),
    "region": ("region", "C(region, Sum)"),
}


@dataclass(frozen=True, repr=False)
class Crossing:
    """Every field but the first three has the plainest choice as its default."""

    seed: int
    family: str
    response: str
    terms: tuple = ("x",)
    rows: int = 150
    truth: str = "linear"
    flaws: tuple = ()
    missing: str | None = None  # None is for data without gaps
    has_uneven_spread: bool = False
    hidden: object = "auto"
    penalty: object = "auto"
    skip: bool = False
    average: bool = True
    link: str | None = None
    variance: str = "auto"
    weights: tuple = ()
    offsets: tuple = ()
    has_entry: bool = False
    has_strata: bool = False
    covariance: str = "nonrobust"
    scale: object = None
    container: str = "pandas"

    def __repr__(self):
        given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return f"Crossing({', '.join(f'{name}={getattr(self, name)!r}' for name in given)})"

    def data(self):
        has_gaps = self.missing is not None
        return generate(self.seed, self.response, self.rows, self.truth, self.flaws, has_gaps, self.has_uneven_spread)

    @property
    def formula(self):
        return f"{RESPONSES[self.response].left_side} ~ {' + '.join(self.terms)}"

    @property
    def variables(self):
        return _variables(self.terms)

    @property
    def marks(self):
        return _marks(self.terms)

    @property
    def model_options(self):
        names = ("missing", "hidden", "penalty", "skip", "average", "link", "variance")
        options = {name: getattr(self, name) for name in names if getattr(self, name) != getattr(Crossing, name)}
        options |= {name: WEIGHTS[name] for name in self.weights}
        options |= {name: OFFSETS[name] for name in self.offsets}
        if self.has_entry:
            options["entry"] = "entry"
        if self.has_strata:
            options["strata"] = "ward"
        if censored := RESPONSES[self.response].censored:
            options["censored"] = censored
        return {"family": self.family} | options

    @property
    def fit_options(self):
        return COVARIANCES[self.covariance] | ({} if self.scale is None else {"scale": self.scale})

    def script(self):
        """Python that repeats the fit, to be run in the folder `tests`."""
        model_options = ", ".join(f"{name}={value!r}" for name, value in self.model_options.items())
        fit_options = ", ".join(f"{name}={value!r}" for name, value in self.fit_options.items())
        return (
            "import numpy as np\n"
            "from nnstat import NeuralNetRegression\n"
            "from crossings.draw import Crossing\n"
            f"data = {self!r}.data()\n"
            f"fit = NeuralNetRegression.from_formula({self.formula!r}, data, {model_options}).fit({fit_options})"
        )

    def simplifications(self):
        """The crossings that have one feature fewer."""
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, tuple) and field.name != "hidden":
                shorter = [value[:place] + value[place + 1 :] for place in range(len(value))]
                yield from (replace(self, **{field.name: each}) for each in shorter if each or field.name != "terms")
            elif field.default is not MISSING and value != field.default and field.name != "hidden":
                yield replace(self, **{field.name: field.default})
        if self.hidden != 0:
            yield replace(self, hidden=0)


def _variables(terms):
    words = re.findall(r"\w+", " ".join(terms))
    return [name for name in INPUTS if name in words]


def _marks(terms):
    return [mark for mark in registry.marks() if any(term.startswith(f"{mark}(") for term in terms)]


def _choose(rng, chances):
    """One key of a dict, each as often as its value says."""
    shares = np.array(list(chances.values()), float)
    return list(chances)[rng.choice(len(shares), p=shares / shares.sum())]


def _response(rng, family):
    """Mostly a response that suits the family, and sometimes any other that it takes."""
    accepted = registry.responses_of(family)
    assert accepted, f"family={family!r} takes none of the kinds of response in data.py: add its kind there"
    at_home = [response for response in accepted if registry.is_at_home(family, response)]
    return str(rng.choice(at_home if at_home and rng.random() < 0.85 else accepted))


def _terms(rng, family, response):
    marked = []
    for mark in registry.marks():
        candidates = registry.terms_of(mark)
        assert candidates, f"{mark}() takes neither a number nor a factor: add a term to TERMS_WITH_SETTINGS"
        term = str(rng.choice(candidates))
        is_free = not set(_variables([term])) & set(_variables(marked))
        if rng.random() < 0.27 and is_free and registry.accepts(family, response, f"treated + {term}"):
            marked.append(term)
    unmarked = []
    for name, forms in UNMARKED.items():
        form = forms[0] if rng.random() < 0.7 else str(rng.choice(forms))
        is_free = not set(_variables([form])) & set(_variables(term for term in marked if "|" not in term))
        if rng.random() < {"x": 1, "treated": 0.6, "region": 0.6}.get(name, 0.3) and is_free:
            unmarked.append(form)
    # Hidden units need something to read.
    return (*(unmarked or ["treated"]), *marked)


def draw(seed):
    """The crossing of a seed. Families take turns, and an option that the family refuses is left out."""

    def choose(purpose, chances):
        return _choose(stream(seed, purpose), chances)

    families = registry.families()
    family = families[seed % len(families)]
    response = _response(stream(seed, "kind of response"), family)

    def if_accepted(name, value, otherwise):
        return value if value == otherwise or registry.accepts(family, response, **{name: value}) else otherwise

    def accepted_columns(names, columns, **others):
        return tuple(name for name in names if registry.accepts(family, response, **{name: columns[name]}, **others))

    links = [link for link in registry.links() if registry.accepts(family, response, link=link)]
    link = choose("link", {None: 6 * len(links) + 1} | dict.fromkeys(links, 1))
    weights = choose("weights", {(): 10, ("freq_weights",): 5, ("var_weights",): 4, ("freq_weights", "var_weights"): 1})
    offsets = choose("offsets", {(): 12, ("offset",): 4, ("exposure",): 4, tuple(OFFSETS): 1})
    container = choose("container", dict.fromkeys(CONTAINERS, 1) | {"pandas": 5, "polars": 2, "dask": 2})

    covariances = {name: 1 for name in COVARIANCES if name not in SURVEYS} | {
        "nonrobust": 9,
        "cluster": 4,
        "two-way": 2,
        "HAC": 2,
    }
    if "freq_weights" in weights or container == "dask":
        del covariances["HAC"]
    if container == "dask":
        del covariances["two-way"]
    covariance = choose("covariance", covariances)
    terms = _terms(stream(seed, "terms"), family, response)
    if "freq_weights" not in weights and container != "dask" and choose("is a survey", {False: 6, True: 1}):
        covariance = choose("design", dict.fromkeys(SURVEYS, 1))
        weights += ("sampling_weights",) * ("random" not in _marks(terms))

    hidden = choose("hidden", {"auto": 9, 0: 6, 1: 1, 3: 3, (3, 2): 1})
    has_units = hidden not in ("auto", 0)
    variance = choose("variance", {"auto": 6, "constant": 1, "~ x": 2, "~ z + treated": 1})
    variance = if_accepted("variance", variance, "auto")
    scale = None if variance.startswith("~") else choose("scale", {None: 17, "X2": 1, "dev": 1, 1.5: 1})
    flaws = stream(seed, "flaws").choice(FLAWS, choose("number of flaws", {0: 11, 1: 7, 2: 2}), replace=False)
    has_entry = response.startswith("time and") and choose("entry", {False: 3, True: 2})
    # Averages over the random effects of four predictors take hundreds of evaluations of the curves.
    is_costly = response == "time and cause" and "random" in _marks(terms)
    return Crossing(
        seed=seed,
        family=family,
        response=response,
        terms=terms,
        rows=60 if is_costly else choose("rows", {60: 2, 100: 4, 150: 4, 300: 1}),
        truth=choose("truth", dict.fromkeys(TRUTHS, 3) | {"null": 1}),
        flaws=tuple(map(str, flaws)),
        missing=choose("missing", {None: 6, "drop": 2, "keep": 2}),
        has_uneven_spread=choose("spread", {False: 3, True: 1}),
        hidden=hidden,
        penalty=choose("penalty", {"auto": 8, 0.3: 1}),
        skip=has_units and choose("skip", {False: 3, True: 1}),
        average=hidden != "auto" or choose("average", {True: 5, False: 1}),
        link=link,
        variance=variance,
        weights=accepted_columns(weights, WEIGHTS),
        offsets=accepted_columns(offsets, OFFSETS, link=link),
        has_entry=has_entry and registry.accepts(family, response, entry="entry"),
        has_strata=choose("strata", {False: 1, True: 1}) and registry.accepts(family, response, strata="ward"),
        covariance=covariance,
        scale=if_accepted("scale", scale, None),
        container=container,
    )
