"""Every built-in feature, on each engine, against the oracle."""

import json
from dataclasses import dataclass, field
from datetime import date
from functools import cache

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from integration import oracle, samples
from integration.harness import INVALID, PRECONDITION, assert_same, public_data
from integration.oracle import AGGREGATES_A, AGGREGATES_B, AGGREGATES_C

DATE_PARTS = ["year", "month", "day", "hour", "minute", "second", "quarter", "dayofweek", "is_weekend"]
ARITHMETIC = ["add", "subtract", "multiply", "divide"]
ANY_TYPE = ["min", "max", "count", "mode", "nunique", "first", "last"]
RANKS = ["row_number", "rank", "dense_rank", "percent_rank", "ntile_1", "ntile_4", "top_3", "bottom_3", "top_500"]
SHIFTS = ["lag_1", "lag_3", "lead_1", "lead_2", "lag_100000", "first_value", "last_value"]
SPANS = ["1_minute", "7_minute", "15_minute", "1_hour", "2_hour", "5_hour", "1_day", "3_day"]
BUCKETS = [f"{way}_{span}" for way in ("floor", "ceil", "round") for span in (*SPANS, "1_week", "1_month", "1_year")]
PERCENTILES = [f"p{percent}_percentile" for percent in (0, 1, 25, 50, 95, 100)]
EVERY_FRAME = ["sum_rolling_3", "cummax", "avg_1_day_window", "count_1_month_window", "first_window"]


@dataclass(frozen=True)
class Case:
    source: str
    inputs: str
    suffixes: list
    options: dict = field(default_factory=dict)

    @property
    def names(self):
        return [f"{column}__{suffix}" for column in self.inputs.split() for suffix in self.suffixes]


def each(template, parts):
    return [template.format(part) for part in parts]


def partitioned_cases(source, numbers, time, keys, frames):
    """The families that take a partition, most of them with an order."""
    partition = {"partition_by": keys} if keys else {}
    ordered = {**partition, "order_by": time}
    offsets = [*each("{}_offset", [*SHIFTS, "diff_1", "diff_2", "pct_change_1"]), "ffill", "ema_1", "ema_10"]
    return {
        "window": Case(source, numbers, each("{}_window", AGGREGATES_C), ordered),
        "percentile": Case(source, numbers, PERCENTILES, partition),
        "rolling": Case(source, numbers, [*each("{}_rolling_4", AGGREGATES_C), "sum_rolling_1"], ordered),
        "cumulative": Case(source, numbers, each("cum{}", frames) + each("expanding_{}", frames), ordered),
        "time-window": Case(source, numbers, each("{}_1_day_window", AGGREGATES_C), ordered),
        "closed-window": Case(source, numbers, each("{}_1_hour_window", AGGREGATES_C), {**ordered, "closed": "both"}),
        "units": Case(source, numbers, each("sum_{}_window", ["90_second", "30_minute", "7_day", "2_week"]), ordered),
        "rank": Case(source, numbers, each("{}_ranked", RANKS), partition),
        "offset": Case(source, numbers, offsets, ordered),
        "session": Case(source, time, each("sessionize_1_{}", ["minute", "hour", "day", "week"]), partition),
        "agg": Case(source, numbers, each("{}_agg", AGGREGATES_C), partition),
        "resample": Case(
            source,
            numbers,
            each("resample_3_day_{}", ["mean", "sum", "count", "min", "max"]),
            {**partition, "time_column": time},
        ),
    }


def plain_cases(source, numbers, pairs, times, text):
    return {
        "whole-column": Case(source, numbers, each("{}_aggr", AGGREGATES_B) + each("{}_scalar", AGGREGATES_B)),
        "constant-whole": Case(source, numbers, each("{}_constant", ARITHMETIC), {"constant": -3}),
        "constant-fraction": Case(source, numbers, each("{}_constant", ARITHMETIC), {"constant": 2.5}),
        "point": Case(source, pairs, each("{}_point", ARITHMETIC)),
        "date-part": Case(source, times, DATE_PARTS),
        "bucket": Case(source, times, BUCKETS),
        "text": Case(source, text, ["upper", "lower", "trim", "length", "reverse"]),
        "bin": Case(source, numbers, ["bin_1", "bin_5", "bin_10", "qbin_1", "qbin_4", "qbin_7"]),
    }


BY_USER = {"partition_by": ["user"], "order_by": "ts"}
MASKS = {
    "equal": ["shop", "equal", "north"],
    "is-null": ["n", "equal"],
    "greater": ["y", "greater_than", 0],
    "both": [["n", "greater_equal", 3], ["x", "less_than", 2]],
    "at-most": ["n", "less_equal", 4.5],
    "member": ["word", "is_in", ["pear", "it's", ""]],
    "never": ["n", "greater_than", 1000],
}
CHAINS = [
    "ffill__sum_7_day_window__max_aggr",
    "lag_1_offset__avg_rolling_3__diff_1_offset",
    "cumcount__bin_4__mode_window",
    "max_window__dense_rank_ranked__cumsum",
    "ema_3__p50_percentile",
]
SUITES = {
    "events": {
        **plain_cases("events", "x n small single", "x&y n&small x&n y&y", "ts naive nanos india old", "word shop"),
        "calendar": Case("events", "x", each("{}_1_month_window", AGGREGATES_C), BY_USER),
        "calendar-closed": Case(
            "events", "n", each("sum_{}_window", ["1_month", "3_month", "1_year"]), {**BY_USER, "closed": "both"}
        ),
        "narrow-types": Case("events", "small single", [*each("{}_rolling_3", AGGREGATES_A), "ffill"], BY_USER),
        "other-types": Case(
            "events",
            "word india",
            [*each("{}_window", ANY_TYPE), *each("{}_rolling_3", ANY_TYPE), *each("{}_offset", SHIFTS), "ffill"],
            BY_USER,
        ),
        "other-types-agg": Case("events", "word india", each("{}_agg", ANY_TYPE), {"partition_by": ["user"]}),
        "other-types-rank": Case("events", "word india", each("{}_ranked", RANKS), {"partition_by": ["user"]}),
        "null-times": Case("events", "india", ["sessionize_30_minute"], {"partition_by": ["user"]}),
        "resample-hours": Case("events", "x", ["resample_1_hour_sum"], {"time_column": "ts"}),
        "resample-minutes": Case("events", "x", ["resample_15_minute_count"], {"time_column": "india"}),
        "chains": Case("events", "n y", CHAINS, BY_USER),
        "point-chains": Case("events", "x&y x__ffill&n__cumsum", ["add_point__cumsum", "multiply_point"], BY_USER),
        "reduced-chain": Case("events", "n", ["cumsum__max_agg"], BY_USER),
        "text-chains": Case("events", "word", ["trim__upper__reverse", "trim__length__sum_aggr"]),
        "time-chains": Case("events", "ts", ["floor_1_week__dayofweek", "ceil_1_month__month__avg_scalar"]),
    },
    "ordered-by": {
        order: Case(
            "events", "x", ["cumsum", "avg_rolling_3", "lag_1_offset", "last_window"], BY_USER | {"order_by": order}
        )
        for order in ("step", "word", "y", "india")
    },
    "masked": {
        name: Case(
            "events", "x", [*EVERY_FRAME, "sum_aggr", "count_scalar", "p50_percentile"], BY_USER | {"mask": mask}
        )
        for name, mask in MASKS.items()
    },
    "masked-agg": {
        name: Case("events", "x", ["sum_agg", "count_agg", "first_agg"], {"partition_by": ["user"], "mask": mask})
        for name, mask in MASKS.items()
    },
    "integer-key": partitioned_cases("events", "x n", "ts", ["user"], AGGREGATES_C),
    "text-key": partitioned_cases("events", "x", "naive", ["shop"], AGGREGATES_A),
    "two-keys": partitioned_cases("events", "x", "nanos", ["shop", "user"], AGGREGATES_A),
    "no-key": partitioned_cases("events", "x", "old", [], AGGREGATES_A),
    # Enough rows for many batches and several threads, a third of them under one key.
    "many": {
        "frames": Case("many", "x", ["sum_7_day_window", "max_1_hour_window", "var_rolling_50", "cumsum"], BY_USER),
        "ordered": Case("many", "x", ["lag_2_offset", "ffill", "ema_5", "rank_ranked", "median_window"], BY_USER),
        "no-key": Case("many", "n", ["avg_1_day_window", "cummin", "lead_1_offset", "qbin_9"], {"order_by": "ts"}),
        "agg": Case("many", "x", ["sum_agg", "last_agg", "nunique_agg"], {"partition_by": ["shop", "user"]}),
    },
    "weather": {
        **plain_cases("weather", "wind_gust wind_dir", "temp&dewp precip&wind_speed", "time_hour", "origin"),
        **partitioned_cases("weather", "pressure", "time_hour", ["origin"], AGGREGATES_A),
        "calendar": Case(
            "weather", "wind_dir", ["sum_1_month_window"], {"order_by": "time_hour", "partition_by": ["origin", "hour"]}
        ),
    },
}
CASES = {f"{suite}/{name}": case for suite, cases in SUITES.items() for name, case in cases.items()}


@cache
def source_table(source):
    if source == "weather":
        return pyarrow.csv.read_csv(public_data("nycflights13/weather.csv"))
    return samples.events(rows=200_000 if source == "many" else 600)


@cache
def expected_table(case_name):
    case = CASES[case_name]
    table = source_table(case.source)
    if case.names[0].endswith("_agg") or "__resample_" in case.names[0]:
        return oracle.expected_reduced(table, case.names, case.options)
    return pa.table({name: oracle.expected(table, name, case.options) for name in case.names})


@pytest.fixture(scope="module")
def events(start):
    return start({"events.parquet": source_table("events")})


@pytest.fixture(scope="module")
def many(start):
    return start({"many.parquet": lambda path: pq.write_table(source_table("many"), path, row_group_size=30_000)})


@pytest.fixture(scope="module")
def weather(start):
    return start({}, "--data", public_data("nycflights13/weather.csv"))


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_oracle(request, name, engine):
    case = CASES[name]
    got = request.getfixturevalue(case.source).get(*case.names, options=case.options, engines=[engine])
    assert_same(got, expected_table(name))
    steps = json.loads(got.schema.metadata[b"fletching.plan"])["steps"]
    assert engine in {step["engine"] for step in steps}


OPTION_FORMS = {
    "x__sum_aggr": {"aggregation_type": "sum"},
    "x__max_window": {"aggregation_type": "max", "partition_by": ["user"]},
    "x__median_scalar": {"op": "median_scalar"},
    "x__sum_7_day_window": {"window_function": "sum", "window_size": 7, "time_unit": "day", "order_by": "ts"},
    "x__avg_rolling_3": {"aggregation_type": "avg", "frame_type": "rolling", "frame_size": 3, **BY_USER},
    "x__min_2_hour_window": {
        "aggregation_type": "min",
        "frame_type": "time",
        "frame_size": 2,
        "frame_unit": "hour",
        **BY_USER,
    },
    "x__cumsum": {"aggregation_type": "sum", "frame_type": "cumulative", **BY_USER},
    "x__expanding_std": {"aggregation_type": "std", "frame_type": "expanding", **BY_USER},
    "x__p95_percentile": {"percentile": 0.95, "partition_by": ["user"]},
    "x__bin_5": {"binning_op": "bin", "n_bins": 5},
    "x__qbin_4": {"binning_op": "qbin", "n_bins": 4},
    "x__ntile_3_ranked": {"rank_type": "ntile_3", "partition_by": ["user"]},
    "x__lag_2_offset": {"offset_type": "lag_2", **BY_USER},
    "x__multiply_constant": {"arithmetic_op": "multiply", "constant": 2},
    "y&x__subtract_point": {"arithmetic_op": "subtract"},
    "ts__quarter": {"datetime_op": "quarter"},
    "word__trim": {"string_op": "trim"},
    "ts__floor_1_day": {"bucket_op": "floor_1_day"},
    "x__ffill": {"op": "ffill", **BY_USER},
    "x__ema_10": {"op": "ema_10", **BY_USER},
    "ts__sessionize_30_minute": {"op": "sessionize_30_minute", "partition_by": ["user"]},
    "x__ffill__cummax": {"op": "cummax", **BY_USER},
}


@pytest.mark.parametrize("name", OPTION_FORMS)
def test_option_form(events, name, engine):
    options = OPTION_FORMS[name]
    feature = {"name": "mine", "in_features": name.rpartition("__")[0].split("&"), "options": options}
    expected = oracle.expected(source_table("events"), name, options)
    assert_same(events.get(feature, engines=[engine]), {"mine": expected})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x__sum_agg", {"op": "sum_agg", "partition_by": ["shop"]}),
        ("x__resample_1_day_mean", {"resample_op": "1_day_mean", "time_column": "ts"}),
    ],
)
def test_option_form_that_reduces(events, name, options, engine):
    got = events.get({"name": "mine", "in_features": "x", "options": options}, engines=[engine])
    assert_same(got, oracle.expected_reduced(source_table("events"), [name], options).rename_columns({name: "mine"}))


def test_nested_features_join_two_pairs(events, engine):
    inner = {"name": "product", "in_features": "x,y", "options": {"arithmetic_op": "multiply"}}
    outer = {"name": "mine", "in_features": ["n", inner], "options": {"arithmetic_op": "subtract"}}
    table = source_table("events")
    table = table.append_column("product", oracle.expected(table, "x&y__multiply_point", {}))
    assert_same(events.get(outer, engines=[engine]), {"mine": oracle.expected(table, "n&product__subtract_point", {})})


def test_a_rank_orders_by_its_input_unless_its_own_options_say_otherwise(events, engine):
    table = source_table("events")
    by_step = {"name": "x__rank_ranked", "as": "by_step", "options": {"order_by": "step"}}
    assert_same(
        events.get("x__rank_ranked", by_step, "x__cumcount", options=BY_USER, engines=[engine]),
        {
            "x__rank_ranked": oracle.expected(table, "x__rank_ranked", BY_USER),
            "by_step": oracle.expected(table, "step__rank_ranked", BY_USER),
            "x__cumcount": oracle.expected(table, "x__cumcount", BY_USER),
        },
    )


def test_reference_time_orders_a_time_window(events, engine):
    got = events.get("x__sum_1_day_window", options={"reference_time": "ts"}, engines=[engine])
    expected = oracle.expected(source_table("events"), "x__sum_1_day_window", {"order_by": "ts"})
    assert_same(got, {"x__sum_1_day_window": expected})


def test_a_time_window_refuses_a_null_time(events, engine):
    with events.fails(PRECONDITION, "null"):
        events.get("x__sum_1_day_window", options={"order_by": "india"}, engines=[engine])


@pytest.fixture(scope="module")
def special(start):
    days = [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 3)]
    columns = {"v~0": [1.0, 4.0, None], "v~1": [3.0, None, None], "day": days, "flat": [5, 5, None]}
    return start({"special.parquet": columns})


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("v__sum_aggr", {}, [4.0, 4.0, None]),
        ("v__avg_aggr", {}, [2.0, 4.0, None]),
        ("v__count_aggr", {}, [2, 1, 0]),
        ("v__median_aggr", {}, [2.0, 4.0, None]),
        ("v__var_aggr", {}, [2.0, None, None]),
        ("v~0__sum_aggr", {}, [5.0, 5.0, 5.0]),
        ("v__sum_2_day_window", {"order_by": "day"}, [4.0, 8.0, None]),
        ("v__last_2_day_window", {"order_by": "day"}, [2.0, 3.5, None]),
        ("day__is_weekend", {}, [0, 0, 1]),
        ("flat__bin_3", {}, [0, 0, None]),
    ],
)
def test_several_columns_dates_and_constant_columns(special, name, options, expected, engine):
    assert_same(special.get(name, options=options, engines=[engine]), {name: expected})


@pytest.mark.parametrize(
    ("column", "mapping", "unmatched", "expected"),
    [
        ("status", {"paid": 1, "declined": 0}, "raise", pa.array([1, 0, 0, 1, 1, None])),
        ("status", {"paid": 0.5}, "null", pa.array([0.5, None, None, 0.5, 0.5, None])),
        ("status", {"declined": True}, "null", pa.array([None, True, True, None, None, None])),
        ("status", {"paid": "it's"}, "keep", pa.array(["it's", "declined", "declined", "it's", "it's", None])),
        ("qty", {"2": "two", "6": "six"}, "null", pa.array([None, "two", None, None, None, "six"])),
        ("qty", {"2": -2}, "keep", pa.array([1, -2, 3, 4, 5, 6])),
    ],
)
def test_lookup(shop, column, mapping, unmatched, expected, engine):
    got = shop.get(
        f"{column}__lookup", options={"lookup_mapping": mapping, "on_unmatched": unmatched}, engines=[engine]
    )
    assert_same(got, {f"{column}__lookup": expected})


def test_lookup_names_an_unmatched_value(shop, engine):
    with shop.fails(PRECONDITION, "declined", "on_unmatched"):
        shop.get("status__lookup", options={"lookup_mapping": {"paid": 1}}, engines=[engine])


@pytest.mark.parametrize(
    "options",
    [
        {"lookup_mapping": {}},
        {"lookup_mapping": {"paid": 1, "declined": "no"}},
        {"lookup_mapping": {"paid": 1}, "on_unmatched": "keep"},
        {"lookup_mapping": {"paid": 1}, "on_unmatched": "ignore"},
    ],
)
def test_lookup_refuses_unusable_options(shop, options):
    with shop.fails(INVALID):
        shop.get("status__lookup", options=options)
