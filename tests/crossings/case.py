"""A fitted crossing, and the answers that a user gets from a fit."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning, ModelWarning, PerfectSeparationWarning

from nnstat import NeuralNetRegression

from . import registry
from .data import RESPONSE_COLUMNS
from .draw import WEIGHTS

STATISTICS = ("nobs", "edf", "df_resid", "llf", "aic", "bic", "deviance", "llnull")


class Case:
    """A crossing with its data and its fit. `varied` makes another from other data or options."""

    def __init__(self, crossing, data=None, container=None, **options):
        self.crossing = crossing
        self.data = crossing.data() if data is None else data
        self.untouched = self.data.copy(deep=True)
        self.options = crossing.model_options | options
        source = self.data if container is None else container
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = NeuralNetRegression.from_formula(crossing.formula, source, **self.options)
            self.fit = model.fit(**crossing.fit_options)
        self.warnings = [each for each in caught if issubclass(each.category, ModelWarning)]
        for each in caught:
            if each not in self.warnings:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    def varied(self, data=None, **changes):
        return Case(replace(self.crossing, **changes), self.data if data is None else data)

    @property
    def is_unreliable(self):
        """Whether the fit warned that it has no finite optimum, or did not reach it."""
        return any(issubclass(each.category, PerfectSeparationWarning | ConvergenceWarning) for each in self.warnings)

    @property
    def is_unpenalised(self):
        crossing = self.crossing
        return crossing.hidden == 0 and set(crossing.marks) <= {"linear"} and crossing.penalty == "auto"

    @property
    def is_plain(self):
        """Whether this is statsmodels' kind of model: straight, unpenalised, and with one dispersion."""
        return self.is_unpenalised and not self.crossing.variance.startswith("~")

    @cached_property
    def is_complete(self):
        """Which rows have all that a prediction needs."""
        if self.crossing.missing == "keep":
            return pd.Series(True, self.data.index)
        spread_inputs = [word for word in self.crossing.variance.split() if word in self.data]
        return self.data[self.crossing.variables + spread_inputs].notna().all(axis=1)

    @cached_property
    def used(self):
        """The rows that count in the fit."""
        responses = [name for name in RESPONSE_COLUMNS if name in self.data]
        has_weight = (self.data[[WEIGHTS[name] for name in self.crossing.weights]] > 0).all(axis=1)
        if self.crossing.family == "binomial" and "y2" in self.crossing.formula:  # a row of no trials
            has_weight &= self.data.y + self.data.y2 > 0
        return self.data[self.is_complete & self.data[responses].notna().all(axis=1) & has_weight]

    @property
    def new_rows(self):
        return self.used.head(20)

    @cached_property
    def quantities(self):
        """Every `which` of the fit."""
        time = float(self.used.y.median()) if pd.api.types.is_numeric_dtype(self.used.y) else None
        return registry.quantities(self.fit, time) + ["response"] * (self.crossing.response == "logged")

    @cached_property
    def answers(self):
        return answers(self.fit, self.new_rows)

    @cached_property
    def notes(self):
        """What the fit told its user: its warnings and the notes of its summary."""
        notes = str(self.fit.summary()).partition("Notes:")[2]
        return " ".join(" ".join([notes, *(str(each.message) for each in self.warnings)]).split())


def computed(values):
    """The values, which for rows on Dask are lazy."""
    return values.compute() if hasattr(values, "compute") else values


def by_output(frame):
    """A table of predictions or a curve, with any outputs moved from the columns to the index."""
    return frame.stack(level=0) if frame.columns.nlevels > 1 else frame


def answers_without_data(fit, rows):
    """The tables that a fit gives even after `remove_data`."""
    statistics = {name: getattr(fit, name) for name in STATISTICS}
    limits = fit.conf_int()
    return {
        "predictions": by_output(fit.get_prediction(rows).summary_frame()),
        "statistics": pd.DataFrame([statistics | {"scale": np.mean(fit.scale)}]),
        "weights": pd.DataFrame(
            {"effect": fit.params, "se": fit.bse, "pvalue": fit.pvalues, "ci_lower": limits[0], "ci_upper": limits[1]}
        ),
    }


def answers(fit, rows):
    """The main tables of a fit, by name."""
    return answers_without_data(fit, rows) | {
        "effects": fit.get_margeff().summary_frame().drop(columns="statistic"),
        "term tests": fit.wald_test_terms().table[["pvalue"]],
        "shape tests": fit.shape_tests(),
        "linearity test": pd.DataFrame({"pvalue": [float(fit.linearity_test().pvalue)]}),
    }
