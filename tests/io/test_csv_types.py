"""Type inference on the columns of CSV files."""

from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
import pytest

from reduce_cli.errors import InputError
from tests.io.support import join_lines


@pytest.fixture
def read_column(open_content):
    def read_column(cells, **options):
        text = join_lines("id\tx", *(f"r{index}\t{cell}" for index, cell in enumerate(cells)))
        return open_content(text, **options).read_table()["x"]

    return read_column


@pytest.mark.parametrize(
    ("cells", "type_name", "values"),
    [
        (["00501", "13848", "NA"], "string", ["00501", "13848", None]),
        (["+4915112345678", "5"], "string", ["+4915112345678", "5"]),
        (["None", "NA", "Minor", "?", ""], "string", ["None", "NA", "Minor", None, None]),
        (["9007199254740993123", ""], "int64", [9007199254740993123, None]),
        (["18446744073709551615", "1"], "uint64", [2**64 - 1, 1]),
        (["18446744073709551615", "-1"], "string", ["18446744073709551615", "-1"]),
        (["1" * 25, "2"], "string", ["1" * 25, "2"]),
        (["+5", "−3", "4-", "１２"], "int64", [5, -3, -4, 12]),
        (["1e3", "-inf", ".5"], "double", [1000.0, float("-inf"), 0.5]),
        (["1.234", "2.500"], "double", [1.234, 2.5]),
        (["1,234", "1,234,567"], "int64", [1234, 1234567]),
        (["1,234", "0,5"], "double", [1.234, 0.5]),
        (["12 kg", "3.5 kg"], "double", [12.0, 3.5]),
        (["12 kg", "3 lb"], "string", ["12 kg", "3 lb"]),
        (["50%", "0.5"], "string", ["50%", "0.5"]),
        (["0x1F", "12"], "string", ["0x1F", "12"]),
        (["1.2.10", "1.3.11"], "string", ["1.2.10", "1.3.11"]),
        (["18.00.00", "19.00.00"], "string", ["18.00.00", "19.00.00"]),
        (["TRUE", "false", "NA"], "bool", [True, False, None]),
        (["007.5", "120.0", "NA"], "double", [7.5, 120.0, None]),
        (["-07.5", "012.5"], "double", [-7.5, 12.5]),
        (["-007,5", "012,5"], "double", [-7.5, 12.5]),
        (["038.9", "250.00", "401.1"], "string", ["038.9", "250.00", "401.1"]),
        (["038.9", "250"], "string", ["038.9", "250"]),
        (["", ""], "double", [None, None]),
        (['"Big" Joe', '5" pipe'], "string", ['"Big" Joe', '5" pipe']),
    ],
)
def test_inferred_type_preserves_values(read_column, cells, type_name, values):
    column = read_column(cells)
    assert (str(column.type), column.to_pylist()) == (type_name, values)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, date(2024, 1, 31)) for cell in ("31/01/2024", "1/31/2024", "31.01.24", "2024/1/31")),
        *((cell, date(2024, 1, 31)) for cell in ("31 Jan 2024", "31-JAN-24", "January 31, 2024")),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("31.01.2024 7:05:09", datetime(2024, 1, 31, 7, 5, 9)),
        ("2024-01-31T13:05:09.25", datetime(2024, 1, 31, 13, 5, 9, 250000)),
        ("2024-01-31T13:05:00+05:30", datetime(2024, 1, 31, 7, 35, tzinfo=UTC)),
        ("2024-01-31 1:05:00 PM UTC", datetime(2024, 1, 31, 13, 5, tzinfo=UTC)),
    ],
)
def test_date_formats(read_column, cell, value):
    assert read_column([cell] * 70 + ["", "0000-00-00"]).to_pylist()[-3:] == [value, None, None]


@pytest.mark.parametrize(
    ("cells", "flag", "options", "value"),
    [
        (["01/02/2024", "03/04/2024"], "--date-order", {"date_order": "mdy"}, date(2024, 1, 2)),
        (["24-01-02", "24-03-04"], "--date-order", {"date_order": "ymd"}, date(2024, 1, 2)),
        (["1,234", "7"], "--decimal", {"decimal": ","}, 1.234),
        (["1,234", "7"], "--decimal", {"decimal": "."}, 1234),
        (["1.5", "2,5"], "--text", {"text": ("x",)}, "1.5"),
        (["2024-02-30", "2024-02-01"], "--text", {"text": ("x",)}, "2024-02-30"),
        (["2024-02-01 10:00Z", "2024-02-01 10:00"], "--text", {"text": ("x",)}, "2024-02-01 10:00Z"),
        (["ERR"] + ["5"] * 40, "--missing 'ERR'", {"missing": ("ERR",)}, None),
        ([f"<0.{digit}" for digit in range(9)] + ["5"] * 200, "Line 2 ", {"text": ("x",)}, "<0.0"),
        (["2024-03-01"] + ["5"] * 40, "among numbers", {"text": ("x",)}, "2024-03-01"),
        (["45352"] + ["2024-03-01"] * 40, "among dates", {"missing": ("45352",)}, None),
        (["900 g"] + ["5 kg"] * 40, "unit", {"text": ("x",)}, "900 g"),
        (["ERR"] + ["5"] * 40, "Line 2 ", {"allow_invalid_tokens": True}, "ERR"),
    ],
)
def test_ambiguity_names_the_flag_that_resolves_it(read_column, cells, flag, options, value):
    with pytest.raises(InputError, match=flag):
        read_column(cells)
    assert read_column(cells, **options)[0].as_py() == value


def test_ambiguous_column_follows_the_other_columns(open_content):
    row = open_content("a;b;c;d\n1.500;2,5;01/02/2024;25/02/2024\n").read_table().to_pylist()[0]
    assert (row["a"], row["c"]) == (1500, date(2024, 2, 1))


def test_numeric_identifiers_with_a_few_prefixed_ones_are_text(read_column):
    assert read_column([f"C{number}" for number in range(9)] + ["536"] * 200).type == pa.string()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["13:05", "09:00:30", "NA"], [time(13, 5), time(9, 0, 30), None]),
        (["12:05 AM", "1:05:09.25 pm"], [time(0, 5), time(13, 5, 9, 250000)]),
        (["01:00", "24:00"], [timedelta(hours=1), timedelta(days=1)]),
        (["25:30:00", "-00:10:00"], [timedelta(hours=25.5), timedelta(minutes=-10)]),
        (["2 days 01:00:00.5", "-1 days +23:50:00"], [timedelta(2, 3600.5), timedelta(minutes=-10)]),
        (["1 day, 0:00:05", "0:10:00"], [timedelta(1, 5), timedelta(minutes=10)]),
        (["PT10M", "P1DT2H3.5S", "-PT4S"], [timedelta(0, 600), timedelta(1, 7203.5), timedelta(0, -4)]),
        (["-1.00:10:00", "00:10:00"], [-timedelta(1, 600), timedelta(0, 600)]),
        (["19:30", "1:02:10"], [timedelta(0, 1170), timedelta(0, 3730)]),
        (["2:05.25", "45:30"], [timedelta(0, 125.25), timedelta(0, 2730)]),
        (["3:1", "16:9"], ["3:1", "16:9"]),
        (["1:05 PM", "30:00:00"], ["1:05 PM", "30:00:00"]),
    ],
)
def test_times_of_day_and_durations(read_column, cells, expected):
    assert read_column(cells).to_pylist() == expected


@pytest.mark.parametrize(
    ("short_years", "years"),
    [(["55", "85", "03"], [1955, 1985, 2003]), (["99", "24"], [1999, 2024]), (["27", "57"], [2027, 2057])],
)
@pytest.mark.parametrize("prefix", ["31/01/", "31-Jan-"])
def test_century_of_two_digit_years(read_column, prefix, short_years, years):
    assert [value.year for value in read_column([prefix + year for year in short_years]).to_pylist()] == years


def test_offsets_may_change_within_a_column(read_column):
    column = read_column(["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00+02:00"])
    assert column.to_pylist() == [datetime(2024, 3, 31, hour, tzinfo=UTC) for hour in (0, 1)]


def test_last_chunk_decides_the_type_of_the_first(open_content, tiny_chunks):
    rows = ["7,7,01/02/2024,2024-01-02,7,10:00,007.5"] * 300
    last_row = f"1.5,007,13/02/2024,2024-01-02 10:00,{'9' * 19},24:00,250.00"
    source = open_content(join_lines("a,b,c,d,e,f,g", *rows, last_row))
    assert len(source.partitions) > 5
    expected = [7.0, "7", date(2024, 2, 1), datetime(2024, 1, 2), 7, timedelta(hours=10), "007.5"]
    assert list(source.read_head(1).to_pylist()[0].values()) == expected
    assert source.schema.field("e").type == pa.uint64()
