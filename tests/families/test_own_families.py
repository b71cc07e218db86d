"""A family from outside the package: what it supplies is used, and what it lacks is refused by name."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.discrete.truncated_model import TruncatedLFPoisson
from statsmodels.genmod.families import links

import nnstat
from nnstat.families import Binomial, Family, Poisson
from nnstat.families.information import Diagonal

formula = nnstat.NeuralNetRegression.from_formula


@dataclass(frozen=True, eq=False, kw_only=True)
class Bare(Family):
    """Poisson counts above a threshold, with only the methods that a fit needs."""

    name = "truncated"
    threshold: int = 0

    def read(self, response, link):
        return self.for_response(response, self.checked_link(link, links.Log))

    def expected(self, outputs):
        rate = np.exp(outputs)
        return rate * stats.poisson.sf(self.threshold - 1, rate) / stats.poisson.sf(self.threshold, rate)

    def null_outputs(self, y, weights):
        return np.log(y @ weights / weights.sum())

    def loglike(self, outputs, y):
        return stats.poisson.logpmf(y, np.exp(outputs)) - stats.poisson.logsf(self.threshold, np.exp(outputs))

    def score(self, outputs, y):
        return y - self.expected(outputs)

    def information(self, outputs, y):
        mean = self.expected(outputs)
        return Diagonal(np.sqrt(mean - (mean - np.exp(outputs)) * (mean - self.threshold - 1)))


class Truncated(Bare):
    mean = Bare.expected


class Unnamed(Bare):
    def read(self, response, link):
        return self.for_response(response, links.Log(), n_outputs=2)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.8 + 0.4 * x))}).query("y > 1")


def test_an_instance_brings_its_settings_and_is_saved_with_them(data):
    fit = formula("y ~ x", data, family=Truncated(threshold=1), hidden=0).fit()
    peer = TruncatedLFPoisson.from_formula("y ~ x", data, truncation=1).fit(method="newton", disp=0)
    assert_allclose([fit.params, fit.bse], [peer.params, peer.bse], rtol=1e-4)
    assert_allclose(fit.predict().mean(), data.y.mean(), rtol=1e-6)
    slope = (fit.predict(data + 1e-5) - fit.predict(data - 1e-5)).mean() / 2e-5
    assert_allclose(fit.get_margeff().margeff, slope, rtol=1e-5)
    file = io.BytesIO()
    fit.save(file)
    assert_allclose(nnstat.load(io.BytesIO(file.getvalue())).predict(data), fit.predict())


def test_the_mean_and_its_equation_are_not_guessed_from_the_link(data):
    bare = formula("y ~ x", data, family=Bare(threshold=1), hidden=0).fit()
    assert np.isfinite(bare.predict(which="linear")).all()
    for ask in (bare.predict, bare.get_margeff, bare.summary):
        with pytest.raises(ValueError, match=r"'truncated' does not supply its mean \(mean\)"):
            ask()
    with pytest.raises(ValueError, match=r"does not supply the equation of its mean \(mean_lines\)"):
        formula("y ~ x", data, family=Truncated(threshold=1), hidden=0).fit().equation()


def test_several_outputs_need_their_names_and_a_rule_for_offsets(data):
    with pytest.raises(ValueError, match=r"names of its 2 predictors \(output_names\)"):
        formula("y ~ x", data, family=Unnamed(), hidden=0)
    with pytest.raises(ValueError, match=r"takes an offset \(encode_offset\)"):
        formula("y ~ x", data, family=Unnamed(), hidden=0, offset="x")


def test_an_instance_of_a_known_family_is_that_family(data):
    counts = data.assign(failures=3)
    named = formula("y + failures ~ x", counts, family="binomial", link="probit", hidden=0).fit()
    given = formula("y + failures ~ x", counts, family=Binomial(link=links.Probit()), hidden=0).fit()
    assert_allclose(given.params, named.params)
    with pytest.raises(ValueError, match="has its own"):
        formula("y ~ x", data, family=Poisson(link=links.Sqrt()), link="log")
    with pytest.raises(ValueError, match="already read a response"):
        formula("y ~ x", data, family=given.analysis.family)
    with pytest.raises(ValueError, match="an instance of nnstat.families.Family, not <class"):
        formula("y ~ x", data, family=Poisson)
