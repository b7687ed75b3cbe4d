"""How names find their sources and groups, and what is said when they do not."""

import pytest

from integration.harness import INVALID, NOT_FOUND, assert_same
from integration.samples import PER_USER


def test_the_one_source_with_all_the_columns_is_used(shop):
    assert shop.get("user_id", "age").to_pydict() == {"user_id": [1, 2, 3], "age": [31, 42, 53]}


@pytest.mark.parametrize(
    ("feature", "fields"),
    [
        ("users.user_id", {}),
        ("user_id", {"source": "users"}),
        ("users.user_id", {"source": "tx"}),
        ({"name": "user_id", "source": "users"}, {"source": "tx"}),
    ],
)
def test_ways_to_name_a_source(shop, feature, fields):
    assert shop.values(feature, **fields) == [1, 2, 3]


def test_a_qualified_chain_keeps_its_name(shop):
    assert_same(shop.get("tx.qty__cumsum", options=PER_USER), {"tx.qty__cumsum": [1, 2, 4, 6, 9, 6]})


def test_the_request_s_source_is_only_the_first_place_to_look(shop):
    assert shop.values("age", source="tx") == [31, 42, 53]


def test_an_ambiguous_column_lists_its_sources(shop):
    with shop.fails(INVALID, "user_id", "tx", "users", "source"):
        shop.get("user_id")


@pytest.mark.parametrize("features", [["amount", "age"], ["amount", "amount__sum_agg"]])
def test_features_on_different_rows_point_to_endpoints(shop, features):
    with shop.fails(INVALID, "GetFlightInfo"):
        shop.get(*features)


def test_a_source_s_keys_and_time_are_the_defaults(shop):
    assert shop.values("pages__cumsum") == [13, 2, 4, 12]
    assert shop.values("pages__cumsum", options={"partition_by": []}) == [15, 6, 4, 14]


def test_percentiles_and_ranks_take_no_default_from_the_source(shop):
    assert shop.values("pages__p100_percentile") == [8, 8, 8, 8]
    assert shop.values("pages__rank_ranked") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("feature", "fields", "words"),
    [
        ("amont", {}, ["amont", "did you mean", "amount"]),
        ("Amount", {}, ["did you mean", "amount"]),
        ("amont__cumsum", {"options": PER_USER}, ["amont", "did you mean", "amount"]),
        ("amount__cumsun", {}, ["cumsun", "did you mean", "cumsum"]),
        ("amount__sum_7_days_window", {}, ["sum_7_day_window"]),
        ("net_eahc", {}, ["net_each"]),
        ("amount", {"source": "txs"}, ["txs", "tx"]),
        ("amount__cumsum", {"options": {"order_by": "tss"}}, ["tss", "ts"]),
        ({"name": "amount", "domain": "sales"}, {}, ["sales", "domain"]),
    ],
)
def test_an_unknown_name_suggests_the_nearest(shop, feature, fields, words):
    with shop.fails(NOT_FOUND, *words):
        shop.get(feature, **fields)


def test_diagnose_gives_near_misses_as_data(shop):
    report = shop.action("diagnose", [{"name": "amount__sum_aggr", "domain": "sales"}])
    assert (report["complete"], report["feature"]) == (False, "amount__sum_aggr")
    assert "sales" in report["message"]
    assert "domain" in {miss["gate"] for miss in report["near_misses"]}
    assert all(miss["group"] and miss["reason"] for miss in report["near_misses"])


def test_a_group_scope_picks_among_families(shop):
    [step] = [step for step in shop.steps("qty__sum_agg") if "qty__sum_agg" in step["requested"]]
    feature = {"name": "total", "in_features": ["qty"], "options": {"aggregation_type": "sum"}}
    assert shop.values(feature) == [21] * 6
    assert shop.values({**feature, "feature_group": step["group"]}) == [21]


def test_a_feature_s_own_options_win_and_cover_its_chain(shop):
    whole = {"name": "qty__cumsum__lag_1_offset", "as": "whole", "options": {"partition_by": []}}
    assert shop.get("qty__cumsum__lag_1_offset", whole, options=PER_USER).to_pydict() == {
        "qty__cumsum__lag_1_offset": [None, None, 1, 2, 4, None],
        "whole": [None, 1, 3, 6, 10, 15],
    }


def test_an_mloda_configuration_is_a_request(shop):
    configuration = ["qty", {"name": "qty__cumsum", "context_options": PER_USER}]
    assert shop.stream(configuration).read_all()["qty__cumsum"].to_pylist() == [1, 2, 4, 6, 9, 6]


def test_named_features_chain_and_build_on_each_other(shop, engine):
    assert shop.get("net", "net__cumsum", "net_each", options=PER_USER, engines=[engine]).to_pydict() == {
        "net": [9, 20, 27, 36, 50, 54],
        "net__cumsum": [9, 20, 36, 56, 86, 54],
        "net_each": [9, 10, 9, 9, 10, 9],
    }


def test_a_view_runs_a_saved_request(shop):
    got = shop.get(view="spend")
    assert got.column_names == ["user_id", "ts", "week"]
    assert got["week"].to_pylist() == [9, 20, 36, 56, 77, 54]


def test_a_view_is_a_source(shop):
    assert shop.values("spend.week__max_agg", options={"partition_by": ["user_id"]}) == [77, 56, 54]


def test_an_unknown_view(shop):
    with shop.fails(NOT_FOUND, "spent", "spend"):
        shop.get(view="spent")


def test_with_makes_a_source_for_one_request(shop, engine):
    totals = {"features": [{"name": "amount__sum_agg", "as": "total"}], "options": {"partition_by": ["user_id"]}}
    got = shop.get("user_id", "total__rank_ranked", source="totals", engines=[engine], **{"with": {"totals": totals}})
    assert [column.to_pylist() for column in got.columns] == [[1, 2, 3], [3, 1, 1]]
    with shop.fails(NOT_FOUND):
        shop.get("totals.total")


def test_requests_that_read_each_other_are_refused(shop):
    with shop.fails(INVALID):
        shop.get(
            "a.x",
            **{
                "with": {
                    "a": {"features": [{"name": "b.x", "as": "x"}]},
                    "b": {"features": [{"name": "a.x", "as": "x"}]},
                }
            },
        )
