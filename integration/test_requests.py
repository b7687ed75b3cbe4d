"""The fields of a request: expressions, filters, time ranges, types and column order."""

import pyarrow as pa
import pytest

from integration.harness import INVALID, NOT_FOUND, assert_same
from integration.samples import PER_USER, day


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("amount - coalesce(fee, 0)", [9.0, 20.0, 27.0, 36.0, 50.0, 54.0]),
        ("qty * 2 + 1", [3, 5, 7, 9, 11, 13]),
        ("qty / 2", [0.5, 1.0, 1.5, 2.0, 2.5, 3.0]),
        ("CASE WHEN status = 'paid' THEN amount END", [10.0, None, None, 40.0, 50.0, None]),
        ("fee IS NULL OR qty BETWEEN 3 AND 4", [False, True, True, True, True, False]),
        ("status IN ('paid', 'it''s')", [True, False, False, True, True, None]),
        ("amount / amount__max_aggr", [1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6, 1.0]),
        ('"amount&fee__add_point" - tx.qty', [10.0, None, 30.0, 40.0, None, 60.0]),
        ("net + 1 -- a comment", [10.0, 21.0, 28.0, 37.0, 51.0, 55.0]),
    ],
)
def test_expressions_on_each_engine(shop, expr, expected, engine):
    assert_same(shop.get({"name": "result", "expr": expr}, engines=[engine]), {"result": expected})


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("upper(left(status, 1)) || '; --'", ["P; --", "D; --", "D; --", "P; --", "P; --", None]),
        ("strftime(ts, '%d')", ["01", "02", "03", "04", "09", "10"]),
        ("ts + INTERVAL 1 DAY", [day(2), day(3), day(4), day(5), day(10), day(11)]),
        ("list_sum([qty, qty])", [2, 4, 6, 8, 10, 12]),
    ],
)
def test_expressions_use_duckdb_s_functions(shop, expr, expected):
    assert shop.values({"name": "result", "expr": expr}) == expected


def test_an_expression_over_windows_and_under_one(shop):
    gap = {"name": "gap", "expr": "qty__cumsum - qty"}
    assert shop.get(gap, "gap__cummax", options=PER_USER)["gap__cummax"].to_pylist() == [0, 0, 1, 2, 4, 0]


REFUSED = [
    "(SELECT 1)",
    "qty IN (SELECT 1)",
    "EXISTS (FROM range(3))",
    "(SELECT content FROM read_text('{file}'))",
    "read_text('{file}')",
    "qty FROM read_csv('{file}')",
    "qty; COPY (SELECT 1) TO '{file}'",
    "qty UNION ALL SELECT 1",
    "qty WHERE false",
    "qty) FROM (SELECT 1",
    "qty, amount",
    "getenv('HOME')",
    "current_setting('temp_directory')",
    "getvariable('x')",
    "sum(qty)",
    "row_number() OVER ()",
    "unnest([qty, qty])",
    "*",
    "COLUMNS('q.*')",
    "qty + $1",
    "qty +",
]


@pytest.mark.parametrize("text", REFUSED)
@pytest.mark.parametrize("place", ["expr", "where"])
def test_only_one_scalar_expression_is_allowed(shop, tmp_path, text, place):
    file = tmp_path / "private.csv"
    file.write_text("qty\n12345\n")
    text = text.format(file=file)
    feature = (
        {"name": "result", "expr": text} if place == "expr" else {"name": "qty__sum_aggr", "options": {"where": text}}
    )
    with shop.fails(INVALID):
        shop.get("amount", feature)
    assert file.read_text() == "qty\n12345\n"


def test_an_unknown_name_in_an_expression(shop):
    with shop.fails(NOT_FOUND, "amont", "amount"):
        shop.get({"name": "result", "expr": "amont + 1"})


def test_expressions_that_need_each_other_are_refused(shop):
    with shop.fails(INVALID, "first", "second"):
        shop.get({"name": "first", "expr": "second + qty"}, {"name": "second", "expr": "first + qty"})


@pytest.mark.parametrize(
    ("column", "test", "expected"),
    [
        ("amount", {"type": "min", "value": 40}, [4, 5, 6]),
        ("qty", {"type": "min", "value": 4.5}, [5, 6]),
        ("fee", {"type": "max", "value": 3}, [1, 3]),
        ("fee", {"type": "max", "max": 3, "max_exclusive": True}, [1]),
        ("amount", {"type": "range", "min": 20, "max": 40}, [2, 3, 4]),
        ("amount", {"type": "range", "min": 20, "max": 40, "max_exclusive": True}, [2, 3]),
        ("status", {"type": "equal", "value": "paid"}, [1, 4, 5]),
        ("status", {"type": "equal", "value": "' OR true --"}, []),
        ("status", {"type": "regex", "value": "c.i"}, [2, 3]),
        ("status", {"type": "categorical_inclusion", "values": ["declined", None]}, [2, 3, 6]),
        ("status", {"type": "categorical_inclusion", "values": []}, []),
        ("ts", {"type": "min", "value": "2024-01-09T01:00:00+01:00"}, [5, 6]),
    ],
)
def test_filters(shop, column, test, expected, engine):
    assert shop.values("qty", filters=[{"column": column, **test}], engines=[engine]) == expected


def test_a_filter_on_a_column_narrows_the_input(shop, engine):
    filters = [{"column": "qty", "type": "min", "value": 2}, {"column": "qty", "type": "max", "value": 5}]
    assert shop.values("qty__cumsum", options=PER_USER, filters=filters, engines=[engine]) == [2, 3, 6, 8]


def test_a_filter_on_a_computed_feature_selects_result_rows(shop, engine):
    filters = [{"column": "qty__cumsum", "type": "min", "value": 6}]
    assert shop.values("qty__cumsum", options=PER_USER, filters=filters, engines=[engine]) == [6, 9, 6]


def test_a_filter_on_a_reduced_feature_keeps_the_keys(shop, engine):
    filters = [{"column": "qty__sum_agg", "type": "max", "value": 6}]
    got = shop.get("qty__sum_agg", options={"partition_by": ["user_id"]}, filters=filters, engines=[engine])
    assert got.to_pydict() == {"user_id": [2, 3], "qty__sum_agg": [6, 6]}


@pytest.mark.parametrize(
    ("test", "status", "word"),
    [
        ({"column": "amont", "type": "min", "value": 1}, NOT_FOUND, "amount"),
        ({"column": "amount", "type": "minimum", "value": 1}, INVALID, "minimum"),
        ({"column": "amount", "type": "min"}, INVALID, "value"),
        ({"column": "status", "type": "min", "value": 1}, INVALID, "status"),
        ({"column": "amount", "type": "equal", "value": "10"}, INVALID, "amount"),
        ({"column": "status", "type": "regex", "value": "("}, INVALID, "("),
        ({"column": "ts", "type": "min", "value": "2024-01-09T00:00:00"}, INVALID, "zone"),
        ({"column": "age", "type": "min", "value": 40}, INVALID, "age"),
    ],
)
def test_a_filter_that_cannot_apply_is_an_error(shop, test, status, word):
    with shop.fails(status, word):
        shop.get("qty", filters=[test])


def test_where_limits_an_aggregate_and_keeps_every_row(shop, engine):
    got = shop.get(
        "qty__cumsum", "qty__count_window", options={**PER_USER, "where": "status = 'paid'"}, engines=[engine]
    )
    assert got.to_pydict() == {"qty__cumsum": [1, None, 1, 4, 6, None], "qty__count_window": [2, 1, 2, 1, 2, 0]}


SOME_DAYS = {"from": "2024-01-03T00:00:00Z", "to": "2024-01-10T00:00:00Z", "column": "ts"}


@pytest.mark.parametrize(("field", "expected"), [("event_time", [4, 6, 9]), ("valid_time", [3, 4, 8])])
def test_event_time_keeps_history_and_valid_time_does_not(shop, field, expected, engine):
    assert shop.values("qty__cumsum", options=PER_USER, engines=[engine], **{field: SOME_DAYS}) == expected


def test_event_time_defaults_to_the_source_s_time(shop):
    assert shop.values("pages__cumsum", event_time={"from": "2024-01-03T00:00:00Z"}) == [13]


@pytest.mark.parametrize(("name", "declared"), [("qty", "double"), ("amount", "INT32"), ("status", "string")])
def test_a_declared_type_never_casts(shop, name, declared):
    assert_same(shop.get({"name": name, "type": declared}), shop.get(name))


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ({"name": "status", "type": "double"}, ["status", "double"]),
        ({"name": "qty", "type": "boolean"}, ["qty", "boolean", "int64"]),
        ({"name": "amount", "type": "int64", "options": {"strict_type_enforcement": True}}, ["amount", "int64"]),
        ({"name": "amount", "type": "doubel"}, ["doubel", "double"]),
    ],
)
def test_a_wrong_declared_type(shop, feature, words):
    with shop.fails(INVALID, *words):
        shop.get(feature)


def test_columns_come_in_request_order_or_alphabetically(shop):
    features = ["qty", {"name": "ts__day", "as": "day"}, "amount"]
    assert shop.get(*features).column_names == ["qty", "day", "amount"]
    assert shop.get(*features, column_ordering="alphabetical").column_names == ["amount", "day", "qty"]


def test_parallelism_changes_no_value(shop):
    features = ["qty__cumsum", "amount__avg_window", "ts__day", "net"]
    assert_same(shop.get(*features, options=PER_USER, parallelism=1), shop.get(*features, options=PER_USER))


def test_decimals_sum_exactly(start, engine):
    cents = pa.array(["0.10", "0.20", None]).cast(pa.decimal128(9, 2))
    server = start({"money.parquet": {"price": cents}})
    assert [str(total) for total in server.values("price__sum_agg", engines=[engine])] == ["0.30"]
