"""The ways in which people write a number or a date. Each reader returns None for text that it does not fit."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from functools import lru_cache

MARKS, ORDERS = (".", ","), ("dmy", "mdy", "ymd")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:\{mark}\d*)?|\{mark}\d+)(?:e[+-]?\d+)?"
    )
    for mark, group in (MARKS, MARKS[::-1])
}
_SYMBOLS = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys("$€£¥₹"))
_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?"
_MOMENT = re.compile(rf"(.+?)(?:[ t,]+{_CLOCK} ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?")
_PLAIN_DAYS = ["%Y %m %d", "%Y %m", "%m %Y", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %Y", "%d %b %y", "%b %d %y"]
_EPOCHS, _DAY = (datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)), timedelta(days=1)
_DAYS = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}


def read_number(text: str, mark: str) -> float | None:
    """With grouped digits, a currency sign, a percent sign, or an accountant's minus."""
    text = unicodedata.normalize("NFKC", text).lower().translate(_SYMBOLS).strip()
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        text = f"-{negative[1] or negative[2]}"
    digits = text.removesuffix("%").strip()
    if not _NUMBER[mark].fullmatch(digits):
        return float(text) if re.fullmatch("[+-]?inf(inity)?", text) else None
    return float(re.sub(rf"[^\de+\-{mark}]", "", digits).replace(",", ".")) / (1 if digits == text else 100)


def is_number(text: str) -> bool:
    return any(read_number(text, mark) is not None for mark in MARKS)


def read_duration(text: str) -> float | None:
    """Hours:minutes or hours:minutes:seconds, in days."""
    found = re.fullmatch(_CLOCK, text)
    return found and _elapsed(*found.groups())


def read_date(text: str, order: str) -> tuple[float, bool] | None:
    """Days since 1970, and whether the text gives a time zone. `order` matters only if nothing else tells."""
    try:
        moment = datetime.fromisoformat(text)
        return (moment - _EPOCHS[has_zone := moment.tzinfo is not None]) / _DAY, has_zone
    except ValueError:
        found = _MOMENT.fullmatch(" ".join(text.lower().split()))
    if found is None or (day := _day(found[1], order)) is None:
        return None
    hours, minutes, seconds, half, zone = found.groups()[1:]
    if hours is None:
        return day, False
    if int(hours) > (12 if half else 24):
        return None
    day += _elapsed(int(hours) % 12 + 12 * (half == "pm") if half else hours, minutes, seconds)
    if zone and zone[0] in "+-":
        day -= int(f"{zone[0]}1") * _elapsed(zone[1:3], zone[3:].lstrip(":") or 0, None)
    return day, zone is not None


def _elapsed(hours: str | int, minutes: str | int, seconds: str | None) -> float:
    return (float(hours) * 3600 + int(minutes) * 60 + float((seconds or "0").replace(",", "."))) / 86_400


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: str) -> float | None:
    if re.fullmatch(r"[\d.,]{,7}|\d+[.,]\d+", text) and text.count(".") != 2:
        return None
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", text)
    text = re.sub(
        r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(t|ch|il|e|y|ust|r?uary|t?ember|ober)\b", r"\1", text
    )
    words = " ".join(re.findall(r"[^\s,./-]+", text))
    for form in _PLAIN_DAYS + _DAYS[order]:
        try:
            day = datetime.strptime(words, form)
        except ValueError:
            continue
        # Programs disagree about the century of these years.
        return None if "%y" in form and 2040 <= day.year < 2069 else (day - _EPOCHS[False]) / _DAY
    return None
