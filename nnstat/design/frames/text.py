"""Text as people type it: spellings of one label, and numbers or dates that are not written as such."""

import datetime
import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from nnstat.design.frames.containers import some

AS_THEY_ARE = "If these are categories, give the column the dtype 'category' or use C() in the formula."

_FEW_LEVELS = 12  # so few doses, months or hours make a sound factor
_INVISIBLE = dict.fromkeys([0x0000, 0x00AD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
# Not all of NFKC, which would also make one label of 10² and 102.
_WIDTHS = {point: unicodedata.normalize("NFKC", chr(point)) for point in range(0xFF01, 0xFFEF)}
_PLAIN_CHARACTERS = _INVISIBLE | _WIDTHS
_MARKUP = re.compile(r"</?[a-z]+( [^<>]*)?>|\x1b\[[\d;]*m|\*\*(?=\w)|(?<=\w)\*\*$")  # HTML, colours and Markdown
_ACCENTS = re.compile("[\u0300-\u036f]")
_JOINERS = re.compile(r"(?<=[^\W\d_])[ ._'’–-]+(?=[^\W_])|(?<=\d)[ _]+(?=[^\W\d_])")
_GENOTYPE = re.compile(r"(([a-z])\2)+", re.IGNORECASE)  # AA, Aa and aa differ by case alone
_ANSWERS = (
    dict.fromkeys(["yes", "y", "true", "1"], "yes") | dict.fromkeys(["no", "n", "false", "0"], "no"),
    {"t": "true", "true": "true", "f": "false", "false": "false"},
    {"m": "male", "male": "male", "f": "female", "female": "female"},
)
_MISSING_MARKS = {"?", ".", "-", "--", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}

_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"(\d\d|\d{4})"
_TIME = r"([01]?\d|2[0-4]):[0-5]\d(:\d\d([.,]\d+)?)? ?([ap]m)?"
_DATE = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(\d{{4}}(?P<a>[-/]|\. ?){_DAY}(?P=a){_DAY}\.?|{_DAY}(?P<b>[-/]|\. ?){_DAY}(?P=b){_YEAR}"
    rf"|{_DAY}(st|nd|rd|th|\.)?[-/ ]?{_MONTH}\.?,?[-/ ]?{_YEAR}|{_MONTH}\.?[-/ ]{_DAY}(st|nd|rd|th)?,?[-/ ]{_YEAR}"
    rf"|{_DAY}\.?[- ](de )?[^\W\d]{{3,10}}\.?[- ](de )?(19|20)\d\d"  # a month in another language
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY}|\d{{2,4}}[年년] ?\d\d?[月월] ?\d\d?[日일])"
    r"(,?[ t:]\d\d?:.*)?",
    re.IGNORECASE,
)
_PART_OF_DATE = re.compile(
    rf"{_MONTH}\.?[-/ ]?'?\d{{1,4}}|\d{{1,4}}[-/ ]?{_MONTH}|(19|20)\d\d[-/](0?[1-9]|1[0-2])"
    rf"|(0?[1-9]|1[0-2])/(19|20)\d\d|\d{{4}}年\d\d?月|{_TIME}",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+−$€£¥ ]*[.,]?\d[\d.,' ]*[%€]?")  # 1,5 and 1,000 and $3 and 20% too
_BOUND = re.compile(r"([<>≤≥]?)[=(\[ $€£]*(-?[0-9]+(?:\.[0-9]+)?)(?![0-9.]|,[0-9]{3})")
_SIDES = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_NUMERAL = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?(e\+[0-9]{2})?")
_NO_UNIT = re.compile("th.*|[abeijnopqruxz]")  # 4th and 101A are labels
_MEASUREMENT = re.compile(
    r"(?P<currency>[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|Rs\.?|kr\.?)? ?"
    r"(?P<number>[-+−]?[.,]?\d[\d.,]*(' ?\d\d?| ?ft ?\d\d?| ?h ?\d\d?)?) ?(?P<unit>[^\d\s_+-][^\d]{0,14}[23]?)?"
)


def tidy(label: Any) -> str:
    """A label without the differences that carry no meaning: spaces, invisible characters, width and composition."""
    text = str(label)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_PLAIN_CHARACTERS))
    return " ".join(text.split())


def to_number(value: Any) -> float | None:
    """The number that a value spells, NaN for blank text, or else None."""
    if isinstance(value, str):
        value = tidy(value).replace("−", "-") or "nan"
        if "_" in value:  # float("1_2") would be 12
            return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def meaning(label: Any) -> Any:
    """What a label stands for, however a file held it: 7, 7.0 and "007" are one number, and a date is one text."""
    if isinstance(label, datetime.date):
        label = str(label).removesuffix(" 00:00:00")
    spelt = tidy(label.decode(errors="replace") if isinstance(label, bytes) else label)
    return Decimal(spelt) if _NUMERAL.fullmatch(spelt) else spelt


def level_label(level: Any) -> str:
    """A level as text. A whole number has no decimals, though a column with gaps holds it as a float."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def level_literal(level: Any) -> str:
    """A level as a Python literal: a number as it is, and anything else as text."""
    return repr(level if isinstance(level, int | float) else str(level))


def in_natural_order(levels: Sequence[Any]) -> list[Any]:
    """Labels that each begin with a number or a bound, such as "<20", "20-50" and ">50", in the order of those.

    Any other labels stay as they are, as do those that are not in the order of their text, which someone has chosen.
    """
    found = [_BOUND.match(level) if isinstance(level, str) else None for level in levels]
    keys = [(float(match[2]), _SIDES.get(match[1], 0)) for match in found if match]
    if len(keys) < len(levels) or list(levels[1:]) != sorted(levels[1:]):
        return list(levels)
    return [level for _, level in sorted(zip(keys, levels))]


def are_few_codes(labels: Sequence[Any], n_rows: float) -> bool:
    """Whether text holds a few whole numbers that recur, as codes for groups do."""
    whole = set()
    for label in labels:
        number = to_number(label) if isinstance(label, str) else None
        if number is None or not (number.is_integer() or math.isnan(number)):
            return False
        if number.is_integer():
            whole.add(number)
    return 1 < len(whole) <= min(_FEW_LEVELS, n_rows / 2)


def resembles_number(value: Any) -> bool:
    return to_number(value) is not None or bool(_NUMBER.fullmatch(str(value)))


def is_date(label: Any) -> bool:
    return bool(_DATE.fullmatch(tidy(label)))


def are_padded_codes(labels: Sequence[Any]) -> bool:
    """Whether text is written as codes are, such as '007', and not as amounts."""
    padded = any(isinstance(label, str) and re.fullmatch(r"0\d+", label.strip()) for label in labels)
    return padded and all(tidy(label).isdigit() for label in labels if tidy(label) and resembles_number(label))


def date_refusal(name: str, labels: Sequence[Any]) -> ValueError:
    shown = some([str(label) for label in labels[:3]], 2)
    if isinstance(labels[0], str):
        return ValueError(
            f"{name!r} holds dates or times as text ({shown}). Convert the column in the data with pd.to_datetime or "
            "pd.to_timedelta, to be read as days, or give it the dtype 'category'."
        )
    return ValueError(
        f"{name!r} holds dates or times ({shown}), where numbers are needed. Make a column of numbers from it, as in "
        "(end - start) / pd.Timedelta(days=1)."
    )


def refuse_quantities(labels: Sequence[Any], name: str) -> None:
    """Refuse many labels that lie on a scale, each of which would become a level."""
    if len(labels) <= _FEW_LEVELS:
        return
    shown = [tidy(label) for label in labels[:: max(1, len(labels) // 200)]]
    if sum(bool(_PART_OF_DATE.fullmatch(label)) for label in shown) > 0.8 * len(shown):
        raise date_refusal(name, labels)
    found = [match for match in map(_MEASUREMENT.fullmatch, shown) if match]
    units = {(match["currency"], (match["unit"] or "").casefold().rstrip("s.")) for match in found}
    is_scale = len({match["number"] for match in found}) > 0.7 * len(shown) and len(units) <= 4  # unlike seat 12A
    examples = [match.string for match in found if match["currency"] or match["unit"]]
    if is_scale and examples and not any(_NO_UNIT.fullmatch(unit) for _, unit in units):
        raise ValueError(
            f"{name!r} holds numbers with units ({some(examples, 3)}). Remove the units, so that it holds numbers. "
            f"{AS_THEY_ARE}"
        )


def refuse_doubtful_spellings(labels: Sequence[Any], name: str) -> None:
    """Refuse labels that may or may not be the same, and a blank one, which may or may not be missing."""
    keys = [skeleton(label) for label in labels]
    for answers in _ANSWERS:
        if all(key in answers for key in keys):
            keys = [answers[key] for key in keys]
    first: dict[str, Any] = {}
    for key, label in zip(keys, labels):
        if not key:
            raise ValueError(
                f"{name!r} holds the blank text {label!r}. Set it to NaN if it is missing, or give that level a name. "
                f"{AS_THEY_ARE}"
            )
        if key in first:
            written = name if name.isidentifier() else f"Q({name!r})"
            raise ValueError(
                f"{name!r} holds both {first[key]!r} and {label!r}. If they are the same, spell them alike. If they "
                f"differ, write C({written}) in the formula, or convert the column with .astype('category')."
            )
        first[key] = label


def refuse_missing_marks(labels: Sequence[Any], name: str) -> None:
    """A mark for missing is a harmless level of an input, but as a class it changes the model."""
    marks = [label for label in labels if tidy(label).casefold() in _MISSING_MARKS]
    if marks and "+" not in labels:
        raise ValueError(
            f"The response {name!r} holds {some(marks)}, which would be a class. If that stands for a missing value, "
            f"set it to NaN. {AS_THEY_ARE}"
        )


def skeleton(label: Any) -> str:
    """What is left of a label without case, accents, markup and idle punctuation. 'A+' and 'A-' stay apart."""
    text = tidy(label)
    if text.isdigit():
        return text.lstrip("0") or "0"
    if _GENOTYPE.fullmatch(text):
        return text
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", _MARKUP.sub("", text).casefold()))
    bare = bare.rstrip(" .,;:!。").strip("'\"`")
    return _JOINERS.sub("", bare) or text
