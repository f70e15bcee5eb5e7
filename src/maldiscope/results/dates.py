"""Dates as labs write them. Day and month are never swapped silently."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from maldiscope.errors import InputError
from maldiscope.results.names import fold

DateOrder = Literal["dmy", "mdy", "ymd"]

_MONTHS = (
    "jan january januar jänner jän janv janvier ene enero",
    "feb february februar févr fév février febrero",
    "mar march mär mrz märz maerz mars marzo",
    "apr april avr avril abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juil juill juillet julio",
    "aug august août aoû ago agosto",
    "sep sept september septembre septiembre set setiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
_MONTH_OF = {fold(name): number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
_TIME = re.compile(
    r"(?:[T\s,]+|\s+(?:um|à|a las)\s+)(\d{1,2})[:h](\d\d)(?::(\d\d)(?:[.,]\d+)?)?"
    r"\s*(?:([ap])\.?\s?m\.?|uhr|h)?\s*(?:z|utc|[+-]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"(\d{1,4})\s?([./-])\s?(\d{1,2})\s?\2\s?(\d{1,4})")
_WEEKDAY = re.compile(r"^[^\W\d]{2,10}\.?,\s*")
_EXCEL_EPOCH = datetime(1899, 12, 30)


def parse_dates(texts: Iterable[str], order: DateOrder | None = None) -> dict[str, datetime | None]:
    """The date and time behind each distinct text; None for one that is no date.

    Whether 01/02/2024 is in January is settled by `order`, or by another date among `texts` whose day
    is past 12. Dates with points are day first unless such a date says otherwise.
    """
    split = {text: _split_time(text) for text in dict.fromkeys(texts)}
    order = _settle_order([day for day, _ in split.values()], order)
    return {text: _parse(day, time, order) for text, (day, time) in split.items()}


def _split_time(text: str) -> tuple[str, timedelta]:
    found = _TIME.search(text[:80])
    if not found:
        return text.strip(), timedelta()
    hour = int(found[1]) % 12 + 12 * (found[4].lower() == "p") if found[4] else int(found[1])
    return text[: found.start()].strip(), timedelta(
        hours=hour, minutes=int(found[2]), seconds=int(found[3] or 0)
    )


def _settle_order(days: list[str], given: DateOrder | None) -> DateOrder:
    numeric = [found for day in days if (found := _NUMERIC.fullmatch(day)) and len(found[1]) < 3]
    if given == "ymd":
        return given
    unclear = next((found for found in numeric if found[2] == "-" and len(found[4]) < 3), None)
    if unclear and not given:
        raise InputError(
            f"The date '{unclear[0]}' may start with the year or not. Give --date-order dmy, mdy or ymd."
        )
    proof: dict[DateOrder, str] = {}
    for found in numeric:
        first, second = int(found[1]), int(found[3])
        if min(first, second) <= 12 < max(first, second) <= 31:
            proof.setdefault("dmy" if first > 12 else "mdy", found[0])
    if len(proof) == 2:
        raise InputError(
            f"The dates '{proof['dmy']}' and '{proof['mdy']}' put day and month in opposite orders."
        )
    if given and proof and given not in proof:
        ((order, example),) = proof.items()
        raise InputError(f"The date '{example}' is not in the order {given}. Give --date-order {order}.")
    unclear = next((found for found in numeric if found[2] != "." and int(found[1]) != int(found[3])), None)
    if unclear and not (given or proof):
        raise InputError(
            f"The date '{unclear[0]}' may have the day or the month first. Give --date-order dmy or mdy."
        )
    return given or next(iter(proof), "dmy")


def _parse(day: str, time: timedelta, order: DateOrder) -> datetime | None:
    try:
        if re.fullmatch(
            r"[2-6]\d{4}([.,]\d+)?", day
        ):  # Excel's count of days, from a cell that lost its format
            return _EXCEL_EPOCH + timedelta(seconds=round(float(day.replace(",", ".")) * 86_400))
        year, month, day_of_month = _fields(day, order)
        if year < 100:
            year += 2000 if year < 70 else 1900
        return datetime(year, month, day_of_month) + time if 1950 <= year <= 2200 else None
    except ValueError:
        return None


def _fields(day: str, order: DateOrder) -> tuple[int, int, int]:
    """Year, month and day. Raises ValueError for text that is no date."""
    if re.fullmatch(r"\d{8}", day):
        return int(day[:4]), int(day[4:6]), int(day[6:])
    if found := _NUMERIC.fullmatch(day):
        a, b, c = int(found[1]), int(found[3]), int(found[4])
        return {"ymd": (a, b, c), "dmy": (c, b, a), "mdy": (c, a, b)}["ymd" if len(found[1]) > 2 else order]
    day = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|\bde\b|\bof\b", " ", _WEEKDAY.sub("", day), flags=re.IGNORECASE)
    (name,), (first, second) = re.findall(r"[^\W\d]+", day), re.findall(r"\d{1,4}", day)
    if fold(name) not in _MONTH_OF:
        raise ValueError(name)
    year, number = (first, second) if len(first) == 4 else (second, first)
    return int(year), _MONTH_OF[fold(name)], int(number)
