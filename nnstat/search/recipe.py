"""The constants that decide what a default fit predicts.

The other constants stand beside their code. ``examples/benchmarks/ablation.py`` switches off the rules one by one.
"""

from dataclasses import dataclass
from typing import Literal

View = Literal["residual", "raw", "curved", "tamed"]


@dataclass(frozen=True)
class Recipe:
    """How a default fit is made. Evidence and criteria are in units of twice the log-likelihood.

    Attributes
    ----------
    members
        The networks to average, in the order in which they are tried. See `nnstat.search.ensemble.views`.
    block_evidence
        What a block of curves must add to the evidence to stay.
    chance
        Multiplies the `selection_threshold`, which a model must pass before a simpler one is given up.
    worth_a_member
        The effective parameters for each value, below which the estimate has too little noise to average away.
        It is for 20,000 values, and grows with their root, as members cost more.
    many_curves, worth_averaging
        From so many curves, and so many effective parameters for each value, the additive model is noisy enough to gain
        from networks that are no better than it is.
    temperature
        A member's share falls by a factor of e when its criterion is worse by this for each effective parameter.
    long_tail
        The kurtosis beyond which an input is tamed for the first member, and keeps a linear trend in all.
    many_levels
        A factor with this many levels is always shrunk, and enters networks by its fitted effect.
    copy_odds
        Equal rows are copies if equal inputs raise the odds of an equal response this many times.
    """

    members: tuple[View, ...] = ("residual", "raw", "curved", "tamed")
    block_evidence: float = 0.5
    chance: float = 1.0
    worth_a_member: float = 0.002
    many_curves: int = 4
    worth_averaging: float = 0.025
    temperature: float = 3.0
    long_tail: float = 6.0
    many_levels: int = 13
    copy_odds: float = 20.0
