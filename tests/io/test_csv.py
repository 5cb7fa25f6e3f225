"""The structure of CSV files: dialects, headers, quotes and totals."""

import csv
import gzip
import io
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.csv import cells
from tests.io.support import join_lines

CLEAN = (
    "name,price,count,day,sold\n"
    "Zoë,1234.5,12000,2024-01-15,true\n"
    '"Li, Bo",-17.25,3,2024-02-03,false\n'
    "Cy,,1500,2023-12-25,true\n"
)
EXPECTED = {
    "name": ["Zoë", "Li, Bo", "Cy"],
    "price": [1234.5, -17.25, None],
    "count": [12000, 3, 1500],
    "day": [date(2024, 1, 15), date(2024, 2, 3), date(2023, 12, 25)],
    "sold": [True, False, True],
}
HEADER, *BODY = CLEAN.splitlines()


def format_csv(**dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "semicolons": format_csv(delimiter=";"),
    "tabs": format_csv(delimiter="\t"),
    "bars": format_csv(delimiter="|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "decimal commas": format_csv(delimiter=";")
    .replace("1234.5", "1.234,5")
    .replace(".25", ",25")
    .replace("1500", "1.500"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands spaces": CLEAN.replace("12000", "12\u202f000").replace("1234.5", "1'234.5"),
    "accounting": CLEAN.replace("-17.25", "($17.25)").replace("1234.5", "$1234.5"),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "padded": CLEAN.replace(",", " , ").replace("Li ,  Bo", "Li, Bo").replace('"Li', ' "Li'),
    "title": "Sales, by day\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\nSource,the till,,,\n" + CLEAN,
    "comments": "# exported today\n# by the till\n" + CLEAN,
    "Excel's hint": "sep=;\n" + format_csv(delimiter=";"),
    "blank rows": join_lines(HEADER, "", BODY[0], "  ", BODY[1], ",,,,", BODY[2], ",,,,", ""),
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "separator after data only": join_lines(HEADER, *(line + "," for line in BODY)),
    "separator after header only": join_lines(HEADER + ",", *BODY),
    "pandas index": join_lines("," + HEADER, *(f"{index},{line}" for index, line in enumerate(BODY))),
    "totals": CLEAN + "Total,1217.25,13503,,\n",
    **{
        f"missing as {token}": CLEAN.replace("Cy,,", f"Cy,{token},")
        for token in ("NA", "None", "?", "NaN", "NULL", "-", "#N/A")
    },
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_table(open_content, variant):
    assert open_content(VARIANTS[variant]).read_table().equals(pa.table(EXPECTED))


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        (join_lines(*BODY), [f"column_{index}" for index in range(1, 6)], 3),
        ("1,2\n3,4\n", ["column_1", "column_2"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("e,x,s\np,x,y\ne,b,s\n", ["column_1", "column_2", "column_3"], 3),
        (" 1.5   2  7\n10.5  30  8\n", ["column_1", "column_2", "column_3"], 2),
        ("city,state\nAmes,Iowa\nReno,Nevada\n", ["city", "state"], 2),
        ("land,2019,2020\nPeru,31,32\nChad,15,16\n", ["land", "2019", "2020"], 2),
        ("0,1\n0.5,2.5\n1.5,3.5\n", ["0", "1"], 2),
        ("land,1/22/20\nPeru,3\nChad,5\n", ["land", "1/22/20"], 2),
        (",x\n7,1.5\n3,2.5\n", ["column_1", "x"], 2),
        ("name\nAnn Lee\nBo Li\n", ["name"], 2),
        ('x\n1\n""\n\n3\n', ["x"], 3),
        ("PAR1,PAR2\n1,2\n", ["PAR1", "PAR2"], 1),
        ('"two\nlines",y\n1,2\n', ["two\nlines", "y"], 1),
    ],
)
def test_header_detection(open_content, text, names, row_count):
    source = open_content(text)
    assert (source.schema.names, source.row_count) == (names, row_count)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"x\ny",1\n\n2\n3,4\n', "Line 5 has 1 cell where the table has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        ("a,b\n1,2,\n3,4,5\n6,7,\n", "Line 3 has 3 cells"),
        ("a,b,c\n1,2\n3,4\n", "Line 2 has 2 cells"),
        ("1,2\n3,4,5\n6,7,8\n", "Line 1 has 2 cells"),
        ("x\n1,5\n2,5\n", "Line 2 .* --delimiter"),
        ('a,b\nv,1\n"w,2\nx,3\n"y",4\n', "Line 3 opens a quote"),
        ('a,b\n1,"open', "Line 2 opens a quote"),
        ("a,b\nkg,m\n1,2\n3,4\n", "Line 2 .* units"),
        ("kind,400.5\n" + "a,1.5\n" * 20, "--header or --no-header"),
        ("a,b,a\n1,2,3\n", "'a' appears more than once"),
        ("a,b\n", "no rows"),
        ("\n \n", "empty"),
        ("a,b\n1,é\n".encode("cp1252"), "Line 2 .* --encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (VARIANTS["gzip"][:-9], "truncated"),
        (VARIANTS["zstd"][:-5], "truncated"),
        (b"PK\x03\x04rest", "spreadsheet"),
        ('{"a": 1, "b": 2}\n', "JSON"),
    ],
)
def test_malformed_input_names_its_cause(open_content, content, message):
    with pytest.raises(InputError, match=message):
        open_content(content)


def test_options_override_detection(open_content):
    source = open_content(
        "skip\nme\n1:2\n3:4\n".encode("utf-16"), encoding="utf-16", skip_rows=2, delimiter=":", header=True
    )
    assert source.read_table().to_pydict() == {"1": [3], "2": [4]}
    with pytest.raises(UsageError, match="did you mean 'price'"):
        open_content(CLEAN, text=("prize",))


def test_overlong_record_is_refused(open_content, monkeypatch, tiny_chunks):
    monkeypatch.setattr(cells, "MAX_RECORD_LENGTH", 500)
    with pytest.raises(InputError, match="Line 102 opens a quote"):
        open_content("a,b\n" + "1,2\n" * 100 + '3,"' + "4,5\n" * 1000)


def test_spreadsheet_export_is_described_in_the_report(open_content):
    text = (
        "\ufeffSales report;;;;;;\r\n;;;;;;\r\n"
        "zip ; damage ; price ; day ; note ;;\r\n"
        '00501 ; None ; 1.234,5 ; 31.01.2024 ; "two\r\nlines" ;;\r\n\r\n'
        "13848 ; NA ; n/a ; 01.02.2024 ; plain ;;\r\n"
        "00544 ; Minor ; -2,25 ; NA ; ? ;;\r\n;;;;;;\r\n"
    )
    source = open_content(gzip.compress(text.encode()))
    assert source.read_table().to_pydict() == {
        "zip": ["00501", "13848", "00544"],
        "damage": ["None", "NA", "Minor"],
        "price": [1234.5, None, -2.25],
        "day": [date(2024, 1, 31), date(2024, 2, 1), None],
        "note": ["two\nlines", "plain", None],
    }
    reading = source.reading
    assert (reading["compression"], reading["delimiter"], reading["lines_above"]) == ("gzip", ";", 2)
    assert reading["columns"]["price"] == {"type": "double", "decimal": ",", "gaps": ["n/a"]}


def test_headerless_tabs_with_a_trailing_delimiter(open_content):
    assert open_content("1234567890123456789\t1,500.5\t\n\t2\t\n").read_table().to_pydict() == {
        "column_1": [1234567890123456789, None],
        "column_2": [1500.5, 2.0],
    }


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('"mass" "tree"\n"1" 2.5 "elm"\n"2" 4.5 "fir"\n', None),
        ('"mass","tree"\n"7",2.5,"elm"\n"3",4.5,"fir"\n', [7, 3]),
        ("mass,tree\n0,2.5,elm\n1,4.5,fir\n", None),
        ("mass\ttree\nnorth\t2.5\telm\nsouth\t4.5\tfir\n", ["north", "south"]),
        ('# plots\n"mass";"tree"\n"a";2,5;"elm"\n"b";4,5;"fir"\n', ["a", "b"]),
    ],
)
def test_header_that_omits_the_row_labels(open_content, text, labels):
    expected = {"mass": [2.5, 4.5], "tree": ["elm", "fir"]} | ({"column_1": labels} if labels else {})
    assert open_content(text).read_table().to_pydict() == expected


@pytest.mark.parametrize("text", ["id,price\n1,2,5\n2,3,5\n", "name,price\nAnn,2,5\nBo,3,5\n"])
def test_unquoted_decimal_commas_are_not_row_labels(open_content, text):
    with pytest.raises(InputError, match="Line 2 has 3 cells"):
        open_content(text)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"a \"b\" c"', 'a "b" c'),
        (r'"12\""', '12"'),
        (r'"a\", b"', 'a", b'),
        (r"12\" disc", '12" disc'),
        (r'"C:\temp\\ \"x\""', r'C:\temp\ "x"'),
    ],
)
def test_backslash_escapes_need_the_escape_option(open_content, cell, expected):
    text = join_lines("id,item", '1,"plain, too"', f"2,{cell}", '3,"last"')
    with pytest.raises(InputError, match="Line 3 .*--escape"):
        open_content(text)
    assert open_content(text, escape="\\").read_table()["item"].to_pylist() == [
        "plain, too",
        expected,
        "last",
    ]


def test_backslash_before_a_closing_or_doubled_quote_is_text(open_content):
    text = join_lines("id,item", r'1,"C:\"', r'2,"{""a"": ""\""""}"')
    assert open_content(text).read_table()["item"].to_pylist() == ["C:\\", r'{"a": "\""}']


def test_escape_must_be_one_character(open_content):
    with pytest.raises(UsageError, match="--escape"):
        open_content(CLEAN, escape="\\\\")


@pytest.mark.parametrize(
    ("last_line", "is_total"),
    [
        ("Total;60;6,75", True),
        ("Grand total:;60;", True),
        ("Summe;60;2,25", True),  # a sum and a mean
        ("Total;60;6,8", True),
        ("Total;61;6,75", False),
        ("Total;25;2,00", False),
        ("Total;20;2,25", False),
        ("Dune;60;6,75", False),
    ],
)
def test_last_row_is_dropped_only_if_it_holds_the_totals(open_content, last_line, is_total):
    source = open_content(join_lines("shop;n;rate", "A;10;1,25", "B;20;2,00", "C;30;3,50", last_line))
    assert source.row_count == (3 if is_total else 4)


@pytest.mark.parametrize(
    "last_line",
    [
        "Total,45150,0.9",
        ",45150,",
        "Total,45150,each",
        "Sum,45150,\nMean,150.5,0.5",
        "Max,300,\nTotal,45150,",
    ],
)
def test_totals_of_many_chunks_below_a_column_of_dates(open_content, tiny_chunks, last_line):
    rows = [f"2024-01-02,{number},0.5" for number in range(1, 301)]
    source = open_content(join_lines("day,n,rate", *rows, last_line))
    assert (source.row_count, source.schema.field("day").type) == (300, pa.date32())


CELL = st.text('ab,;\t"\n é\\', max_size=5).map("x{}x".format)


@settings(
    derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    rows=st.lists(st.tuples(CELL, CELL, CELL), min_size=3, max_size=8),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    escape=st.sampled_from([None, "\\"]),
    use_arrow=st.booleans(),
)
def test_any_cells_survive_any_block_boundaries(
    open_content, tiny_chunks, rows, delimiter, quoting, escape, use_arrow
):
    rows, file = rows * 5, io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, escapechar=escape, doublequote=not escape)
    writer.writerows([["a", "b", "c"], *rows])
    text, options = file.getvalue(), {"escape": escape, "delimiter": delimiter}
    with pytest.MonkeyPatch.context() as patch:
        if not use_arrow:
            patch.setattr(cells, "_parse_with_arrow", lambda *arguments: None)
        assert [tuple(row.values()) for row in open_content(text, **options).read_table().to_pylist()] == rows
        with pytest.raises(InputError, match=f"Line {text.count('\n') + 1} has 1 cell"):
            open_content(text + "short\n", **options)


@settings(
    derandomize=True, max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(
        st.sampled_from(
            [*',,;\t "\\\n\n\n-.:', "a", "1", "07", "2.5", "Total", "NA", "1/2/03", "1:05", "$", "1e9"]
        ),
        max_size=30,
    )
)
def test_any_text_gives_a_table_or_an_input_error(open_content, tokens):
    try:
        source = open_content("".join(tokens))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert source.read_table().schema == source.schema
