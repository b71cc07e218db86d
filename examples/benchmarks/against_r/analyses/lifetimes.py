"""Censored times, beside Cox's model with Efron's rule for ties."""

from ..declaration import Allowance, Analysis, Departure

COX = Allowance(
    "nnstat's baseline hazard is constant between knots, where Cox's is free.",
    {
        "coefficients": 0.2,
        "effects": 0.2,
        "errors": 0.03,
        "errors of effects": 0.03,
        "predictions": 0.5,
        "errors of predictions": 0.2,
    },
)

ANALYSES = [
    Analysis(
        name="Rossi",
        source="Fox and Weisberg",
        data="carData/Rossi",
        formula="week + arrest ~ fin + age + race + wexp + mar + paro + prio",
        options={"family": "survival"},
        r="coxph(Surv(week, arrest) ~ fin + age + race + wexp + mar + paro + prio, d)",
        allowance=COX,
    ),
    Analysis(
        name="pbc",
        source="Therneau and Grambsch",
        data="survival/pbc",
        columns={"died": lambda d: (d.status == 2).astype(int)},
        formula="time + died ~ age + edema + np.log(bili) + np.log(protime) + np.log(albumin)",
        options={"family": "survival"},
        r="coxph(Surv(time, died) ~ age + edema + log(bili) + log(protime) + log(albumin), d)",
        allowance=COX,
        departure=Departure(
            "Bilirubin is not straight in its logarithm.",
            "coxph(Surv(time, died) ~ age + edema + ns(log(bili), 4) + log(protime) + log(albumin), d)",
        ),
    ),
    Analysis(
        name="gehan",
        source="Venables and Ripley",
        data="MASS/gehan",
        formula="time + cens ~ treat",
        options={"family": "survival"},
        r="coxph(Surv(time, cens) ~ treat, d)",
        allowance=COX,
    ),
    Analysis(
        name="larynx",
        source="Klein and Moeschberger",
        data="KMsurv/larynx",
        formula="time + delta ~ C(stage) + age",
        options={"family": "survival"},
        r="coxph(Surv(time, delta) ~ factor(stage) + age, d)",
        allowance=COX,
    ),
    Analysis(
        name="diabetic",
        source="Therneau and Grambsch",
        data="survival/diabetic",
        formula="time + status ~ trt + age + risk",
        options={"family": "survival"},
        fit_options={"cov_type": "cluster", "cov_kwds": {"groups": "id", "use_correction": False}},
        r="coxph(Surv(time, status) ~ trt + age + risk, d, cluster = id)",
        allowance=COX,
        departure=Departure(
            "The risk score is curved.", "coxph(Surv(time, status) ~ trt + age + ns(risk, 4), d, cluster = id)"
        ),
    ),
    Analysis(
        name="channing",
        source="Klein and Moeschberger",
        data="KMsurv/channing",
        formula="age + death ~ C(gender)",
        options={"family": "survival", "entry": "ageentry"},
        r="coxph(Surv(ageentry, age, death) ~ factor(gender), d[d$age > d$ageentry, ])",
        allowance=Allowance(
            "Few residents were at risk at the first deaths, which widens the errors of Cox's curve.",
            {**COX.tolerances, "errors of predictions": 0.4},
        ),
    ),
    Analysis(
        name="cgd",
        source="Therneau and Grambsch",
        data="survival/cgd",
        formula="tstop + status ~ treat + inherit + steroids + age",
        options={"family": "survival", "entry": "tstart"},
        fit_options={"cov_type": "cluster", "cov_kwds": {"groups": "id", "use_correction": False}},
        r="coxph(Surv(tstart, tstop, status) ~ treat + inherit + steroids + age, d, cluster = id)",
        allowance=COX,
    ),
]
