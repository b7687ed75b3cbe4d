"""Links, and `at`, give what pandas' merge, merge_asof and concat give."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from integration.harness import INVALID, assert_same, declared, from_pandas
from integration.samples import history, hours

LEFT = history(150, seed=1, time="t", value="x").append_column("left_row", [range(150)])
RIGHT = history(200, seed=2, time="ts", value="y").append_column("right_row", [range(200)])
TABLES = {
    "lefts": LEFT.filter(pc.field("user") != 3),
    "rights": RIGHT.filter(pc.field("user") != 5),
    "renamed": RIGHT.rename_columns({"user": "customer", "shop": "store"}),
    "orders": {"order": [1, 2, 3, 4, 5], "buyer": [2, 1, None, 2, 9], "item": ["b", "a", "a", "c", "b"]},
    "buyers": {"buyer": pa.array([1, 2, None], "int32"), "city": [20, 10, 10], "boss": [2, None, 1]},
    "bosses": {"id": [1, 2], "name": ["Ann", "Bo"]},
    "items": {"item": ["a", "b"], "price": [1.5, 2.5]},
    "cities": {"city": [10, 20], "country": ["NO", "PE"]},
    "codes": {"buyer": ["1", "2"], "code": [7, 8]},
    "monday": {"a": [1, 1, 2, None], "b": ["x", "x", "y", None], "early": [True, True, None, None]},
    "tuesday": {"b": ["y", "z", None], "a": [2, 3, None]},
    "plain": {"user": [1], "seen": hours(1, zone=None), "z": [1]},
}
FILES = {f"{name}.parquet": table for name, table in TABLES.items()}
FRAMES = {name: pa.table(table).to_pandas() for name, table in TABLES.items()}
STACKED = pd.concat([FRAMES[name].assign(_source=name) for name in ("monday", "tuesday")]).replace({np.nan: None})
KEYS = [["user"], ["user", "shop"]]


@pytest.fixture(scope="module")
def server(start):
    config = declared(FILES)
    config["sources"]["managers"] = {"path": "buyers.parquet"}
    return start(FILES, config=config, env={"TZ": "Asia/Tokyo"})


def link(kind, left, right, *on, **fields):
    return {"type": kind, "left": left, "right": right, **({"on": on} if on else {}), **fields}


def merge_asof(keys, tolerance=None, **how):
    left, right = FRAMES["lefts"].sort_values("t", kind="stable"), FRAMES["rights"].sort_values("ts", kind="stable")
    span = pd.Timedelta(tolerance) if tolerance else None
    merged = pd.merge_asof(left, right, left_on="t", right_on="ts", by=keys, tolerance=span, suffixes=("", "_"), **how)
    return merged.sort_values("left_row")


@pytest.mark.parametrize("keys", KEYS, ids=len)
@pytest.mark.parametrize("tolerance", [None, "3h"])
@pytest.mark.parametrize("exact", [True, False])
class TestAgainstMergeAsof:
    def test_at(self, server, engine, keys, tolerance, exact):
        at = {"source": "lefts", "on": keys, "time_column": "t", "allow_exact_matches": exact}
        options = {"order_by": "ts", **({"tolerance": tolerance} if tolerance else {})}
        got = server.get("y", "right_row", source="rights", at=at, options=options, engines=[engine])
        assert got.column_names == [*LEFT.column_names, "y", "right_row"]
        assert_same(got, from_pandas(merge_asof(keys, tolerance, allow_exact_matches=exact), got))

    @pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
    def test_a_link(self, server, engine, keys, tolerance, exact, direction):
        how = {"direction": direction, "allow_exact_matches": exact, **({"tolerance": tolerance} if tolerance else {})}
        asof = link("asof", "lefts", "rights", *keys, left_time_column="t", right_time_column="ts", **how)
        got = server.get("left_row", "x", "right_row", "y", links=[asof], engines=[engine])
        assert_same(got, from_pandas(merge_asof(keys, **how), got))


@pytest.mark.parametrize("keys", KEYS, ids=len)
@pytest.mark.parametrize("kind", ["inner", "left", "right", "outer"])
def test_equality_joins_agree_with_merge(server, engine, kind, keys):
    got = server.get("left_row", "x", "right_row", "y", links=[link(kind, "lefts", "rights", *keys)], engines=[engine])
    merged = FRAMES["lefts"].merge(FRAMES["rights"], kind, keys)
    assert_same(got, from_pandas(merged.sort_values(["left_row", "right_row"]), got))


def test_the_key_of_an_outer_join_comes_from_either_side(server, engine):
    got = server.get(
        "user", "left_row", "right_row", links=[link("outer", "lefts", "rights", "user")], engines=[engine]
    )
    merged = FRAMES["lefts"].merge(FRAMES["rights"], "outer", "user")
    assert_same(got, from_pandas(merged.sort_values(["left_row", "right_row"]), got))


def test_keys_may_be_named_differently(server, engine):
    keys = {"left_on": ["user", "shop"], "right_on": ["customer", "store"]}
    total = {"name": "total", "expr": "x + renamed.y"}
    got = server.get("left_row", total, links=[link("inner", "lefts", "renamed", **keys)], engines=[engine])
    merged = FRAMES["lefts"].merge(FRAMES["renamed"], **keys).sort_values(["left_row", "right_row"])
    assert_same(got, from_pandas(merged.assign(total=merged.x + merged.y), got))


def test_a_feature_is_computed_on_its_own_rows_before_the_join(server, engine):
    left, right = FRAMES["lefts"], FRAMES["rights"]
    joined = {"links": [link("left", "lefts", "rights", "user")], "engines": [engine]}
    got = server.get("left_row", "y__sum_agg", options={"partition_by": ["user"]}, **joined)
    sums = right.groupby("user").y.sum(min_count=1).rename("y__sum_agg").reset_index()
    assert_same(got, from_pandas(left.merge(sums, "left", "user"), got))
    got = server.get("x__count_aggr", "right_row", **joined)
    assert set(got["x__count_aggr"].to_pylist()) == {left.x.count()}


def test_append_agrees_with_concat(server, engine):
    got = server.get("a", "b", "early", "_source", links=[link("append", "monday", "tuesday")], engines=[engine])
    assert_same(got, from_pandas(STACKED, got))


def test_union_drops_identical_rows(server, engine):
    got = server.get("a", "b", "early", links=[link("union", "monday", "tuesday")], engines=[engine])
    assert_same(got, from_pandas(STACKED.drop_duplicates(["a", "b", "early"]), got))
    assert got["_source"].to_pylist() == ["monday", "monday", "monday", "tuesday"]


STAR = [link("left", "orders", "buyers", "buyer"), link("left", "orders", "items", "item")]


def test_a_star_and_a_chain_in_which_null_keys_never_match(server, engine):
    links = [*STAR, link("left", "buyers", "cities", "city")]
    assert server.get("order", "price", "country", links=links, engines=[engine]).to_pydict() == {
        "order": [1, 2, 3, 4, 5],
        "price": [2.5, 1.5, 1.5, None, 2.5],
        "country": ["NO", "PE", None, "NO", None],
    }


def test_a_self_join(server, engine):
    bosses = link("inner", "buyers", "managers", left_on=["boss"], right_on=["buyer"])
    got = server.get("buyers.city", "managers.city", links=[bosses], engines=[engine])
    assert got.to_pydict() == {"buyers.city": [20, 10], "managers.city": [10, 20]}


def test_a_missing_link_names_both_sources(server):
    with server.fails(INVALID, "orders", "items", "link"):
        server.steps({"name": "cost", "expr": 'orders."order" * items.price'})
    with server.fails(INVALID, "orders", "cities", "link"):
        server.get("order", "price", "country", links=STAR[1:])


@pytest.mark.parametrize(
    ("features", "wrong", "words"),
    [
        (["order", "code"], link("left", "orders", "codes", "buyer"), ["buyer"]),
        (["order", "name"], link("left", "orders", "bosses", left_on=["buyer", "item"], right_on=["id"]), ["left_on"]),
        (["order", "price"], link("lefft", "orders", "items", "item"), ["lefft"]),
        (
            ["x", "z"],
            link("asof", "lefts", "plain", "user", left_time_column="t", right_time_column="seen"),
            ["timezone"],
        ),
    ],
)
def test_a_wrong_link_is_refused_at_planning(server, features, wrong, words):
    with server.fails(INVALID, *words):
        server.steps(*features, links=[wrong])


def test_validate_refuses_repeated_keys(server, engine):
    def prices(validate):
        links = [link("inner", "orders", "items", "item", validate=validate)]
        return server.get("order", "price", links=links, engines=[engine])["price"].to_pylist()

    assert prices("many_to_one") == [2.5, 1.5, 1.5, 2.5]
    with pytest.raises(pa.ArrowInvalid, match="orders"):
        prices("one_to_one")


def test_each_link_is_a_join_step(server, engine):
    steps = server.steps("order", "boss", "price", links=STAR, engines=[engine])
    joins = [step for step in steps if step["kind"] == "join"]
    assert [step["engine"] for step in joins] == [engine] * 2
    for word in ('"left"', "orders", "buyers", "items"):
        assert word in json.dumps(joins)


def test_endpoints_lie_on_the_joined_rows(server):
    features, links = ["order", "price", "boss__max_aggr"], [STAR[0], link("inner", "orders", "items", "item")]
    whole, endpoints = server.get(*features, links=links), server.info(*features, links=links).endpoints
    groups = [json.loads(endpoint.app_metadata) for endpoint in endpoints]
    assert (whole.num_rows, len({group["rows"] for group in groups})) == (4, 1)
    assert sorted(name for group in groups for name in group["features"]) == sorted(features)
    for endpoint, group in zip(endpoints, groups, strict=True):
        table = server.flight.do_get(endpoint.ticket).read_all()
        assert_same(table.select(group["features"]), whole.select(group["features"]))
