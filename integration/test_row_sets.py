"""Which rows come back when filters, links, views and corrections meet. Each expected value is worked out by hand."""

from datetime import datetime, timedelta
from itertools import permutations

import pyarrow as pa
import pytest

from integration.harness import INVALID, PRECONDITION, declared


def january(*days):
    return pa.array([datetime(2026, 1, day) for day in days], pa.timestamp("us"))


FILES = {
    "tx.parquet": {"user_id": [1, 1, 2, 4], "ts": january(1, 3, 9, 2), "amount": [1.0, 2.0, 400.0, 10.0]},
    "more.parquet": {"user_id": [1, 5], "ts": january(4, 5), "amount": [100.0, 200.0], "extra": ["x", "y"]},
    "users.parquet": {"user_id": [1, 2, 3], "tier": ["a", "b", "c"]},
    "cities.parquet": {"user_id": [1, 4], "city": ["Oslo", "Lima"]},
    "prices.parquet": {"user_id": [1, 1, 2], "priced": january(1, 2, 10), "price": [5, 6, 7]},
    "labels.parquet": {"user_id": [1, 1, 2], "t": january(2, 5, 5), "y": [0, 1, 1]},
    "profiles.parquet": {"user_id": [1, 2], "loaded": january(1, 9), "score": [1, 99]},
    "ledger.parquet": {
        "user_id": [1, 1, 1],
        "entry": [1, 2, 1],
        "booked": january(1, 1, 1),
        "saved": january(1, 1, 3),
        "paid": [10, 5, 0],
        "state": ["ok", "ok", "void"],
    },
    "hashed.parquet": {"id": pa.array([2**63 + 1, 2**63 + 2], "uint64"), "h": [1, 2]},
    "hashes.parquet": {"id": pa.array([2**63 + 2], "uint64"), "g": [9]},
    "huge.parquet": {"key": [2**53 + 1], "i": [1]},
    "rounded.parquet": {"key": [float(2**53)], "j": [2]},
}
USER = {"keys": ["user_id"]}
AT = {"source": "labels", "on": ["user_id"], "time_column": "t"}


@pytest.fixture(scope="module")
def server(start):
    config = declared(
        FILES,
        tx={**USER, "time": "ts"},
        more={**USER, "time": "ts"},
        prices={**USER, "time": "priced", "ttl": "1d"},
        profiles={**USER, "created": "loaded"},
        ledger={**USER, "time": "booked", "created": "saved", "row_id": "entry"},
    )
    config["features"] = {"big": {"name": "tx.amount__cumsum", "options": {"where": "amount > 1"}}}
    return start(FILES, config=config)


def link(kind, right, left="tx", on="user_id"):
    return {"type": kind, "left": left, "right": right, "on": on}


def keep(column, kind, value):
    return [{"column": column, "type": kind, "value": value}]


def test_an_outer_link_keeps_the_keys_of_rows_that_only_the_right_has(server):
    got = server.get("amount__sum_agg", "tier", links=[link("outer", "users")])
    assert got.to_pydict() == {
        "user_id": [1, 2, 4, 3],
        "amount__sum_agg": [3.0, 400.0, 10.0, None],
        "tier": ["a", "b", None, "c"],
    }


def test_a_link_applies_whichever_side_the_features_come_from(server):
    assert server.values("amount", links=[link("inner", "users")]) == [1.0, 2.0, 400.0]
    assert server.values("price", links=[link("asof", "prices")]) == [5, 6, None, None]
    assert server.values("amount", links=[link("inner", "users")], filters=keep("tier", "equal", "a")) == [1.0, 2.0]


def test_a_chain_does_not_depend_on_the_order_of_its_links(server):
    for links in permutations([link("left", "users"), link("left", "cities", left="users")]):
        assert server.get("amount", "city", links=links)["city"].to_pylist() == ["Oslo", "Oslo", None, None]


def test_event_time_goes_by_the_leftmost_source(server):
    for features in permutations(["amount", "price"]):
        got = server.get(*features, links=[link("asof", "prices")], event_time={"from": "2026-01-03"})
        assert got["amount"].to_pylist() == [2.0, 400.0]


def test_appended_sources_are_null_in_the_columns_that_they_lack(server):
    links = [link("append", "more")]
    assert server.get("amount", links=links, filters=keep("extra", "equal", "x"))["amount"].to_pylist() == [100.0]
    got = server.get("user_id", "amount__sum_agg", links=links)
    assert got.to_pydict() == {"user_id": [1, 2, 4, 5], "amount__sum_agg": [103.0, 400.0, 10.0, 200.0]}
    with server.fails(INVALID, "more", "with"):
        server.get("extra__count_agg", links=links)


def test_keys_are_matched_exactly(server, engine):
    assert server.get("h", "g", links=[link("inner", "hashes", "hashed", "id")], engines=[engine])["h"].to_pylist() == [
        2
    ]
    with server.fails(PRECONDITION, "rounded", "types"):
        server.get("i", "j", links=[link("inner", "rounded", "huge", "key")], engines=[engine])


def test_unsigned_values_of_any_size_can_be_filtered(server, engine):
    assert server.values("h", filters=keep("id", "equal", 2**63 + 2), engines=[engine]) == [2]
    assert server.values("h", filters=keep("id", "min", 0), engines=[engine]) == [1, 2]


def test_a_filter_on_a_requested_feature_tests_that_feature(server):
    running = {"name": "amount__cumsum", "options": {"partition_by": []}}
    assert server.values(running, source="tx", filters=keep("amount__cumsum", "min", 12)) == [13.0, 413.0]
    with server.fails(INVALID, "tx.amount"):
        server.get({"name": "amount", "expr": "amount * 100"}, source="tx", filters=keep("amount", "min", 150))
    with server.fails(INVALID, "amount__sum_agg", "where"):
        server.info("amount__cumsum", "amount__sum_agg", source="tx", event_time={"from": "2026-01-03"})


def test_a_filter_on_a_key_also_narrows_the_at_table(server):
    assert server.values("tx.amount", at=AT, filters=keep("user_id", "equal", 1)) == [1.0, 2.0]


def test_a_correction_that_is_filtered_out_still_replaces_its_row(server, engine):
    only_ok = keep("state", "equal", "ok")
    view = {"valid": {"source": "ledger", "features": ["user_id", "booked", "paid"], "filters": only_ok}}
    assert server.values("paid__cumsum", at=AT, filters=only_ok, engines=[engine]) == [15, 5, None]
    assert server.values("valid.paid__cumsum", at=AT, engines=[engine], **{"with": view}) == [15, 5, None]


def test_every_source_of_time_hides_later_rows(server):
    assert server.values("score", at=AT) == [1, 1, None]
    assert server.values("y__sum_window", at=AT) == [0, 1, 1]
    assert server.values("y__count_window", at={**AT, "allow_exact_matches": False}) == [0, 1, 0]
    assert server.values("price__last_value_offset", at=AT) == [6, None, None]


def test_options_given_with_a_named_feature_win_over_its_own(server):
    assert server.values("big") == [None, 2.0, 400.0, 10.0]
    assert server.values({"name": "big", "options": {"where": "amount > 5"}}) == [None, None, 400.0, 10.0]


def test_each_random_feature_is_its_own_draw(server):
    a, b = ({"name": name, "expr": "random()"} for name in "ab")
    got = server.get(a, b, {"name": "c", "expr": "a + 0"}, source="tx")
    assert got["a"] != got["b"]
    assert got["a"] == got["c"]


def test_the_difference_of_times_is_a_duration(server, engine):
    assert server.values("tx.ts__diff_1_offset", engines=[engine]) == [None, timedelta(days=2), None, None]
