"""Gaussian responses with random intercepts, by REML."""

from ..declaration import ITERATED, KINDS, Allowance, Analysis

ANALYSES = [
    Analysis(
        name="Orthodont",
        source="Pinheiro and Bates",
        data="nlme/Orthodont",
        formula="distance ~ age * Sex + random(Subject)",
        r="lmer(distance ~ age * Sex + (1 | Subject), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="ergoStool",
        source="Pinheiro and Bates",
        data="nlme/ergoStool",
        formula="effort ~ Type + random(Subject)",
        r="lmer(effort ~ Type + (1 | Subject), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="Machines",
        source="Pinheiro and Bates",
        data="nlme/Machines",
        columns={"Worker": lambda d: d.Worker.astype("category")},
        formula="score ~ Machine + random(Worker / Machine)",
        r="lmer(score ~ Machine + (1 | Worker / Machine), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="RatPupWeight",
        source="Pinheiro and Bates",
        data="nlme/RatPupWeight",
        formula="weight ~ Treatment + sex + Lsize + random(Litter)",
        r="lmer(weight ~ Treatment + sex + Lsize + (1 | Litter), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="nlschools",
        source="Venables and Ripley",
        data="MASS/nlschools",
        formula="lang ~ IQ + SES + COMB + random(Q('class'))",
        r="lmer(lang ~ IQ + SES + COMB + (1 | class), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="Penicillin",
        source="?lme4::Penicillin",
        data="lme4/Penicillin",
        formula="diameter ~ random(plate) + random(sample)",
        r="lmer(diameter ~ (1 | plate) + (1 | sample), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="cake",
        source="?lme4::cake",
        data="lme4/cake",
        formula="angle ~ recipe + temp + random(recipe:replicate)",
        r="lmer(angle ~ recipe + temp + (1 | recipe:replicate), d)",
        allowance=ITERATED,
    ),
    Analysis(
        name="Dyestuff2",
        source="?lme4::Dyestuff",
        data="lme4/Dyestuff2",
        formula="Yield ~ random(Batch)",
        r="lmer(Yield ~ (1 | Batch), d)",
        allowance=Allowance(
            "lmer reaches a variance of zero, and nnstat stops just short of it.", dict.fromkeys(KINDS, 1e-3)
        ),
    ),
]
