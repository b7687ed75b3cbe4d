"""CSV types follow pyarrow's defaults, except where those would change a value."""

import io
from datetime import date

import pyarrow.csv
import pytest

from integration.harness import PRECONDITION, assert_same

LONG = 40_000

LIKE_PYARROW = {
    "integers": ["1", "-2", "0", "9223372036854775807"],
    "floats": ["1", "2.5", "-1e3", ".5"],
    "infinities": ["1.5", "inf", "-inf"],
    "null_tokens": ["1", "", "NA", "N/A", "null", "NULL", "NaN", "nan", "#N/A", "n/a"],
    "null_tokens_in_text": ["US", "NA", "", "null"],
    "quoted_numbers": ['"1"', '"2"', '""'],
    "all_null": ["", "NA"],
    "booleans": ["true", "False", "TRUE", ""],
    "zeros_and_ones": ["0", "1"],
    "yes_and_no": ["yes", "no"],
    "dates": ["2024-01-31", "1969-12-31", "NA"],
    "impossible_date": ["2024-01-31", "2024-02-30"],
    "times": ["12:30:00", "00:00:01"],
    "timestamps": ["2024-01-31 12:30:00", "2024-01-31T00:00:01"],
    "fractions": ["2024-01-31 12:30:00.123456", "2024-01-31 12:30:00"],
    "offsets": ["2024-01-31T12:30:00Z", "2024-01-31T12:30:00+02:00"],
    "dates_and_timestamps": ["2024-01-31", "2024-01-31 12:30:00"],
    "hashes": ["#1", "#2", "3"],
    "late_fraction": ["1"] * LONG + ["1.5"],
    "late_text": ["1"] * LONG + ["one"],
    "late_quote": ["a"] * LONG + ['"b,\nc"'],
}
STAY_TEXT = {
    "leading_zeros": ["007", "12"],
    "late_leading_zero": ["1"] * LONG + ["01"],
    "too_long": ["9223372036854775808", "1"],
    "far_too_long": ["123456789012345678901234567890", "1"],
    "hexadecimal": ["0x1F", "0x20"],
}
CLEAN = {"id": [1, 2], "name": ["Ann", "Bo"], "amount": [1.5, 20.25]}
AS_PEOPLE_SAVE = {
    "bom": "\ufeffid,name,amount\r\n1,Ann,1.5\r\n2,Bo,20.25\r\n",
    "no_last_newline": "id,name,amount\n1,Ann,1.5\n2,Bo,20.25",
    "semicolons": "id;name;amount\n1;Ann;1.5\n2;Bo;20.25\n",
    "decimal_commas": "id;name;amount\n1;Ann;1,5\n2;Bo;20,25\n",
    "pipes": "id|name|amount\n1|Ann|1.5\n2|Bo|20.25\n",
    "blank_lines": "id,name,amount\n\n1,Ann,1.5\n\n2,Bo,20.25\n\n",
    "title": "Sales report\n\nid,name,amount\n1,Ann,1.5\n2,Bo,20.25\n",
}
OTHERS = {
    "day_first.csv": "id,x\n1,01/02/2024\n2,25/04/2024\n",
    "month_first.csv": "id,x\n1,01/02/2024\n2,04/25/2024\n",
    "two_dates.csv": "id,x\n1,01/02/2024\n2,03/04/2024\n",
    "two_decimals.csv": 'id,x\n1,"1,234"\n2,"5,678"\n',
    "short_line.csv": "id,x\n1,2\n3\n4,5\n",
    "long_line.csv": "id,x\n1,2\n3,4,5\n6,7\n",
    "ragged_at_the_end.csv": "id,x\n" + "1,2\n" * LONG + "3,4,5\n",
    "open_quote.csv": 'id,x\n1,a\n2,"b\n3,c\n',
    "header_only.csv": "id,x\n",
    "comments.csv": "id,x\n#1,1\n#2,2\nb,3\n",
}


def csv_of(cells):
    return "id,x\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))


@pytest.fixture(scope="module")
def server(start):
    files = {f"{name}.csv": csv_of(cells) for name, cells in (LIKE_PYARROW | STAY_TEXT).items()}
    return start(files | {f"{name}.csv": text for name, text in AS_PEOPLE_SAVE.items()} | OTHERS)


@pytest.mark.parametrize("name", LIKE_PYARROW)
def test_types_follow_pyarrow(server, name):
    whole_file = pyarrow.csv.ReadOptions(block_size=1 << 24)
    expected = pyarrow.csv.read_csv(io.BytesIO(csv_of(LIKE_PYARROW[name]).encode()), whole_file)
    assert_same(server.get("id", "x", source=name), expected)


@pytest.mark.parametrize("name", STAY_TEXT)
def test_a_value_that_a_number_would_change_stays_text(server, name):
    assert_same(server.get("x", source=name), {"x": STAY_TEXT[name]})


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE)
def test_other_dialects_give_the_same_table(server, name):
    assert_same(server.get(*CLEAN, source=name), CLEAN)


@pytest.mark.parametrize(("name", "first"), [("day_first", date(2024, 2, 1)), ("month_first", date(2024, 1, 2))])
def test_one_value_can_settle_the_order_of_dates(server, name, first):
    assert server.values("x", source=name) == [first, date(2024, 4, 25)]


@pytest.mark.parametrize(("name", "option"), [("two_dates", "date_format"), ("two_decimals", "decimal")])
def test_two_readings_are_an_error_that_names_the_option(server, name, option):
    with server.fails(PRECONDITION, '"x"', option):
        server.get("x", source=name)


@pytest.mark.parametrize(
    ("name", "line"), [("short_line", 3), ("long_line", 3), ("ragged_at_the_end", LONG + 2), ("open_quote", 3)]
)
def test_a_broken_line_is_named(server, name, line):
    with server.fails(PRECONDITION, f"{name}.csv", f"line {line}"):
        server.get("id", source=name)


def test_no_row_is_taken_for_a_comment(server):
    assert server.values("id", source="comments") == ["#1", "#2", "b"]


def test_a_header_alone_is_an_empty_table(server):
    got = server.get("id", "x__cumsum", source="header_only", options={"order_by": "id"})
    assert (got.column_names, got.num_rows) == (["id", "x__cumsum"], 0)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        (OTHERS["two_dates.csv"], {"date_format": "%d/%m/%Y"}, [date(2024, 2, 1), date(2024, 4, 3)]),
        (OTHERS["two_decimals.csv"], {"decimal": ","}, [1.234, 5.678]),
        (OTHERS["two_decimals.csv"], {"decimal": "."}, [1234, 5678]),
        (csv_of(["007"]), {"types": {"x": "double"}}, [7.0]),
        (csv_of(["7"]), {"types": {"x": "string"}}, ["7"]),
    ],
    ids=["date_format", "decimal comma", "decimal point", "as number", "as text"],
)
def test_a_source_s_settings_say_how_to_parse(start, text, settings, expected):
    server = start({"t.csv": text}, config={"sources": {"t": {"path": "t.csv", **settings}}})
    assert_same(server.get("x"), {"x": expected})
