"""A user's columns, whatever holds them, as plain arrays: numbers as floats, times as days, factors as codes."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.arrow import as_pandas
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.labels import codes_among, meaning, mixed_zones

_TIMES = {"date": "dates", "duration": "durations"}
_LONG = 2**53  # From here on, a float does not tell neighbouring integers apart.


@dataclass(frozen=True)
class Kind:
    """What a column's floats stand for: "number", "date", "duration", or "factor" (positions in `levels`)."""

    name: str = "number"
    levels: tuple[Any, ...] = ()
    zone: str | None = None

    @property
    def is_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    def restore(self, values: Any) -> Any:
        """Floats as the user would write them: timestamps for dates, labels for a factor."""
        if self.name == "number":
            return values
        if self.name == "factor":
            return np.array(self.levels, object)[np.asarray(values, int)]
        import pandas as pd

        elapsed = pd.TimedeltaIndex(np.round(np.asarray(values) * 86_400e6).astype("timedelta64[us]"))
        if self.name == "duration":
            return elapsed
        dates = pd.Timestamp(0, unit="s") + elapsed
        return dates if self.zone is None else dates.tz_localize("UTC").tz_convert(self.zone)


NUMBER = Kind()
TRUTH = Kind("factor", (False, True))


@dataclass(frozen=True)
class Column:
    """Floats, with NaN for a missing value, and what they stand for. Labels `are_ordered` if the user has said so."""

    values: Array
    kind: Kind = NUMBER
    are_ordered: bool = False

    def numbers(self, name: str) -> Array:
        """The values, unless they are labels."""
        if self.kind.name != "factor" or self.kind == TRUTH:
            return self.values
        if all(isinstance(level, numbers.Real) for level in self.kind.levels):
            return recode(self.values, np.array(self.kind.levels, float))
        word = next((level for level in self.kind.levels if not _looks_numeric(level)), self.kind.levels[0])
        raise SmoothError(
            f"{name} must hold numbers or dates, but it holds text such as {word!r}. "
            "Convert it to numbers, with NaN for a missing value."
        )

    def is_labels(self, name: str) -> bool:
        """Whether it is a factor where the formula does not say so. Numbers that were left as text are refused."""
        levels = self.kind.levels
        if len(levels) > 10 and isinstance(levels[0], str) and 2 * sum(map(_looks_numeric, levels)) > len(levels):
            # Text that is all digits is a set of identifiers.
            odd = sorted((level for level in levels if not str(level).isdigit()), key=_looks_numeric)
            if odd:
                raise SmoothError(
                    f"{name} holds numbers as text, and among them {odd[0]!r}. Convert it to numbers, with NaN for a "
                    f"missing value, or write C({name}) if they are labels."
                )
        return self.kind.name == "factor" and not any(type(level) is int and abs(level) >= _LONG for level in levels)

    def like(self, kind: Kind, name: str) -> Array:
        """The values, coded as those of the fitted column. An unseen level gets the code after the last."""
        if kind.name == "factor":
            return self._among(kind.levels, name)
        if np.isnan(self.values).all():
            return self.values
        if kind.name == "date" and self.kind.name == "factor" and isinstance(self.kind.levels[0], str):
            return recode(self.values, _iso_dates(self.kind.levels, kind.zone, name))
        if _TIMES.get(kind.name) != _TIMES.get(self.kind.name):
            wanted, given = (_TIMES.get(one.name, "plain values") for one in (kind, self.kind))
            raise SmoothError(f"{name} was fitted as {wanted}, but is given as {given}. Give it as {wanted}.")
        if (kind.zone is None) != (self.kind.zone is None):
            raise mixed_zones(name)
        return self.numbers(name)

    def _among(self, levels: tuple[Any, ...], name: str) -> Array:
        """The position of each value in `levels`. Values that may stand for a level, but not surely, are refused."""
        if self.kind.name == "factor":
            counts = np.bincount(self.values[~np.isnan(self.values)].astype(int), minlength=len(self.kind.levels))
            codes, used = np.zeros(len(counts)), counts.nonzero()[0]
            codes[used] = codes_among([self.kind.levels[at] for at in used.tolist()], levels, name)
            return recode(self.values, codes)
        own = self.as_factor()
        if self.kind == NUMBER and (long := {label for label in own.kind.levels if abs(label) >= _LONG}):
            for level, value in zip(levels, map(meaning, levels), strict=True):
                if isinstance(value, Decimal) and float(value) in long and value not in long:
                    raise SmoothError(
                        f"{name} is given as floats, which cannot hold a label as long as {level!r}. "
                        "Give it as integers or text."
                    )
        if self.kind.name == "date" and own.kind.levels and not any(isinstance(meaning(v), datetime) for v in levels):
            raise SmoothError(f"{name} is given as dates, but was fitted as labels like {levels[0]!r}. Write it so.")
        return own._among(levels, name)

    def as_factor(self) -> "Column":
        """The column as a factor with only the levels that occur."""
        present = ~np.isnan(self.values)
        distinct, codes = np.unique(self.values[present], return_inverse=True)
        values = np.full(len(present), np.nan)
        values[present] = codes
        return Column(values, Kind("factor", tuple(map(_label, self.kind.restore(distinct)))))


def at_rows(columns: Mapping[str, Column], rows: slice | Array) -> dict[str, Column]:
    return {name: replace(column, values=column.values[rows]) for name, column in columns.items()}


def read_numbers(given: Any, name: str) -> Array:
    """One number or several, as floats."""
    return read_column(given if np.ndim(given) else [given], name).numbers(name)


def read_column(given: Any, name: str) -> Column:
    """A private copy of one column. Plain numbers never touch pandas, which is slow to import."""
    if isinstance(given, Column):
        return given
    given = _one_dimensional(given, name)
    dtype = given.dtype
    if not isinstance(dtype, np.dtype) or not (dtype.kind in "fiub" or dtype.name == "bfloat16"):
        try:
            return _read_with_pandas(given, name)
        except SmoothError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            raise SmoothError(f"{name} cannot be read ({error}). Give it as plain numbers, dates or text.") from error
    values = given.astype(float).filled(np.nan) if hasattr(type(given), "filled") else np.array(given, float)
    if dtype.kind in "iu" and dtype.itemsize == 8 and np.nanmax(abs(values), initial=0) >= _LONG:
        return _long_integers(given, values)
    return Column(values, TRUTH if dtype.kind == "b" else NUMBER)


def _one_dimensional(given: Any, name: str) -> Any:
    """An array, or a pandas column."""
    if hasattr(type(given), "to_pandas"):
        given = as_pandas(given)
    if not hasattr(given, "dtype") and not hasattr(given, "iloc"):
        types = set(map(type, given)) if isinstance(given, list | tuple | range) else set()
        plain = np.array(given, None if types in ({int}, {float}, {int, float}) else object)
        is_rounded = int in types and plain.dtype == float and (abs(plain) >= _LONG).any()
        given = np.array(given, object) if is_rounded else plain
    if np.ndim(given) == 2 and given.shape[1] == 1:
        given = given.iloc[:, 0] if hasattr(given, "iloc") else np.ravel(given)
    if np.ndim(given) != 1:
        raise SmoothError(f"{name} must be one column of values, but has shape {np.shape(given)}. Pass a 1-D array.")
    return given


def _long_integers(given: Any, values: Array) -> Column:
    """Identifiers too long for a float must not merge, so they keep their exact values as levels."""
    distinct, codes = np.unique(np.asarray(given), return_inverse=True)
    return Column(np.where(np.isnan(values), np.nan, codes), Kind("factor", tuple(distinct.tolist())))


def _read_with_pandas(given: Any, name: str) -> Column:
    import pandas as pd

    series = pd.Series(given.data).mask(np.ma.getmaskarray(given)) if np.ma.isMaskedArray(given) else pd.Series(given)
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "iu":
        import pyarrow

        series = as_pandas(pyarrow.array(series))
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if not len(present := series.dropna()):
        return Column(np.full(len(series), np.nan))
    held = pd.api.types.infer_dtype(present)
    if held in ("string", "categorical"):
        factor = pd.Categorical(series)
        codes = np.where(factor.codes < 0, np.nan, factor.codes)
        return Column(codes, Kind("factor", tuple(map(_label, factor.categories))), bool(factor.ordered))
    if held in ("datetime64", "datetime", "date", "timedelta64", "timedelta"):
        return _times(series, present, held.startswith("date"), name)
    if held not in ("floating", "integer", "mixed-integer-float", "decimal", "boolean"):
        for item in present:
            if not isinstance(item, numbers.Real | Decimal):
                raise SmoothError(
                    f"{name} holds {held} values, such as {item!r}. Give it only numbers, only dates or only text, "
                    "with NaN or None for a missing value."
                )
    values = np.full(len(series), np.nan)
    values[series.notna()] = present.to_numpy(float)
    if held != "floating" and _LONG <= np.nanmax(abs(values)) < np.inf and (values[series.notna()] % 1 == 0).all():
        return _long_integers(np.array([int(item) for item in series.fillna(present.iloc[0])], object), values)
    return Column(values, TRUTH if held == "boolean" else NUMBER)


def _times(series: Any, present: Any, are_dates: bool, name: str) -> Column:
    import pandas as pd

    day = np.timedelta64(1, "D")
    if not are_dates:
        return Column(pd.to_timedelta(series).to_numpy() / day, Kind("duration"))
    if series.dtype == object and len({getattr(item, "tzinfo", None) is None for item in present}) > 1:
        raise SmoothError(f"Only some values of {name} have a time zone. Give all a zone, or none.")
    days = (pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy() - np.datetime64(0, "D")) / day
    if (zone := getattr(present.iloc[0], "tzinfo", None)) is None:
        return Column(days, Kind("date"))
    # A zone without a standard name is known by its offset.
    known = getattr(zone, "key", None) or getattr(zone, "zone", None) or timezone(present.iloc[0].utcoffset())
    return Column(days, Kind("date", zone=str(known)))


def recode(codes: Array, replacements: Array) -> Array:
    return np.append(replacements, np.nan)[np.where(np.isnan(codes), -1, codes).astype(int)]


def _label(level: Any) -> Any:
    """A level as a plain Python value, so that 1 and 1.0 are the same group."""
    # The abstract types below are slow to test, which tells with many thousands of groups.
    if isinstance(level, float):
        return int(level) if level.is_integer() else float(level)
    if isinstance(level, str):
        return str(level)
    if isinstance(level, bool | np.bool_):
        return bool(level)
    if isinstance(level, numbers.Real | Decimal):
        return int(level) if float(level).is_integer() else float(level)  # type: ignore[arg-type]
    return str(level)


def _looks_numeric(level: Any) -> bool:
    return str(level).strip().lstrip("+-").replace(".", "", 1).isdigit()


def _iso_dates(texts: tuple[str, ...], zone: str | None, name: str) -> Array:
    import pandas as pd

    try:
        dates = pd.to_datetime(list(texts), format="ISO8601")
        return read_column(dates if dates.tz or not zone else dates.tz_localize(zone), name).values
    except ValueError as error:
        raise SmoothError(f"{name} holds dates, so write its values as dates or like '2024-03-01'.") from error


def in_words(value: Any, digits: int = 6) -> str:
    """A value of x, which may be a time, for a sentence."""
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value.round("s")).removesuffix(" 00:00:00")
