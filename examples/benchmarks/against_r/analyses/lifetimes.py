"""Censored times, beside Cox's model with Efron's rule for ties, and beside cmprsk's cumulative incidence."""

import numpy as np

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
        "tests": 0.5,
    },
)
ZPH = {"tests": "zph_roots(fit)"}
MGUS = {
    "time": lambda d: d.ptime.where(d.pstat == 1, d.futime),
    "end": lambda d: np.select([d.pstat == 1, d.death == 1], ["cancer", "death"], "alive"),
}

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
        unexplained=("edema",),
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
    Analysis(
        name="veteran",
        source="Therneau and Grambsch",
        data="survival/veteran",
        formula="time + status ~ trt + karno + age",
        options={"family": "survival", "strata": "celltype"},
        r="coxph(Surv(time, status) ~ trt + karno + age + strata(celltype), d)",
        conventions=ZPH,
        allowance=Allowance(
            f"{COX.reason} A stratum has as few as 25 deaths.", {**COX.tolerances, "errors of predictions": 0.4}
        ),
    ),
    Analysis(
        name="lung",
        source="Therneau and Grambsch",
        data="survival/cancer",
        columns={"ecog": lambda d: d["ph.ecog"]},
        formula="time + status ~ age + ecog",
        options={"family": "survival", "censored": 1, "strata": "sex"},
        r="coxph(Surv(time, status) ~ age + ecog + strata(sex), d)",
        conventions=ZPH,
        allowance=COX,
    ),
    Analysis(
        name="gbsg",
        source="?gbsg",
        data="survival/gbsg",
        formula="rfstime + status ~ hormon + age + size + grade",
        options={"family": "survival"},
        r="coxph(Surv(rfstime, status) ~ hormon + age + size + grade, d)",
        conventions=ZPH,
        allowance=COX,
        departure=Departure(
            "Age and grade are curved.", "coxph(Surv(rfstime, status) ~ hormon + ns(age, 4) + size + ns(grade, 2), d)"
        ),
    ),
    Analysis(
        name="mgus2",
        source="?mgus2",
        data="survival/mgus2",
        columns=MGUS,
        formula="time + end ~ age + sex",
        options={"family": "survival", "censored": "alive"},
        r="coxph(Surv(time, end) ~ age + sex, d, id = id, ties = 'efron', robust = FALSE)",
        allowance=Allowance(
            f"{COX.reason} R gives these incidences no errors, so their difference is relative.",
            {**COX.tolerances, "predictions": 0.1},
        ),
    ),
    Analysis(
        name="Melanoma",
        source="?Melanoma",
        data="MASS/Melanoma",
        formula="time + status ~ 1",
        options={"family": "survival", "censored": 2},
        r="incidence_of(d$time, d$status, 2)",
        allowance=COX,
    ),
]
