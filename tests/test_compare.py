import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.sm_exceptions import ValueWarning

from nnstat import NeuralNetRegression, compare
from nnstat.validation.folds import draw_folds

N = 160
LOG = sm.families.links.Log()


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    x, z = rng.normal(size=(2, N))
    signal, time, trials = np.tanh(2 * x) + 0.4 * z, rng.uniform(1, 2, N), rng.integers(2, 9, N)
    wins = rng.binomial(trials, 1 / (1 + np.exp(-signal)))
    columns = {
        "x": x,
        "z": z,
        "g": rng.choice(list("abc"), N),
        "y": 3 * signal + 0.4 * rng.normal(size=N),
        "event": (signal + rng.logistic(size=N) > 0).astype(int),
        "choice": (np.c_[0 * x, signal, -z] + rng.gumbel(size=(N, 3))).argmax(axis=1),
        "count": rng.poisson(time * np.exp(signal / 2)),
        "cost": rng.gamma(8, np.exp(signal / 3) / 8),
        "wins": wins,
        "losses": trials - wins,
        "time": time,
        "copies": rng.integers(1, 4, N),
        "site": rng.integers(0, 16, N),
        "fold": np.arange(N) % 4,
    }
    columns |= {
        "grade": np.digitize(signal + rng.logistic(size=N), [-1, 0, 1]),
        "share": rng.beta(5 * np.exp(signal / 2), 5),
        "wild": x + rng.standard_t(3, N),
        "claims": rng.poisson(rng.gamma(3, 2 * np.exp(signal / 2))) * (rng.random(N) < 0.7),
        "school": x + rng.normal(size=16)[columns["site"]] + rng.normal(size=N),
    }
    return pd.DataFrame(columns, index=rng.permutation(N) + 1000)


def linear(formula, data, subset=None, **options):
    return NeuralNetRegression.from_formula(formula, data, subset, hidden=0, **options).fit()


def held_out(make, data, extra=lambda rows: {}):
    """statsmodels' own predictions for each fold, from a fit to the others."""
    parts = [make(data[data.fold != k]).fit(disp=0).predict(rows, **extra(rows)) for k, rows in data.groupby("fold")]
    return pd.concat(parts).loc[data.index]


def squared(response):
    return lambda d, mean: (d[response] - mean) ** 2


def log_loss(d, chance):
    return -np.log(np.where(d.event, chance, 1 - chance))


def deviance(family, response):
    return lambda d, mean: family.resid_dev(d[response], mean) ** 2


PEERS = {
    "ols": (lambda d: smf.ols("y ~ x + g", d), "squared_error", squared("y")),
    "no-intercept": (lambda d: smf.ols("y ~ x + z - 1", d), "squared_error", squared("y")),
    "all-dummies": (lambda d: smf.ols("y ~ x + g - 1", d), "squared_error", squared("y")),
    "spline": (lambda d: smf.ols("y ~ cr(x, df=4, constraints='center') + g", d), "squared_error", squared("y")),
    "logit": (lambda d: smf.logit("event ~ x + g", d), "log_loss", log_loss),
    "probit": (lambda d: smf.probit("event ~ x + g", d), "log_loss", log_loss),
    "mnlogit": (
        lambda d: smf.mnlogit("choice ~ x + z", d),
        "log_loss",
        lambda d, chances: -np.log(chances.to_numpy()[np.arange(N), d.choice]),
    ),
    "poisson": (lambda d: smf.poisson("count ~ x + g", d), "deviance", deviance(sm.families.Poisson(), "count")),
    "gamma": (
        lambda d: smf.glm("cost ~ x + g", d, family=sm.families.Gamma(LOG)),
        "deviance",
        deviance(sm.families.Gamma(LOG), "cost"),
    ),
    "negative-binomial": (
        lambda d: smf.glm("count ~ x", d, family=sm.families.NegativeBinomial(alpha=0.3)),
        "deviance",
        deviance(sm.families.NegativeBinomial(alpha=0.3), "count"),
    ),
}


@pytest.mark.parametrize("make, name, loss", PEERS.values(), ids=PEERS)
def test_equals_statsmodels_own_refits(data, make, name, loss):
    peer = make(data).fit(disp=0)
    row, losses = compare({"peer": peer}, cv="fold").loc["peer"], loss(data, held_out(make, data))
    assert (row.nobs, row.loss, row.cv_diff, row.cv_diff_se) == (N, name, 0, 0)
    assert_allclose([row.df, row.llf, row.aic], [np.size(peer.params), peer.llf, peer.aic], rtol=1e-6)
    assert_allclose(row.bic, -2 * peer.llf + np.size(peer.params) * np.log(N), rtol=1e-6)
    assert_allclose([row.cv_loss, row.cv_loss_se], [np.mean(losses), np.std(losses, ddof=1) / np.sqrt(N)], rtol=1e-5)


def test_weights_and_exposure_reach_the_folds(data):
    def wls(d):
        return smf.wls("y ~ x", d, weights=d.time)

    def poisson(d):
        return smf.poisson("count ~ x", d, exposure=d.time, offset=d.z / 5)

    expected = np.average((data.y - held_out(wls, data)) ** 2, weights=data.time)
    assert_allclose(compare({"wls": wls(data).fit()}, cv="fold").cv_loss, expected)
    means = held_out(poisson, data, lambda rows: {"exposure": rows.time, "offset": rows.z / 5})
    table = compare({"poisson": poisson(data).fit(disp=0)}, cv=data.fold[::-1], loss="absolute_error")
    assert_allclose(table.cv_loss, (data["count"] - means).abs().mean())


def binomial(formula, d, **options):
    return smf.glm(formula, d, family=sm.families.Binomial(), **options).fit()


TWINS = {
    "arrays": lambda d: (sm.OLS(d.y.values, sm.add_constant(d[["x"]].values)).fit(), linear("y ~ x", d)),
    "missing": lambda d: (smf.ols("y ~ x", d := d.assign(x=d.x.mask(d.site == 2))).fit(), linear("y ~ x", d)),
    "missing-arrays": lambda d: (
        sm.OLS((d := d.assign(x=d.x.mask(d.site == 2))).y, sm.add_constant(d.x), missing="drop").fit(),
        linear("y ~ x", d),
    ),
    "subset": lambda d: (smf.ols("y ~ x", d, subset=d.z > -1).fit(), linear("y ~ x", d, d.z > -1)),
    "row-order": lambda d: (smf.ols("y ~ x", d).fit(), linear("y ~ x", d.sort_values("z"))),
    "spline": lambda d: (smf.ols("y ~ bs(x, df=5) + g", d).fit(), linear("y ~ bs(x, df=5) + g", d)),
    "first-level-wins": lambda d: (binomial("up ~ x", d := d.assign(up=d.event > 0)), linear("up ~ x", d)),
    "other-labels": lambda d: (
        smf.mnlogit("choice ~ x", d).fit(disp=0),
        linear("choice ~ x", d.assign(choice=np.array(list("qrp"))[d.choice])),
    ),
    "grouped": lambda d: (binomial("wins + losses ~ x", d), linear("wins + losses ~ x", d, family="binomial")),
    "grouped-probit": lambda d: (
        smf.glm("wins + losses ~ x", d, family=sm.families.Binomial(sm.families.links.Probit())).fit(),
        linear("wins + losses ~ x", d, family="binomial", link="probit"),
    ),
    "frequencies": lambda d: (
        binomial("event ~ x", d, freq_weights=d.copies),
        linear("event ~ x", d, freq_weights="copies"),
    ),
    "zero-weights": lambda d: (
        smf.wls("y ~ x", d, weights=d.copies - 1).fit(),
        linear("y ~ x", d, var_weights=d.copies - 1),
    ),
}


@pytest.mark.parametrize("groups", [False, True])
@pytest.mark.parametrize("make", TWINS.values(), ids=TWINS)
def test_the_same_model_twice_ties(data, make, groups):
    theirs, ours = make(data)
    table = compare({"theirs": theirs, "ours": ours}, cv=3, groups="site" if groups else None).drop(columns="loss")
    assert np.isfinite(table).all(axis=None) and table.nobs["ours"] == ours.nobs
    assert_allclose(table.loc["theirs"], table.loc["ours"], rtol=1e-6, atol=1e-7)


def test_a_network_is_refitted_from_nothing_and_paired(data):
    def network(d):
        return NeuralNetRegression.from_formula("y ~ center(x) + z", d)

    def ols(d):
        return smf.ols("y ~ x + z", d)

    table = compare({"ols": ols(data).fit(), "net": network(data).fit()}, cv="fold")
    gain = (data.y - held_out(network, data)) ** 2 - (data.y - held_out(ols, data)) ** 2
    assert_allclose([table.cv_diff["net"], table.cv_diff_se["net"]], [gain.mean(), gain.sem()], rtol=1e-4)
    assert table.cv_diff["net"] < -2 * table.cv_diff_se["net"]


def test_clusters_are_the_default_groups(data):
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": data.site}}
    plain = smf.ols("y ~ x", data).fit()
    expected = compare({"fit": plain}, cv=4, groups="site")
    for model in [smf.ols("y ~ x", data), NeuralNetRegression.from_formula("y ~ x", data, hidden=0)]:
        assert_frame_equal(compare({"fit": model.fit(**clustered)}, cv=4), expected)
    data["fold"] = data.site % 4
    losses = (data.y - held_out(lambda d: smf.ols("y ~ x", d), data)) ** 2
    mean = sm.OLS(losses, np.ones(N)).fit(**clustered)
    assert_allclose(compare({"fit": plain}, cv=data.fold, groups=data.site).cv_loss_se, mean.bse)


def test_frequency_weights_are_repeated_rows(data):
    repeated = data.loc[data.index.repeat(data.copies)]
    fits = [linear("y ~ x", data, freq_weights="copies"), linear("y ~ x", repeated)]
    assert_frame_equal(*(compare({"fit": fit}, cv="fold", groups="fold") for fit in fits))
    table = pd.DataFrame({"x": [0, 0, 1, 1], "event": [0, 1, 0, 1], "people": [300, 100, 200, 200]})
    row = compare({"fit": linear("event ~ x", table, freq_weights="people")}, cv=10).iloc[0]
    assert -row.llf / 800 < row.cv_loss < (-row.llf + 4 * row.df) / 800


def test_a_level_or_class_with_one_member(data):
    data.loc[data.index[:2], "g"] = ["Alone", "rare"]  # the first is the reference
    fits = {"ols": smf.ols("y ~ x + g", data).fit(), "net": NeuralNetRegression.from_formula("y ~ x + g", data).fit()}
    assert (compare(fits, cv=3).cv_loss < data.y.var() / 2).all()
    data.loc[data.index[5], "choice"] = 3
    with pytest.warns(ValueWarning, match="never scores 1 of"):
        table = compare({"fit": NeuralNetRegression.from_formula("C(choice) ~ z", data, hidden=1).fit()}, cv=3)
    assert table.cv_loss["fit"] < np.log(4)


def test_losses(data):
    def brier(observed, predicted):
        return (observed - predicted) ** 2

    fits = {"logit": smf.logit("event ~ x", data).fit(disp=0), "ols": smf.ols("event ~ x", data).fit()}
    named, given = (compare(fits, cv=4, loss=loss) for loss in ["squared_error", brier])
    assert_frame_equal(named.assign(loss="brier"), given)
    chances = held_out(lambda d: smf.logit("event ~ x", d), data)
    assert_allclose(compare(fits, "fold", loss="error_rate").cv_loss["logit"], ((chances > 0.5) != data.event).mean())
    assert_allclose(compare(fits, cv=4, loss="deviance").cv_loss, 2 * compare(fits, cv=4).cv_loss)
    with pytest.warns(ValueWarning, match="continuous family"):
        compare(fits)


def test_units_of_several_responses_do_not_matter(data):
    tables = [compare({"fit": linear("y + cost ~ x", d)}, cv=3) for d in [data, data.assign(cost=data.cost * 1e4)]]
    assert tables[0].loss["fit"] == "scaled_squared_error"
    assert_allclose(tables[0].cv_loss, tables[1].cv_loss)


@pytest.mark.parametrize(
    "other, options, message",
    [
        (lambda d: linear("cost ~ x", d[1:]), {}, "different rows, 159 and 160"),
        (lambda d: linear("cost ~ x", d.reset_index()), {}, "index labels"),
        (lambda d: linear("np.log(cost) ~ x", d), {}, "different responses"),
        (lambda d: linear("cost ~ x", d, freq_weights="copies"), {}, "freq_weights"),
        (lambda d: smf.rlm("cost ~ x", d).fit(), {}, "RLM"),
        (lambda d: smf.ols("cost ~ x", d), {}, "results of fit"),
        (lambda d: smf.ols("cost ~ x", d).fit_regularized(alpha=0.1), {}, "penalised"),
        (lambda d: smf.glm("cost ~ x + z", d).fit_constrained("x = z"), {}, "constrained"),
        (lambda d: smf.ols("cost ~ x", d).fit(cov_type="HAC", cov_kwds={"maxlags": 2}), {"cv": 3}, "blocks of time"),
        (lambda d: LinearRegression(), {}, "needs cv"),
        (lambda d: LogisticRegression(), {"cv": 3}, "must be a regressor"),
        (lambda d: LinearSVC(), {"cv": 3}, "predict_proba"),
        (lambda d: LinearRegression(n_jobs="x"), {"cv": 3}, "'other' cannot be fitted"),
        (None, {"cv": TimeSeriesSplit(2), "groups": "site"}, "GroupKFold"),
        (lambda d: LinearRegression(), {"cv": 3, "loss": "log_score"}, "needs a distribution"),
        (lambda d: smf.mixedlm("cost ~ x", d, groups="site", re_formula="~x").fit(), {}, "one random intercept"),
        (None, {"cv": 1}, "cv must"),
        (None, {"cv": 20, "groups": "site"}, "16 groups"),
        (None, {"cv": "fold", "groups": "site"}, "different folds"),
        (None, {"cv": 3, "groups": "nowhere"}, "nowhere"),
        (None, {"groups": "site"}, "pass cv"),
        (None, {"cv": 3, "loss": "log_loss"}, "for this response"),
        (None, {"cv": 3, "loss": lambda y, mean: np.mean(y - mean)}, "one value for each"),
        (None, {"cv": 3, "random_state": "x"}, "random_state"),
    ],
)
@pytest.mark.filterwarnings(
    "ignore:The groups parameter", "ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore:Random effects cov"
)
def test_refusals(data, other, options, message):
    fits = {"first": smf.ols("cost ~ x", data).fit()} | ({"other": other(data)} if other else {})
    with pytest.raises(ValueError, match=message):
        compare(fits, **options)


def test_other_classes_are_another_response(data):
    with pytest.raises(ValueError, match="different responses"):
        compare({"a": linear("event ~ x", data), "b": linear("I(z > 0) ~ x", data)})


@given(st.integers(0, 1000), st.integers(2, 6), st.booleans(), st.booleans())
def test_folds_divide_the_observations(seed, count, is_weighted, is_grouped):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 5, 60).astype(float) if is_weighted else np.ones(60)
    classes, groups = rng.choice(3, 60, p=[0.7, 0.2, 0.1]), np.arange(60) % 15 if is_grouped else None
    held = np.zeros((count, 60))
    for place, fold in enumerate(draw_folds(count, counts, classes, groups, rng)):
        held[place, fold.rows] = fold.counts
    assert (held.sum(axis=0) == counts).all() and held.any(axis=1).all()
    if is_grouped:
        assert all(held[:, groups == group].any(axis=1).sum() <= 1 for group in range(15))
    else:
        assert all(np.ptp(held[:, classes == code].sum(axis=1)) <= 1 for code in range(3))


def test_the_linear_model_beside_a_fit_is_refitted_as_a_linear_model(data):
    net = NeuralNetRegression.from_formula("y ~ x + z", data).fit()
    losses = compare({"ols": smf.ols("y ~ x + z", data).fit(), "linear": net.linear, "net": net}, cv=3).cv_loss
    assert losses["linear"] == pytest.approx(losses["ols"]) and losses["net"] < 0.5 * losses["ols"]


def test_a_peers_transforms_are_learnt_again_whatever_its_variables(data):
    dose, data = data.x.to_numpy(), data.assign(case=np.where(data.z > data.z.median(), "S", "s"))  # noqa: F841
    fits = {
        "outside": smf.ols("y ~ cr(dose, df=4, constraints='center') + case", data).fit(),
        "ours": NeuralNetRegression.from_formula(
            "y ~ cr(x, df=4, constraints='center') + C(case)", data, hidden=0
        ).fit(),
    }
    assert compare(fits, cv=3).cv_diff["ours"] == pytest.approx(0, abs=1e-9)


def test_a_peer_whose_transforms_cannot_be_learnt_again_is_refused(data):
    fits = {"spline": smf.ols("y ~ bs(x, df=4)", data).fit()}
    data["x"] += 1e-3 * (data.x.mean() - data.x)
    with pytest.raises(ValueError, match="transforms of 'spline'"):
        compare(fits, cv=3)


EXACT = {"tol": 1e-10, "solver": "newton-cholesky"}
ESTIMATORS = {
    "ols": ("y ~ x + g", {}, LinearRegression()),
    "two responses": ("y + cost ~ x", {}, LinearRegression()),
    "weights": ("y ~ x", {"var_weights": "time", "offset": "z"}, make_pipeline(StandardScaler(), LinearRegression())),
    "frequencies": ("y ~ x", {"freq_weights": "copies"}, LinearRegression()),
    "exposure": ("count ~ x", {"family": "poisson", "exposure": "time"}, PoissonRegressor(alpha=0, **EXACT)),
    "logit": ("event ~ x + g", {}, LogisticRegression(C=1e12, **EXACT)),
    "classes": ("C(choice) ~ x + z", {}, LogisticRegression(C=1e12, **EXACT)),
}


@pytest.mark.parametrize("formula, options, estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_an_estimator_of_the_same_model_ties(data, formula, options, estimator):
    table = compare({"theirs": estimator, "ours": linear(formula, data, **options)}, cv=3)
    assert list(table.index) == ["theirs", "ours"] and table.llf.isna().tolist() == [True, False]
    assert_allclose(table.cv_loss["theirs"], table.cv_loss["ours"], rtol=1e-5)
    assert not hasattr(estimator, "n_features_in_")


def test_an_estimator_is_seeded_and_sees_groups_as_dummies(data):
    models = {
        "mixed": linear("y ~ x + random(site)", data),
        "trees": RandomForestRegressor(3),
        "ols": LinearRegression(),
    }
    table = compare(models, cv="fold")
    assert_frame_equal(table, compare(models, cv="fold"))
    assert_allclose(table.cv_loss["ols"], compare({"fixed": linear("y ~ x + C(site)", data)}, cv="fold").cv_loss)


@pytest.mark.parametrize(
    "splitter", [KFold(4), TimeSeriesSplit(3), RepeatedKFold(n_splits=2, n_repeats=3, random_state=1)]
)
def test_splitters_give_scikit_learns_score(data, splitter):
    scores = cross_val_score(LinearRegression(), data[["x"]], data.y, cv=splitter, scoring="neg_mean_squared_error")
    row = compare({"fit": linear("y ~ x", data)}, cv=splitter).iloc[0]
    assert row.cv_loss == pytest.approx(-scores.mean())
    assert row.cv_loss_se > 0.8 * compare({"fit": linear("y ~ x", data)}, cv=4).cv_loss_se.item()


def test_splitters_get_the_classes_and_the_groups(data):
    fits, X = {"fit": linear("event ~ x", data)}, data[["x"]]
    for splitter, groups in [(StratifiedKFold(4), None), (GroupKFold(4), pd.factorize(data.site)[0])]:
        labels = np.zeros(N)
        for label, (_, test) in enumerate(splitter.split(X, data.event, groups)):
            labels[test] = label
        assert_frame_equal(compare(fits, splitter, groups), compare(fits, labels, groups))


def test_serial_errors_allow_folds_that_are_blocks_of_time(data):
    fits = {"fit": smf.ols("y ~ x", data).fit(cov_type="HAC", cov_kwds={"maxlags": 2})}
    assert compare(fits, cv=TimeSeriesSplit(3)).cv_loss.item() < data.y.var()


def inflated(kind, d):
    exog = sm.add_constant(d[["x"]])
    return kind(d.claims, exog, exog_infl=exog, exposure=d.time).fit(disp=0, maxiter=500)


MATCHED = {
    "ordered": (
        lambda d: OrderedModel.from_formula("grade ~ x + g", d, distr="probit").fit(method="bfgs", disp=0),
        ("grade ~ x + g", {"family": "ordinal", "link": "probit"}),
    ),
    "beta": (lambda d: BetaModel.from_formula("share ~ x", d).fit(disp=0), ("share ~ x", {"family": "beta"})),
    "student": (
        lambda d: TLinearModel.from_formula("wild ~ x", d).fit(method="bfgs", disp=0),
        ("wild ~ x", {"family": "student"}),
    ),
    "negative binomial": (
        lambda d: smf.negativebinomial("claims ~ x", d).fit(disp=0),
        ("claims ~ x", {"family": "negative_binomial"}),
    ),
    "inflated poisson": (
        lambda d: inflated(sm.ZeroInflatedPoisson, d),
        ("claims ~ x", {"family": "zero_inflated_poisson", "exposure": "time"}),
    ),
    "inflated negative binomial": (
        lambda d: inflated(sm.ZeroInflatedNegativeBinomialP, d),
        ("claims ~ x", {"family": "zero_inflated_negative_binomial", "exposure": "time"}),
    ),
    "mixed": (lambda d: smf.mixedlm("school ~ x", d, groups="site").fit(), ("school ~ x + random(site)", {})),
    "hazards": (
        lambda d: smf.phreg("cost ~ x + g", d, status="event", entry=d.cost.to_numpy() / 4).fit(),
        ("cost + event ~ x + g", {"family": "survival", "entry": "start"}),
    ),
}


@pytest.mark.parametrize("kind", MATCHED)
def test_every_matched_model_ties_with_its_twin(data, kind):
    make, (formula, options) = MATCHED[kind]
    theirs, ours = make(data), linear(formula, data.assign(start=data.cost / 4), **options)
    table = compare({"theirs": theirs, "ours": ours}, cv=3, loss="log_score").drop(columns="loss")
    assert np.isfinite(table).all(axis=None)
    assert_allclose(table.loc["theirs"], table.loc["ours"], rtol=1e-4, atol=1e-4)
    if kind not in ("mixed", "hazards"):  # whose own likelihoods are marginal and partial
        assert table.llf["theirs"] == pytest.approx(theirs.llf, abs=0.01)


def test_the_log_score_of_ols_is_that_of_its_predictive_t(data):
    scores = []
    for fold, rows in data.groupby("fold"):
        fit = smf.wls("y ~ x", rest := data[data.fold != fold], weights=rest.time).fit()
        found = fit.get_prediction(rows, weights=rows.time)
        scores += list(stats.t.logpdf(rows.y, fit.df_resid, found.predicted_mean, found.se_obs))
    table = compare({"fit": linear("y ~ x", data, var_weights="time")}, cv="fold", loss="log_score")
    assert_allclose(table[["cv_loss", "cv_loss_se"]].iloc[0], [-np.mean(scores), stats.sem(scores)])


def test_the_log_score_ranks_families_on_one_measure(data):
    fits = {
        family: linear("claims ~ x", data, family=family) for family in ["poisson", "zero_inflated_negative_binomial"]
    }
    row = compare(fits, cv=3, loss="log_score").iloc[1]
    assert row.cv_diff < -2 * row.cv_diff_se
    for pair in [("poisson", "gaussian"), ("tweedie", "gaussian")]:
        with pytest.raises(ValueError, match="a probability and the other a density"):
            compare({family: linear("claims ~ x", data, family=family) for family in pair}, cv=3, loss="log_score")
    with pytest.raises(ValueError, match="Censored"):
        compare({"fit": linear("cost + event ~ x", data, family="survival")}, cv=3, loss="squared_error")


def test_folds_whose_default_fit_is_straight_predict_as_ols():
    rng = np.random.default_rng(0)
    line = pd.DataFrame({"x": rng.normal(size=N)}).assign(y=lambda frame: frame.x + rng.normal(size=N))
    fits = {"ols": smf.ols("y ~ x", line).fit(), "default": NeuralNetRegression.from_formula("y ~ x", line).fit()}
    assert_allclose(compare(fits, cv=3).cv_diff, 0, atol=1e-8)


@pytest.mark.parametrize("variance", ["auto", "~ time"])
def test_the_log_score_rewards_a_modelled_spread(data, variance):
    data["y"] = data.x + np.exp(4 * data.time) * np.random.default_rng(0).normal(size=N) / 400
    formula = "y ~ x + time" if variance == "auto" else "y ~ x"
    fits = {
        "ols": linear(formula, data),
        "net": NeuralNetRegression.from_formula(formula, data, variance=variance).fit(),
    }
    row = compare(fits, cv=3, loss="log_score").loc["net"]
    assert row.cv_diff < -2 * row.cv_diff_se


def test_the_groups_of_a_random_term_stay_in_one_fold():
    rng = np.random.default_rng(0)
    visits = pd.DataFrame({"person": np.arange(200) // 5, "x": rng.normal(size=200)})
    visits["y"] = visits.x + rng.normal(0, 3, 40)[visits.person] + rng.normal(size=200)
    fits = {"mixed": NeuralNetRegression.from_formula("y ~ x + random(person)", visits, hidden=0).fit()}
    assert_frame_equal(compare(fits, cv=4), compare(fits, cv=4, groups="person"))
    assert (
        compare(fits, cv=KFold(4, shuffle=True, random_state=0)).cv_loss.item() < 2 < compare(fits, cv=4).cv_loss.item()
    )
