"""Linear models of surveys, imputations and lifetimes, beside R's survey, mice, survival and cmprsk."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from against_r.analyses import ANALYSES
from against_r.declaration import Analysis
from against_r.rscript import request
from measure import cpu_timed, row

from nnstat import pool

_LARGE = 20_000
_BY_NAME = {analysis.name: analysis for analysis in ANALYSES}


@dataclass(frozen=True, kw_only=True)
class _Resampled(Analysis):
    """An analysis of `_LARGE` rows that are drawn from another's."""

    original: Analysis

    @classmethod
    def of(cls, name: str) -> "_Resampled":
        original = _BY_NAME[name]
        fields = {field: getattr(original, field) for field in Analysis.__dataclass_fields__}
        return replace(cls(**fields, original=original), name=f"{name}, {_LARGE:,} rows")

    def frame(self) -> pd.DataFrame:
        frame = self.original.frame()
        copies = frame.groupby(frame.get("copy", np.zeros(len(frame))))
        drawn = [rows.sample(_LARGE, replace=True, random_state=0, ignore_index=True) for _, rows in copies]
        return pd.concat(drawn).assign(id=lambda rows: rows.index)


class Task(NamedTuple):
    """The same work in both programs. R's code may read the frame `d`, its first rows `new`, `at` and a ready `fit`."""

    name: str
    analysis: Analysis
    ours: Callable[[], Any]
    theirs: str
    peer: str
    at: float = 0.0


def _survey(analysis: Analysis) -> Task:
    frame = analysis.frame()
    return Task("Survey", analysis, lambda: analysis.book_fit(frame).bse, f"vcov({analysis.r})", "survey")


def _pooling(analysis: Analysis) -> Task:
    copies = [rows for _, rows in analysis.frame().groupby("copy")]

    def ours() -> Any:
        return pool([Analysis.book_fit(analysis, rows) for rows in copies]).pvalues

    return Task("Pooling", analysis, ours, analysis.r, "mice")


def _curves(name: str, kind: str, analysis: Analysis) -> Task:
    """The fit, its errors, and five rows' probabilities by the median time."""
    frame = analysis.frame()
    at = float(frame.time.median())

    def ours() -> Any:
        result = analysis.book_fit(frame)
        return result.bse, result.get_prediction(frame[:5], (kind, at)).se_mean

    if not analysis.r.startswith("coxph"):
        return Task(name, analysis, ours, analysis.r, "`cuminc`", at)
    theirs = f"summary(survfit({analysis.r}, new), times = at)"
    return Task(name, analysis, ours, theirs, "`coxph` and `survfit`", at)


def _fine_and_gray(name: str, inputs: list[str]) -> Task:
    """A regression of each cause, and five rows' incidences. cmprsk's is of another kind, with the same purpose."""
    original = _BY_NAME[name]
    response = original.formula.partition("~")[0]
    right = " + ".join(inputs)
    analysis = replace(original, formula=f"{response} ~ {right}")
    end = response.partition("+")[2].strip()
    theirs = f"fine_and_gray(d$time, d${end}, {analysis.options['censored']!r}, model.matrix(~ {right}, d)[, -1])"
    return _curves("Competing risks", "incidence", analysis)._replace(theirs=theirs, peer="`crr`")


def _hazards_test(analysis: Analysis) -> Task:
    result = analysis.book_fit(analysis.frame())
    return Task("Hazards test", analysis, result.proportional_hazards_test, "cox.zph(fit)", "`cox.zph`")


def tasks() -> list[Task]:
    """Each kind of work on the analyses of the comparison with R, and then on one of them made large."""
    kinds: list[tuple[Callable[[Analysis], Task], list[str]]] = [
        (_survey, ["nwtco, case-cohort", "Chile, a domain", "MathAchieve, a survey", "CES11"]),
        (_pooling, ["airquality, imputed", "Pima, imputed"]),
        (partial(_curves, "Strata", "survival"), ["veteran", "lung"]),
        (_hazards_test, ["veteran", "lung", "gbsg"]),
        (partial(_curves, "Competing risks", "incidence"), ["Melanoma", "mgus2"]),
    ]
    found = [make(each) for make, names in kinds for each in [*map(_BY_NAME.get, names), _Resampled.of(names[-1])]]
    return [*found, _fine_and_gray("Melanoma", ["age", "thickness", "ulcer"]), _fine_and_gray("mgus2", ["age", "sex"])]


def seconds_in_r(chosen: list[Task]) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        requests = [
            request(task.analysis, Path(scratch, f"{place}.csv")) | {"task": task.theirs, "at": task.at}
            for place, task in enumerate(chosen)
        ]
        Path(scratch, "requests.json").write_text(json.dumps(requests), "utf-8")
        command = ["Rscript", Path(__file__).with_suffix(".R"), Path(scratch, "requests.json")]
        return list(map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()))


def studies() -> Iterator[str]:
    """Processor times, from the frame to the standard errors."""
    chosen = tasks()
    for task, theirs in zip(chosen, seconds_in_r(chosen)):
        ours = cpu_timed(task.ours, 10)[0]
        yield row(f"{task.name}: {task.analysis.name}", 1000 * ours, 1000 * theirs, task.peer, 1, " ms")
