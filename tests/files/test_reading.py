import datetime as dt
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayes_smooth as bs
from bayes_smooth.core.columns import NUMBER, TRUTH, Kind, read_column
from bayes_smooth.files.cells import LABELS, ColumnCells, Spelling, read_cells
from bayes_smooth.files.reading import read_file

CLEAN = "day,dose_mg,site\n2024-01-31,1.5,north\n2024-02-01,-20,south\n2024-02-02,NA,north\n2024-02-05,1250.25,south\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
NAMES = ["day", "dose_mg", "site"]


@pytest.fixture
def read(tmp_path):
    def read(content, names=NAMES, name="data.csv", spelling=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(str(tmp_path / name), dict.fromkeys(names), [], spelling or Spelling(), **options)

    return read


def assert_clean(columns):
    assert [column.kind for column in columns.values()] == [Kind("date"), NUMBER, Kind("factor", ("north", "south"))]
    expected = [[19753, 19754, 19755, 19758], [1.5, -20, np.nan, 1250.25], [0, 1, 0, 1]]
    assert_array_equal([column.values for column in columns.values()], expected)


def column(*texts, wanted=None, **spelling):
    return read_cells(ColumnCells("c", list(texts), range(2, 99), texts), wanted, Spelling(**spelling))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1250", "1.250"),
        CLEAN.replace("1250.25", '"1,250.25"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        *(CLEAN.replace(",", between) for between in ("\t", "|", " , ")),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n,,\n  \n"),
        "Trial 7; by day, site and dose\n\n# Exported: 2024-03-01\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("day,dose_mg,site", ' DAY ,"Dose Mg",Site'),
        *(CLEAN.replace("NA", gap) for gap in ("", "n/a", "NULL", "#N/A", "#DIV/0!", "-", ".", "None")),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    "content, row",
    [
        (CLEAN + "Total,1231.75,\n", 6),
        (CLEAN + "\nSource: the trial's log\n", 7),
        (CLEAN.replace("site\n", "site\n(date),mg,\n"), 2),
    ],
)
def test_units_totals_and_notes_are_left_out_with_a_warning(read, content, row):
    with pytest.warns(bs.SmoothWarning, match=f"Row {row} is left out"):
        assert_clean(read(content))


def test_a_last_row_that_only_looks_like_a_total_stays(read):
    assert_array_equal(read("kind,x\nmean,1\nmedian,2\nmean,3\n", ["x"])["x"].values, [1, 2, 3])


def test_a_cell_that_only_another_separator_would_leave_open(read):
    assert_array_equal(read('n,note\n1,"two lines\n"\n2,a\n', ["n"])["n"].values, [1, 2])
    wide = ",".join(f"gene_{at}" for at in range(20_000)) + "\n" + "1," * 19_999 + "7\n"
    assert_array_equal(read(wide, ["gene_19999"])["gene_19999"].values, [7])


def test_one_column_keeps_its_decimal_commas(read):
    assert_array_equal(read("x\n1,5\n2,25\n", ["x"])["x"].values, [1.5, 2.25])


def test_other_columns_settle_the_decimal_mark(read):
    assert read("x;y\n1.234;0,5\n", ["x"])["x"].values[0] == 1234
    assert read("x;y\n1.234;0.5\n", ["x"])["x"].values[0] == read("x,y\n1.234,5\n", ["x"])["x"].values[0] == 1.234
    assert read("x;y\n1.234;5\n", ["x"], spelling=Spelling(decimal=","))["x"].values[0] == 1234


@pytest.mark.parametrize(
    "content, message",
    [
        (CLEAN.replace("-20", "about 20"), "dose_mg, row 3: 'about 20'.*--na"),
        (CLEAN.replace("-20", "1_2"), "dose_mg, row 3"),
        (CLEAN.replace("2024-02-02", "2024-02-30"), "day, row 4.*not a date"),
        (CLEAN.replace("1.5", "1,5"), "Row 2 has 4 cells.*--delimiter"),
        (CLEAN.replace(",south", ',"south', 1), "Close its quote"),
        (CLEAN.replace("25,south", "25,South") + "2024-02-06,1,south", r"site, row 5: 'South'.*C\(site\)"),
        ("day;dose_mg;site\n2024-01-31;1.234;a\n", "dose_mg, row 2.*--decimal"),
        ('day,dose_mg,site\n2024-01-31,"1,234",a\n', "dose_mg, row 2.*--decimal"),
        ("day,dose_mg,site\n03/04/2020,1,a\n", "day, row 2.*--date-order"),
        ("day,dose_mg,site\n2024-01-31,5 mg,a\n", r"dose_mg, row 2.*C\(dose_mg\)"),
        (CLEAN.replace("site", "site,site"), "Columns 3 and 4"),
        ("Title\n" + CLEAN.replace("dose_mg", "dose"), "Did you mean 'dose'"),
        (CLEAN.replace("north", "nörth").encode("cp1252"), "--encoding"),
        ("", "empty"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place_and_the_remedy(read, content, message):
    with pytest.raises(bs.SmoothError, match=message):
        read(content)


def test_options_settle_the_rest(read):
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_clean(read(CLEAN.replace(",", "  "), delimiter=" "))
    for gap in ("lost", "-999"):
        assert_clean(read(CLEAN.replace("NA", gap), spelling=Spelling(missing=(gap,))))
    assert [column("03/04/20", date_order=order).values[0] for order in ("dmy", "mdy", "ymd")] == [18355, 18325, 12162]


def test_a_number_that_stands_for_missing_is_missing_however_it_is_written():
    assert_array_equal(column("1", " -999 ", "-999.0", missing=("-999",)).values, [1, np.nan, np.nan])


@pytest.mark.parametrize(
    "text", ["−1234.5", "(1,234.50)", "1234.5-", "-$1,234.5", "-1 234,5 €", "-1'234.5", "-123450%"]
)
def test_spellings_of_a_number(text):
    assert column(text).values[0] == -1234.5


@pytest.mark.parametrize(
    "text, moment",
    [
        *((text, "2024-09-23") for text in ("23/09/2024", "9/23/24", "23.9.2024", "2024/09/23", "20240923")),
        *((text, "2024-09-23") for text in ("23-Sep-24", "23 Sept 2024", "Monday, September 23rd, 2024")),
        *((text, "2024-09-01") for text in ("2024-09", "Sep 2024", "09/2024")),
        *((text, "2024-09-23 00:05") for text in ("2024-09-23T00:05", "9/23/2024 12:05 AM", "23.09.2024 0:05:00")),
        *((text, "2024-09-23 16:35Z") for text in ("2024-09-23 16:35 UTC", "23/09/2024 1:05:00 pm -03:30")),
        ("2024-09-23T18:35:00.25+02:00", "2024-09-23 16:35:00.25Z"),
    ],
)
def test_spellings_of_a_date(text, moment):
    got, expected = column(text), read_column([pd.Timestamp(moment)], "t")
    assert got.kind == expected.kind
    assert_allclose(got.values, expected.values, rtol=1e-15)


@pytest.mark.parametrize(
    "texts", [("23/09/55",), ("2024-09-23 10:00Z", "2024-09-23 11:00"), ("13/1/2024", "1/13/2024")]
)
def test_dates_that_cannot_be_placed_are_refused(texts):
    with pytest.raises(bs.SmoothError, match="Column c, row"):
        column(*texts)


def test_labels_keep_what_tells_them_apart():
    assert column("10", "9", wanted=LABELS).kind.levels == (9, 10)
    assert column("007", "7", wanted=LABELS).kind.levels == ("007", "7")
    assert column("AA", "Aa", wanted=LABELS).kind.levels == ("AA", "Aa")
    assert column("12", wanted=Kind("factor", ("12", "b"))).kind.levels == ("12",)
    assert column("None", "caf\u00e9", "cafe\u0301 ", "May").kind.levels == ("May", "None", "café")
    assert column("18-24", "25-64", "65+").kind.name == "factor"
    assert column("TRUE", "false").kind == TRUTH
    assert_array_equal(column("36:00", "1:30:00").values, [1.5, 1 / 16])


@pytest.fixture
def frame(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return pd.read_csv(tmp_path / "clean.csv", parse_dates=["day"])


def test_a_workbook(read, frame, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for title in ("first", "second"):
        sheet = book.create_sheet(title)
        for row in (["Trial 7"], [], [*NAMES, "ratio", "wait"]):
            sheet.append(row)
        for day, dose, site in frame.itertuples(index=False):
            sheet.append([day.date(), "n/a" if np.isnan(dose) else dose, site, 1.234, dt.timedelta(hours=36)])
        book.save(tmp_path / f"{title}.XLSX")
    assert_clean(read(None, name="first.XLSX"))
    assert [one.values[0] for one in read(None, ["ratio", "wait"], "first.XLSX").values()] == [1.234, 1.5]
    assert_clean(read(None, name="second.XLSX", sheet="second"))
    with pytest.raises(bs.SmoothError, match="--sheet"):
        read(None, name="second.XLSX")


def test_parquet(read, frame):
    assert_clean(read(frame.rename(columns=str.upper).to_parquet(), name="data.parquet"))
    assert_clean(read(frame.astype("string").to_parquet(), name="data.parquet"))


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(bs.SmoothError, match="cannot be read"):
        read(CLEAN, name=name)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9), st.sampled_from(".,"))
def test_the_quick_and_the_careful_reading_of_numbers_agree(values, mark):
    texts = [repr(value).replace(".", mark) for value in values]
    assert_array_equal(column(*texts, "NA", decimal=mark).values[:-1], values)
    assert_array_equal(column(*texts, "#N/A ", decimal=mark).values[:-1], values)


def test_any_damage_gives_columns_or_a_refusal(read):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(400):
        text = list(EUROPEAN if rng.uniform() < 0.5 else CLEAN)
        for at in rng.integers(10, len(text), 2):
            text[at] = rng.choice([*",;.:\"'\n\r\t\0-+/()%$ e9T²٣", "", "inf", "9" * 400, "99:99", "1:00 pm"])
        with warnings.catch_warnings(action="ignore", category=bs.SmoothWarning):
            try:
                outcomes.add(len({len(one.values) for one in read("".join(text)).values()}))
            except bs.SmoothError:
                outcomes.add("refused")
    assert outcomes == {1, "refused"}


@pytest.mark.parametrize(
    "notes",
    [
        {2: '"see below', 7: 'pipe 5" wide'},
        {2: '"see below', 7: 'pipe 5"'},
        {2: '"', 3: '"'},
        {2: '"see below', 7: '"quoted, properly"'},
        {2: '"see below'},
    ],
)
@pytest.mark.parametrize("form", ["{},{}", "{1},{0}"])
def test_a_stray_quote_is_refused_with_its_row(read, notes, form):
    lines = [form.format(at or "x", notes.get(at, "ok")) for at in range(10)]
    with pytest.raises(bs.SmoothError, match=rf"row {min(notes) + 1} starts with a quote"):
        read("\n".join(lines), ["x"])


def test_a_stray_quote_in_the_header_is_refused(read):
    with pytest.raises(bs.SmoothError, match="row 1 starts with a quote"):
        read('x,"note\n1,a\n2,5" wide\n3,b\n', ["x"])


@pytest.mark.parametrize(
    "note", ['pipe 5" wide', '"5"" pipe"', '"one, two\nthree, four"', '"1 High St,\nLeeds"', "long " * 100_000], ids=len
)
def test_a_valid_cell_loses_no_rows(read, note):
    assert_array_equal(read(f'"Trial 7" results\nx,note\n1,{note}\n2,{note}\n3,ok\n', ["x"])["x"].values, [1, 2, 3])


@pytest.mark.parametrize(
    "labels",
    [
        ("1. Low", "2. Middle", "3. High"),
        ("(1) no", "(2) yes"),
        ("1-poor", "2-fair"),
        ("4th", "5th", "6th"),
        ("1 to 5", "6 to 9"),
    ],
)
def test_labels_may_start_with_a_number(labels):
    assert column(*labels).kind.levels == labels


def test_numbers_with_units_are_not_labels():
    with pytest.raises(bs.SmoothError, match=r"C\(c\)"):
        column("5 mg", "10 mg", "1 g")


@pytest.mark.parametrize("note", ["one\ntwo", "one, two\nthree, four", "Flat 2\n12, High St", "1\n2\n3"])
@pytest.mark.parametrize("form", ["{2},{0},{1}", "{0},{2},{1}", "{0},{1},{2}"])
def test_a_cell_of_several_lines_may_stand_in_any_column(read, note, form):
    rows = [("x", "y", "note"), (1, 5, f'"{note}"'), (2, 6, "ok")]
    assert_array_equal(read("\n".join(form.format(*row) for row in rows), ["x"])["x"].values, [1, 2])


def test_stray_quotes_around_short_rows_are_refused(read):
    with pytest.raises(bs.SmoothError, match="row 2 starts with a quote"):
        read('x,y,note\n1,2,"see below\n3,4\n5,6\n7,8,pipe 5"\n9,10\n', ["x"])
