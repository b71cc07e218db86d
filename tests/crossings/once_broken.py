"""Crossings that once broke an invariant, as `--shrink` prints them.

They are records and not seeds, since what a seed draws changes when a family or a mark is registered.
"""

from .draw import Crossing

ONCE_BROKEN = {
    "a network of a given size read the strata": (
        "predictions_agree",
        Crossing(1, "survival", "time and event", rows=60, hidden=1, has_strata=True),
    ),
    "score beside random intercepts": (
        "the_model_has_the_fits_likelihood",
        Crossing(81, "poisson", "count", ("random(school)",), hidden=0),
    ),
    "an inflation that runs off to infinity": (
        "predictions_agree",
        Crossing(36, "zero_inflated_poisson", "count", ("x", "z", "visits", "region", "curve(income)"), 100, hidden=0),
    ),
    "interactions and the reference level": (
        "order_of_terms_and_names_of_levels_change_nothing",
        Crossing(13, "gaussian", "positive", ("x", "region"), hidden=0),
    ),
    "a far row of no weight in the linearity test": (
        "rows_of_no_weight_are_absent",
        Crossing(34, "beta", "share", flaws=("far origin",), hidden=(3, 2), weights=("freq_weights",)),
    ),
    "quantile residuals of weighted counts": (
        "quantile_residuals_are_sound",
        Crossing(16, "poisson", "count", hidden=0, weights=("var_weights",)),
    ),
    "a contrast beside a product": (
        "an_effect_is_its_contrast_and_its_curve",
        Crossing(208, "gaussian", "two responses", ("treated + treated:x",), hidden=3),
    ),
    "a term test in huge units": (
        "tests_are_sound",
        Crossing(133, "poisson", "count with many zeros", rows=100, flaws=("huge units",), hidden=(3, 2)),
    ),
    "shares with weights that are no trials": (
        "predictions_agree",
        Crossing(248, "binomial", "share", hidden=0, weights=("var_weights",)),
    ),
    "a rare level taken for a wild value": (
        "order_of_terms_and_names_of_levels_change_nothing",
        Crossing(
            276,
            "poisson",
            "count with many zeros",
            ("x", "region"),
            rows=100,
            truth="curved",
            missing="keep",
            penalty=0.3,
            weights=("freq_weights",),
        ),
    ),
    "a far row of no weight among clusters": (
        "rows_of_no_weight_are_absent",
        Crossing(
            282,
            "tweedie",
            "share",
            flaws=("far origin",),
            hidden=0,
            penalty=0.3,
            weights=("var_weights",),
            covariance="cluster",
        ),
    ),
    "a negative leverage": (
        "influence_is_sound",
        Crossing(654, "gamma", "share", ("linear(x)",), hidden=0, link="identity"),
    ),
    "a covariance that circled about a singular one": (
        "the_fit_converges",
        Crossing(
            2045,
            "gamma",
            "share",
            ("x", "treated", "region", "linear(income)", "random(x | school)"),
            truth="interacting",
            hidden=0,
            weights=("var_weights",),
        ),
    ),
    "knots whose last digits followed the order of rows": (
        "order_of_rows_changes_nothing",
        Crossing(
            2072,
            "negative_binomial",
            "count with many zeros",
            ("treated", "region", "curve(x)"),
            truth="null",
            flaws=("single-row level",),
            missing="keep",
            hidden=3,
            skip=True,
        ),
    ),
    "copies that a given penalty let a network pass through": (
        "order_of_rows_changes_nothing",
        Crossing(
            2139,
            "student",
            "logged",
            ("visits", "treated", "region", "curve(x)"),
            rows=60,
            truth="interacting",
            penalty=0.3,
            weights=("freq_weights", "var_weights"),
        ),
    ),
    "an effect that overflows in a wild row": (
        "effects_are_sound",
        Crossing(
            2123,
            "gamma",
            "positive",
            ("x", "treated + treated:x", "region", "random(school)"),
            rows=100,
            flaws=("wild input",),
            missing="keep",
            hidden=0,
            weights=("freq_weights",),
        ),
    ),
    "a negative information at a mean of zero": (
        "tests_are_sound",
        Crossing(
            3099,
            "negative_binomial",
            "count with many zeros",
            ("x", "treated", "region"),
            rows=60,
            truth="interacting",
            missing="drop",
            hidden=0,
            link="identity",
            weights=("sampling_weights",),
            covariance="survey",
        ),
    ),
    "skip weights that overflow at a wild value": (
        "predictions_agree",
        Crossing(
            4002,
            "zero_inflated_negative_binomial",
            "count",
            ("x", "z", "treated", "region", "linear(income)"),
            truth="null",
            flaws=("wild input",),
            missing="keep",
            hidden=3,
            penalty=0.3,
            skip=True,
            offsets=("offset", "exposure"),
        ),
    ),
    "a budget of columns that rounding decided": (
        "sampling_weights_have_no_units",
        Crossing(
            4082,
            "gaussian",
            "positive",
            ("x", "region", "curve(z, visits)"),
            rows=60,
            truth="null",
            weights=("var_weights", "sampling_weights"),
            covariance="survey",
        ),
    ),
    "two-way errors and the order of rows": (
        "order_of_rows_changes_nothing",
        Crossing(5, "negative_binomial", "count", ("x", "region"), truth="curved", covariance="two-way"),
    ),
    "several unseen directions in a cluster": (
        "frequency_weights_are_repeated_rows",
        Crossing(
            seed=10243,
            family="survival",
            response="time and cause",
            terms=("x", "np.log(income)", "region", "random(school)"),
            rows=60,
            truth="interacting",
            has_uneven_spread=True,
            hidden=3,
            weights=("freq_weights", "var_weights"),
            offsets=("exposure",),
            has_strata=True,
            container="nullable",
        ),
    ),
    "a member that starts outside the family's range": (
        "predictions_agree",
        Crossing(
            seed=5164,
            family="poisson",
            response="count with many zeros",
            terms=("x", "z", "visits"),
            rows=60,
            flaws=("wild input",),
            has_uneven_spread=True,
            average=False,
            link="identity",
            container="dask",
        ),
    ),
}
