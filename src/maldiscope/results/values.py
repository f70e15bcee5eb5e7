"""What one cell of a results table says: a category, a measurement, or nothing."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from maldiscope.results.names import fold

Method = Literal["mic", "disk"]

_WORDS = {
    "R": "r resistant resistent résistant résistante resistente ns non-susceptible not-susceptible",
    "S": "s susceptible sensitive sensibel sensible empfindlich sdd susceptible-dose-dependent",
    "I": "i intermediate intermediär intermédiaire intermedio intermedia sfp susceptible-increased-exposure "
    "sensible-à-forte-posologie sensibel-bei-erhöhter-exposition",
}
_TEST_WORDS = {
    "R": "pos positive positiv positif positivo positiva true wahr vrai verdadero yes ja oui sí detected",
    "S": "neg negative negativ négatif negativo negativa false falsch faux falso no nein non not-detected",
}
_CATEGORY_OF, _TEST_CATEGORY_OF = (
    {fold(word): category for category, words in table.items() for word in words.split()}
    for table in (_WORDS, _TEST_WORDS)
)
_NOTHING = frozenset(
    {"", "na", "nan", "nd", "nt", "null", "none", "unknown", "nottested", "ng", "nichtgetestet", "nonteste"}
)
_DECIMAL = r"(?:\d{1,5}(?:[.,]\d{1,17})?|[.,]\d{1,17})(?:e[-+]0?\d)?"
_MEASUREMENT = rf"(<=|>=|=<|=>|[<>=≤≥])?\s*({_DECIMAL})(\s*/\s*{_DECIMAL})?\s*(mm|mg/l|[µμum]c?g/ml)?"
_PLAIN = re.compile(_MEASUREMENT, re.IGNORECASE)
_WITH_LETTER = re.compile(
    rf"(?P<before>[RSI]|SDD|NS)[\s(\[:]*{_MEASUREMENT}[)\]]?|{_MEASUREMENT}[\s(\[;]*(?P<after>[RSI]|SDD|NS)[)\]]?",
    re.IGNORECASE,
)
_TALLIES = re.compile(r"[A-Z]\(\d+\)(?:\s*,\s*[A-Z]\(\d+\))+")
_SIGNS = {"≤": "<=", "=<": "<=", "≥": ">=", "=>": ">=", "=": "", None: ""}


@dataclass(frozen=True)
class Measurement:
    """An MIC or a zone. `sign` is empty, or one of <, <=, > and >= for a censored one."""

    sign: str
    value: float
    method: Method | None = None

    def __str__(self) -> str:
        return f"{self.sign}{self.value:g}"


class Unreadable(ValueError):
    """A cell that holds something, but no result."""


def is_nothing(text: str) -> bool:
    """Whether a cell is empty or is a usual mark for that, such as - or NA."""
    return "+" not in text and fold(text) in _NOTHING


def is_category_word(text: str) -> bool:
    """Whether a cell spells R, S or I in some way."""
    return fold(text) in _CATEGORY_OF and not text.endswith(".")  # "S." is somebody's initial


@lru_cache(maxsize=4096)
def parse_value(text: str, is_test: bool = False) -> str | Measurement | None:
    """`R`, `S` or `I`; a measurement; or None for a missing result. A letter beside a number counts."""
    text = text.removeprefix("'")
    if is_nothing(text) or _TALLIES.fullmatch(text):
        return None
    if re.fullmatch(r"[^\W\d][^\d?<>+/]*", text) and (word := fold(text)):
        category = _CATEGORY_OF.get(word) or _TEST_CATEGORY_OF.get(word)
        if category:
            return category
    if is_test and re.fullmatch(r"\++|[01]([.,]0+)?", text):
        return "S" if text[0] == "0" else "R"
    if found := _WITH_LETTER.fullmatch(text):
        return _CATEGORY_OF[fold(found["before"] or found["after"])]
    if found := _PLAIN.fullmatch(text):
        sign, number, second_drug, unit = found.groups()
        method: Method | None = "disk" if fold(unit or "") == "mm" else "mic" if unit or second_drug else None
        return Measurement(_SIGNS.get(sign, sign), float(number.replace(",", ".")), method)
    raise Unreadable(text)


def as_dilution(mic: float) -> float:
    """The doubling dilution that an MIC stands for, such as 0.125 for 0.12; any other value as it is."""
    nearest = 2.0 ** round(math.log2(mic)) if mic > 0 else 0.0
    return nearest if mic < 0.2 and abs(mic - nearest) <= 0.07 * nearest else mic


def can_only_be_mics(measurements: Collection[Measurement]) -> bool:
    """Whether all lie on the MIC scale and some cannot be a zone, which is 6 to 60 mm and is not censored."""

    def on_scale(value: float) -> bool:  # the doubling dilutions, and a gradient strip's steps between them
        return 0 < value < 5 or any(math.log2(max(value, 1e-9) / base).is_integer() for base in (1, 3, 5))

    def no_zone(found: Measurement) -> bool:
        return not 5 <= found.value <= 60 or (bool(found.sign) and math.log2(found.value).is_integer())

    return all(on_scale(found.value) for found in measurements) and any(map(no_zone, measurements))
