"""A column of text as numbers, dates or labels. Where it could be read in two ways, it is refused."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.columns import NUMBER, TRUTH, Column, Kind
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.labels import TRUTHS, meaning
from bayes_smooth.files.spellings import MARKS, ORDERS, is_number, read_date, read_duration, read_number

MISSING = frozenset(["", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "#n/a", "\\n"])
# These could be labels, but not in a column of numbers or dates.
_NO_NUMBER = MISSING | {"none", "missing", ".", "..", "-", "--", "–", "—", "?", "-nan"}
_NO_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_NO_NUMBER_CASED = {case(text) for text in _NO_NUMBER for case in (str.lower, str.upper, str.title)}
_NUMBER_AND_WORDS = re.compile(r"(\W*)\d[\d.,]*(?!(?:st|nd|rd|th)\b)(\D*)")
_NEARLY_A_DATE = re.compile(r"\d+[-/. ](\d+|\w{3,})[-/. ]\d+.*")
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
# Labels that become numbers if they all are; and labels that stay text.
LABELS, AS_WRITTEN = Kind("factor"), Kind("factor", ("",))
# A plain term, which may be a factor. Only a file that has types can say that its digits are labels.
OPEN = Kind("open")


class ColumnCells(NamedTuple):
    """`rows` are the file's own row numbers, and `sample` holds some cells of every column."""

    name: str
    texts: list[str]
    rows: Sequence[int]
    sample: Sequence[str] = ()

    def refusal(self, text: str, problem: str) -> SmoothError:
        return SmoothError(f"Column {self.name}, row {self.rows[self.texts.index(text)]}: {text[:80]!r} {problem}")

    def column(self, texts: Iterable[str], values: Iterable[Any], kind: Kind) -> Column:
        """Each of `texts` has its value, and any other text is missing."""
        known = dict(zip(texts, values, strict=True))
        return Column(np.fromiter(map(known.get, self.texts, repeat(math.nan)), float, len(self.texts)), kind)


@dataclass(frozen=True)
class Spelling:
    """What the user has settled. `usual_mark` is the decimal mark when nothing in the file tells."""

    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    usual_mark: str | None = "."


def read_cells(cells: ColumnCells, wanted: Kind | None, spelling: Spelling) -> Column:
    """`wanted` is the kind that a model was fitted to, LABELS, AS_WRITTEN, OPEN, or None for whatever it holds."""
    column = _read(cells, None if wanted == OPEN else wanted, spelling, marks := _marks(cells, spelling))
    if column.kind == NUMBER:
        codes = [read_number(text, marks[0]) for text in spelling.missing]
        column.values[np.isin(column.values, [code for code in codes if code is not None])] = np.nan
    return column


def _read(cells: ColumnCells, wanted: Kind | None, spelling: Spelling, marks: list[str]) -> Column:
    may_be_days = wanted != NUMBER and _COMPACT_DATE.fullmatch(next(filter(None, cells.texts), ""))
    if wanted in (None, NUMBER) and len(marks) == 1 and not may_be_days:
        with suppress(ValueError):
            return _plain_numbers(cells.texts, marks[0], spelling.missing)
    cells = cells._replace(texts=list(map(_tidy, cells.texts)))
    fitted = set(wanted.levels if wanted else ()) - {""}
    texts = [text for text in dict.fromkeys(cells.texts) if text.lower() not in MISSING or text in fitted]
    texts = [text for text in texts if text not in spelling.missing]
    if texts and all(text.lower() in TRUTHS for text in texts) and wanted in (None, NUMBER, TRUTH):
        return cells.column(texts, (TRUTHS[text.lower()] for text in texts), TRUTH)
    if wanted is not None and wanted.name == "factor":
        return _labels(cells, texts, wanted, marks[0], spelling)
    values = [text for text in texts if text.lower() not in _NO_NUMBER]
    if may_be_days and all(_COMPACT_DATE.fullmatch(text) and read_date(text, "ymd") for text in values):
        return _dates(cells, values, spelling)
    # A column of dates shows itself at once, which spares trying every value as a number.
    is_dated = values and not is_number(values[0]) and any(read_date(values[0], order) for order in ORDERS)
    if is_dated and wanted != NUMBER:
        return _dates(cells, values, spelling)
    if not values or wanted == NUMBER or any(map(is_number, values)):
        return _numbers(cells, values, marks, spelling)
    if any(read_duration(text) is not None for text in values):
        return cells.column(values, _one_reading(cells, values, read_duration, [], "a time", ""), Kind("duration"))
    if wanted is not None or any(read_date(text, order) for text in values[:100] for order in ORDERS):
        return _dates(cells, values, spelling)
    _check_labels(cells, values)
    return _labels(cells, texts, LABELS, marks[0], spelling)


def _plain_numbers(texts: list[str], mark: str, missing: tuple[str, ...]) -> Column:
    """The quick way, which serves most columns. Python alone would also take "1_2" for twelve."""
    if "_" in (joined := "".join(texts)) or (mark == "," and "." in joined):
        raise ValueError
    absent = dict.fromkeys([*missing, *_NO_NUMBER_CASED], "nan")
    known = map(absent.get, texts, texts)
    numbers = map(float, known if mark == "." else (text.replace(",", ".") for text in known))
    return Column(np.fromiter(numbers, float, len(texts)))


def _marks(cells: ColumnCells, spelling: Spelling) -> list[str]:
    """The decimal marks that the file as a whole allows."""
    if spelling.decimal:
        return [spelling.decimal]
    fits = ([mark for mark in MARKS if read_number(text, mark) is not None] for text in set(cells.sample))
    shown = {marks[0] for marks in fits if len(marks) == 1}
    if not shown and spelling.usual_mark and not any("," in text for text in cells.texts):
        return [spelling.usual_mark]
    return list(shown if len(shown) == 1 else MARKS)


def _numbers(cells: ColumnCells, texts: list[str], marks: list[str], spelling: Spelling) -> Column:
    if not spelling.decimal and any(read_number(text, marks[0]) is None for text in texts):
        marks = list(MARKS)
    doubt = "has either a decimal mark or a thousands separator. Say which with --decimal . or --decimal ,"
    return cells.column(texts, _one_reading(cells, texts, read_number, marks, "a number", doubt), NUMBER)


def _dates(cells: ColumnCells, texts: list[str], spelling: Spelling) -> Column:
    is_year_first = all(text[:4].isdigit() for text in texts)
    orders = [spelling.date_order or "ymd"] if spelling.date_order or is_year_first else list(ORDERS[:2])
    doubt = "may have the day or the month first. Say which with --date-order dmy or --date-order mdy."
    found = _one_reading(cells, texts, read_date, orders, "a date", doubt)
    zones = [has_zone for _, has_zone in found]
    if any(zones) and not all(zones):
        problem = "has no time zone, and other rows have one. Give all a zone, or none."
        raise cells.refusal(texts[zones.index(False)], problem)
    return cells.column(texts, (day for day, _ in found), Kind("date", (), "UTC" if any(zones) else None))


def _one_reading(
    cells: ColumnCells, texts: list[str], read: Callable[..., Any], ways: list[str], what: str, doubt: str
) -> list[Any]:
    """The values of `texts`, if the `ways` of reading that fit them all agree."""
    readings = [[read(text, way) for text in texts] for way in ways] or [list(map(read, texts))]
    best, *others = sorted(readings, key=lambda values: values.count(None))
    if None in best:
        raise cells.refusal(
            stray := texts[best.index(None)],
            f"is not {what} like the others. Correct it, or count it as missing with --na {stray[:80]!r}. "
            f"If the column holds labels, write C({cells.name}) in the formula.",
        )
    if others and None not in others[0] and others[0] != best:
        raise cells.refusal(next(text for text, a, b in zip(texts, best, others[0], strict=True) if a != b), doubt)
    return best


def _check_labels(cells: ColumnCells, texts: list[str]) -> None:
    remedy = f"To keep the labels as they are, write C({cells.name}) in the formula."
    # A unit comes with several numbers, as in "5 mg" and "10 mg". The words of "1. Low" and "2. High" do not.
    words = {text: found.groups() for text in texts if (found := _NUMBER_AND_WORDS.fullmatch(text))}
    uses = Counter(words.values())
    near = [text for text, own in words.items() if uses[own] > 1 or len(texts) == 1]
    near += filter(_NEARLY_A_DATE.fullmatch, texts)
    if 2 * len(near) > len(texts):
        raise cells.refusal(near[0], f"is not a plain number or a date like 2024-03-31. Rewrite the column. {remedy}")
    seen: dict[str, str] = {}
    counts = Counter(cells.texts)
    for text in sorted(texts, key=lambda text: -counts[text]):
        twin = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip(".\0"), text)
        if twin != text:
            raise cells.refusal(text, f"may be the same label as {twin!r}. Spell them alike. {remedy}")


def _labels(cells: ColumnCells, texts: list[str], wanted: Kind, mark: str, spelling: Spelling) -> Column:
    """Whole numbers are kept as numbers, as in a data frame, unless that would merge labels such as 7 and 007."""
    labels: dict[str, Any] = {text: text for text in texts}
    if wanted == LABELS:
        numbers = {text: _number_or_text(text, mark) for text in texts}
        if len(set(numbers.values())) == len(texts) and not any(type(one) is str for one in numbers.values()):
            labels = numbers
    elif wanted != AS_WRITTEN:
        known = {_tidy(str(level)): level for level in wanted.levels}
        others = _as_fitted(cells, [text for text in texts if text not in known], wanted.levels[0], mark, spelling)
        labels = {text: (known if text in known else others)[text] for text in texts}
    codes = {label: code for code, label in enumerate(sorted(set(labels.values()), key=lambda v: (type(v) is str, v)))}
    return cells.column(labels, map(codes.get, labels.values()), Kind("factor", tuple(codes)))


def _as_fitted(cells: ColumnCells, texts: list[str], level: Any, mark: str, spelling: Spelling) -> dict[str, Any]:
    """Cells that spell no fitted level, as the values that they may stand for. `level` shows what the fit has."""
    labels = {text: TRUTHS.get(text.lower(), _number_or_text(text, mark)) for text in texts}
    if isinstance(meaning(level), datetime):
        if dated := [text for text in texts if any(read_date(text, order) for order in ORDERS)]:
            days = _dates(cells, dated, spelling)
            day_of = dict(zip(cells.texts, days.values, strict=True))
            labels |= zip(dated, map(str, days.kind.restore([day_of[text] for text in dated])), strict=True)
    elif isinstance(level, str):
        # A program that took "007" for a number writes 7 or 7.0. Another spelling, such as 07, is another label.
        labels = {
            text: label if text.lower().replace(mark, ".") in (str(label).lower(), f"{label}.0") else text
            for text, label in labels.items()
        }
    return labels


def _number_or_text(text: str, mark: str) -> Any:
    whole = re.fullmatch(rf"(-?\d{{1,40}})(\{mark}0)?", text)
    number = int(whole[1]) if whole else read_number(text, mark)
    return text if number is None else int(number) if number % 1 == 0 else number


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
